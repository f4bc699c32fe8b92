"""ArrayRecord, through its own library. Records are bytes unless a codec is named."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from recordio.errors import CorruptionError, import_extra
from recordio.interop.conversion.pieces import Piece, Request, Rows, Source

_AT_ONCE = 256


@contextmanager
def _reader(path: str) -> Iterator[Any]:
    library = import_extra("array_record.python.array_record_module", "array-record")
    try:
        reader = library.ArrayRecordReader(path, "readahead_buffer_size:0,max_parallelism:0")
        try:
            yield reader
        finally:
            # A file that fails to open looks empty, and only close() says why.
            reader.close()
    except RuntimeError as error:
        message = f"{path} is damaged, or is no ArrayRecord file: {error}"
        raise CorruptionError(message, path) from error


@dataclass(frozen=True)
class _Range(Rows):
    def records(self) -> Iterator[Any]:
        stop = self.start + self.count
        with _reader(self.path) as reader:
            for start in range(self.start, stop, _AT_ONCE):
                yield from reader.read(start, min(start + _AT_ONCE, stop))


def plan(paths: Sequence[str], request: Request) -> Source:
    found: list[Piece] = []
    for path in paths:
        with _reader(path) as reader:
            found += _Range(path, os.path.getsize(path), reader.num_records(), 0).divided()
    return Source(found, codec="bytes")
