import pytest

from recordio.pipeline import steps


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Tests check that threads have ended, which on a busy machine may take over two seconds."""
    monkeypatch.setattr(steps, "GRACE", 100.0)
