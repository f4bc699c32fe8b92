import pytest
from support.sources import saved

from recordio.conversion import parts
from recordio.formats.planning import pieces
from recordio.formats.planning.sources import read_source


@pytest.fixture
def small_pieces(monkeypatch):
    """Cut even a small source into many pieces and parts."""
    monkeypatch.setattr(pieces, "PIECE_BYTES", 64)
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 2000)


@pytest.fixture
def read(tmp_path):
    """Save a file, and read its records."""
    return lambda name, content, **options: list(
        read_source(saved(tmp_path / name, content), **options)
    )
