"""Finds where an interrupted writer can carry on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from recordio.engine.constants import COMPRESSED_BIT, FRAME_OVERHEAD, TAG_STEP
from recordio.engine.kernels import scan_frames
from recordio.errors import CorruptionError
from recordio.ondisk import shard
from recordio.storage.files import File, LocalFile


class PartialShard:
    """What is intact at the start of a shard whose writer was interrupted."""

    def __init__(self, file: File, most: int | None = None) -> None:
        """`most` limits the bytes of records that are looked at."""
        self.file = file
        self.header = shard.read_header(file.path, file.size, file.read)
        self.dictionary = shard.read_dictionary(file.path, self.header, file.read)
        if most is None:
            self.data = file.map() or memoryview(file.read(0, file.size))
        else:
            self.data = memoryview(file.read(0, min(file.size, self.header.frames_start + most)))
        self.records, self.end = 0, self.header.frames_start
        for rows in self._scan(self.data):
            self.records += len(rows)
            self.end = int(_ends(rows)[-1])

    def frames(self) -> Iterator[NDArray[np.int64]]:
        """Blocks of rows (offset, length word, tag)."""
        return self._scan(self.data[: self.end])

    def _scan(self, data: memoryview) -> Iterator[NDArray[np.int64]]:
        at, record = self.header.frames_start, 0
        while len(rows := scan_frames(data, at, 65536)):
            ends = _ends(rows)
            numbers = np.arange(record, record + len(rows))
            tags = (self.header.description.salt + numbers * TAG_STEP) % 2**32
            sound = (rows[:, 0] == np.append(at, ends[:-1])) & (rows[:, 2] == tags)
            count = len(rows) if sound.all() else int(sound.argmin())
            if count:
                yield rows[:count]
            if count < len(rows):
                return
            at, record = int(ends[-1]), record + count


def survivor(path: str) -> PartialShard | None:
    """None if not one record reached the disk."""
    try:
        found = PartialShard(LocalFile(path))
    except (FileNotFoundError, CorruptionError):
        return None
    return found if found.records else None


def _ends(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    ends: NDArray[np.int64] = rows[:, 0] + rows[:, 1] % COMPRESSED_BIT + FRAME_OVERHEAD
    return ends
