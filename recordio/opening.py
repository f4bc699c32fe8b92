"""`open` and `info`: the way in to stored records."""

from collections.abc import Iterable
from typing import Literal

from recordio.arguments import one_of, whole_number
from recordio.contents import DatasetInfo
from recordio.pipeline import Dataset
from recordio.pipeline.stored import stored_dataset
from recordio.reading.catalog import open_catalog
from recordio.reading.columns import checked_columns
from recordio.reading.options import Column, ReadOptions
from recordio.reading.paths import Paths
from recordio.reading.reader import Reader
from recordio.splits import Split


def open(
    path: Paths,
    split: Split | None = None,
    *,
    threads: int | None = None,
    io: Literal["mmap", "pread"] = "mmap",
    zero_copy: bool = False,
    columns: Iterable[Column] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Dataset:
    """Open a split as a lazy, picklable sequence. Every record is checked as it is read.

    Args:
        path: A dataset's folder, or shard files: one, a list or a glob.
        split: Such as "train", "train[4:9]" or "train[:80%]+test". Optional if there is only one.
        threads: The most to read with, the caller's included. By default one per core, up to 8.
        io: "pread" reads with system calls, for file systems where mapping is unwise.
        zero_copy: Give bytes and arrays as read-only views of the file instead of copies.
        columns: Decode only these fields. "a/b" or ("a", "b") names a nested one.
        on_error: "skip" passes over damaged records when iterating, with a warning.
    """
    options = ReadOptions(
        None if threads is None else whole_number("threads", threads, least=1),
        one_of("io", io, ("mmap", "pread")),
        bool(zero_copy),
        checked_columns(columns),
    )
    one_of("on_error", on_error, ("raise", "skip"))
    return stored_dataset(Reader(open_catalog(path), split, options), on_error)


def info(path: Paths) -> DatasetInfo:
    """A dataset's splits, shards and metadata, with no record read."""
    catalog = open_catalog(path)
    splits = {name: split for name, split in catalog.splits.items() if name != "all"}
    return DatasetInfo(catalog.path, splits)
