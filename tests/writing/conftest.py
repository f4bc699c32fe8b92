import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


@pytest.fixture(autouse=True)
def _no_real_syncs(monkeypatch):
    """They only cost time here: test_crashes.py judges the syncs, and child processes make them."""
    monkeypatch.setattr("recordio.storage.durable._sync", lambda descriptor: None)
