"""Noticing Parquet files, or Arrow files, that were joined end to end.

pyarrow takes the last file's footer and follows its offsets into the first file. If the two are
laid out alike that succeeds, and gives the first file's rows alone.
"""

import mmap
import struct
from collections.abc import Callable, Iterator
from typing import Any

from recordio.errors import import_extra
from recordio.formats.planning.files import SourceError
from recordio.records.arrow_types import pa

parquet = import_extra("pyarrow.parquet", "arrow")

_ARROW_BLOCK = struct.Struct("<qi4xq")
_ARROW_BLOCK_FIELDS = (2, 3)  # The dictionaries and the record batches.


def more_follows(offset: int) -> SourceError:
    return SourceError(
        f"more follows its end at byte {offset}, as when files are joined. "
        "Give each of them as a source of its own"
    )


def check_parquet(path: str, metadata: Any) -> None:
    _check(path, b"PAR1", lambda footer: _last_chunk_end(path, metadata), parquet.read_metadata)


def _last_chunk_end(path: str, metadata: Any) -> int:
    """Where the last column of the last row group ends; 0 if that can't be told."""
    last = metadata.num_row_groups - 1
    try:
        # On damaged metadata, column() aborts the process. Reading a row first raises instead.
        with parquet.ParquetFile(
            path, metadata=metadata, buffer_size=1 << 16, pre_buffer=False
        ) as file:
            names = file.schema_arrow.names[-1:]
            if last < 0 or not names:
                return 0
            next(file.iter_batches(1, [last], names, use_threads=False))
    except (pa.ArrowException, OSError, StopIteration):
        return 0
    chunk = metadata.row_group(last).column(metadata.num_columns - 1)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return int(start + chunk.total_compressed_size)


def check_arrow(path: str) -> None:
    """The file must have opened, which validates its footer."""
    _check(path, b"ARROW1", lambda footer: max(_block_ends(footer), default=0), pa.ipc.open_file)


def _block_ends(footer: bytes) -> Iterator[int]:
    """Where each message ends. pyarrow doesn't tell, so this reads the footer's FlatBuffer."""

    def number(kind: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{kind}", footer, offset)[0])

    table = number("I", 0)
    slots = table - number("i", table)
    for field in _ARROW_BLOCK_FIELDS:
        slot = 4 + 2 * field
        if slot < number("H", slots) and (offset := number("H", slots + slot)):
            vector = table + offset + number("I", table + offset)
            blocks = footer[vector + 4 :][: number("I", vector) * _ARROW_BLOCK.size]
            yield from map(sum, _ARROW_BLOCK.iter_unpack(blocks))


def _check(
    path: str, magic: bytes, data_end: Callable[[bytes], int], parse: Callable[[Any], object]
) -> None:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        footer_end = len(data) - len(magic) - 4
        footer_start = footer_end - struct.unpack_from("<I", data, footer_end)[0]
        end = max(data_end(data[footer_start:footer_end]), 0)
        # The last file starts no later than this. In a sound file it is little more than zero.
        unexplained = max(footer_start - end, 0)
        found = data.rfind(magic * 2, 0, unexplained + len(magic))
    if found < 0:
        return
    seam = found + len(magic)
    try:
        parse(pa.BufferReader(pa.memory_map(path).read_buffer(seam)))
    except (pa.ArrowException, OSError):
        return  # Only a value that looks like a seam.
    raise more_follows(seam)
