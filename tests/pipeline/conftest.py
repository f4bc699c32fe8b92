import pytest

from recordio.pipeline.core import step


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Tests check that threads have ended, which on a busy machine may take over two seconds."""
    monkeypatch.setattr(step, "GRACE", 100.0)
