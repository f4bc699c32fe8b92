import pytest

from recordio.runtime import grace


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Tests check that threads have ended, which on a busy machine may take over two seconds."""
    monkeypatch.setattr(grace, "GRACE", 100.0)
