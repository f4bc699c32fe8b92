"""A split's entries in the index, held in arrays, which take far less memory than dicts."""

from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter

import numpy as np

from recordio.errors import CorruptionError
from recordio.ondisk.index import ShardEntry, check_entry

_BLANK = ShardEntry(file="", records=0, size=0, raw_size=0, digest="")


class Texts:
    """Many strings, kept as one."""

    def __init__(self, texts: list[str]) -> None:
        self._text = "".join(texts)
        self._starts = np.fromiter(accumulate(map(len, texts), initial=0), np.int64)

    def take(self, numbers: Sequence[int]) -> list[str]:
        rows, text = np.array(numbers, np.int64), self._text
        ends = self._starts[rows].tolist(), self._starts[rows + 1].tolist()
        return [text[start:stop] for start, stop in zip(*ends, strict=True)]


class ShardTable:
    """A malformed entry is kept as it is, so that it fails only when its shard is wanted."""

    def __init__(self, entries: list[ShardEntry]) -> None:
        self._malformed: dict[int, ShardEntry] = {}
        try:
            self._fill(entries)
        except (KeyError, TypeError, OverflowError):
            self._malformed = {n: entry for n, entry in enumerate(entries) if not _is_sound(entry)}
            self._fill([_BLANK if n in self._malformed else e for n, e in enumerate(entries)])

    def _fill(self, entries: list[ShardEntry]) -> None:
        self.files = Texts(list(map(itemgetter("file"), entries)))
        self.digests = Texts(list(map(itemgetter("digest"), entries)))
        counts = [list(map(itemgetter(name), entries)) for name in ("records", "size", "raw_size")]
        if any(set(map(type, column)) - {int} for column in counts):
            raise TypeError  # numpy would take 1.5, "1" or True for a count
        self._counts = np.array(counts, np.int64)

    def __len__(self) -> int:
        return int(self._counts.shape[1])

    def entries(self, numbers: Sequence[int]) -> list[ShardEntry]:
        """They are not yet checked."""
        counts = self._counts[:, np.array(numbers, np.int64)].tolist()
        rows = zip(
            numbers, self.files.take(numbers), *counts, self.digests.take(numbers), strict=True
        )
        return [
            self._malformed.get(number)
            or {"file": file, "records": records, "size": size, "raw_size": raw, "digest": digest}
            for number, file, records, size, raw, digest in rows
        ]


def _is_sound(entry: ShardEntry) -> bool:
    try:
        check_entry("", entry)
    except CorruptionError:
        return False
    return True
