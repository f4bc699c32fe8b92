"""Datasets as dicts of files. That is quick, and a sanitizer can't see past a mapping's end."""

import errno

import numpy as np
from harness import exact

from recordio.errors import Error, NotFoundError
from recordio.ondisk.index import INDEX_NAME, parse_index
from recordio.reading.catalog import IndexedCatalog, look_at, loose_splits
from recordio.reading.options import ReadOptions
from recordio.reading.reader import Reader
from recordio.recovery.inventory import ShardFolder
from recordio.recovery.verifying import verify_shards
from recordio.storage.files import MemoryFile

MOST_RECORDS = 200


def _open(files, path):
    if path not in files:
        raise NotFoundError(errno.ENOENT, "No such file", path)
    return MemoryFile(path, exact(files[path]))


class _Catalog(IndexedCatalog):
    def __init__(self, files):
        self._files = files
        if INDEX_NAME in files:
            super().__init__("")
        else:
            [self.path] = files
            self.splits = loose_splits([look_at(_open(files, self.path))])

    def _read_index(self):
        return parse_index(INDEX_NAME, self._files[INDEX_NAME])

    def _file(self, expected):
        return _open(self._files, expected.filename)


def read(files, io="mmap"):
    """How many of the first records a reader gives. It collates them too."""
    try:
        catalog = _Catalog(files)
        reader = Reader(catalog, "all", ReadOptions(threads=1, io=io))
        assert len(reader) == sum(sum(split.shard_lengths) for split in catalog.splits.values())
        positions = np.arange(min(len(reader), MOST_RECORDS))
        _, damage = reader.start(positions)()
    except Error:
        return 0
    batch = reader.collate(positions) if len(positions) else None
    assert batch is None or not damage
    return len(positions) - len(damage)


def verify(files):
    shards = [path for path in files if path != INDEX_NAME]
    place = ShardFolder("", INDEX_NAME in files, shards, lambda path: _open(files, path))
    return verify_shards(place, quick=False, threads=1, progress=False)
