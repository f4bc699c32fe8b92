"""`open` and `info`: the way in to stored records."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from recordio.arguments import one_of, whole_number
from recordio.ondisk.index import INDEX_NAME
from recordio.ondisk.names import SHARD_SUFFIX
from recordio.pipeline import Dataset
from recordio.pipeline.sources.stored_dataset import stored_dataset
from recordio.reading.catalog import open_catalog
from recordio.reading.columns import checked_columns
from recordio.reading.options import ReadOptions
from recordio.reading.reader import Reader
from recordio.reading.shards import Catalog
from recordio.records.field_path import FieldName
from recordio.splits.contents import DatasetInfo
from recordio.splits.resolving import Split
from recordio.storage.paths import Path, Paths, find, plain_paths
from recordio.storage.urls import has_url

if TYPE_CHECKING:
    from recordio.formats.tfrecord.sources import TFRecordSource

CODECS = (None, "bytes", "example", "sequence_example")


def open(
    path: Paths,
    split: Split | None = None,
    *,
    threads: int | None = None,
    io: Literal["mmap", "pread"] = "mmap",
    zero_copy: bool = False,
    columns: Iterable[FieldName] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    codec: Literal["bytes", "example", "sequence_example"] | None = None,
    defaults: Mapping[Any, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: Path | None = None,
    cache_size: int | str | None = None,
) -> Dataset:
    """Open a split as a lazy, picklable sequence. Every record is checked as it is read.

    Args:
        path: A dataset's folder, or shard files: one, a list or a glob. Also a TFDS folder, or
            TFRecord files, which make one split named "train". Compressed ones can only be read in
            order, so their dataset refuses what needs a length or positions.
        split: Such as "train", "train[4:9]" or "train[:80%]+test". Optional if there is only one.
        threads: The most to read with, the caller's included. By default one per core, up to 8.
        io: "pread" reads with system calls, for file systems where mapping is unwise.
        zero_copy: Give bytes and arrays as read-only views of the file instead of copies.
        columns: Decode only these fields. "a/b" or ("a", "b") names a nested one.
        on_error: "skip" passes over damaged records when iterating, with a warning.
        codec: Decode records of plain bytes as tf.train.Example or SequenceExample. A TFDS folder
            decodes by its features unless one is named.
        defaults: The value to give each named feature where an Example lacks it.
        storage_options: For a `path` that is a URL, such as "s3://bucket/digits": the arguments of
            its fsspec file system. Like the next two, it has no effect on a local path.
        cache_dir: A folder to keep whole shards in. Without it, only the bytes wanted are fetched.
        cache_size: Its limit, such as "100GB". By default, half of the room on its disk.
    """
    options = ReadOptions(
        None if threads is None else whole_number("threads", threads, least=1),
        one_of("io", io, ("mmap", "pread")),
        bool(zero_copy),
        checked_columns(columns),
    )
    skip = one_of("on_error", on_error, ("raise", "skip")) == "skip"
    one_of("codec", codec, CODECS)
    path = plain_paths(path)
    if has_url(path):
        from recordio.reading.cached_reader import remote_reader
        from recordio.reading.remote import open_remote_catalog

        remote = open_remote_catalog(path, storage_options, cache_dir, cache_size)
        decoded = _decoded(remote, split, codec, defaults)
        return stored_dataset(remote_reader(remote, decoded, split, options), on_error)
    place = locate(path)
    if not isinstance(place, str | list) and place.compression:
        from recordio.formats.tfrecord.opening import open_in_order

        return open_in_order(place, split, codec, defaults, options, skip)
    catalog = catalog_at(place, split, codec, defaults, skip)
    return stored_dataset(Reader(catalog, split, options), on_error)


def info(path: Paths, *, storage_options: Mapping[str, Any] | None = None) -> DatasetInfo:
    """A dataset's splits, shards and metadata, with no record read.

    Loose TFRecord files state no lengths, so they are scanned, or read through if compressed.
    """
    path = plain_paths(path)
    if has_url(path):
        return _info(open_catalog(path, storage_options))
    place = locate(path)
    if not isinstance(place, str | list) and place.compression:
        from recordio.formats.tfrecord.opening import measure

        return measure(place)
    return _info(catalog_at(place))


def _info(catalog: Catalog) -> DatasetInfo:
    splits = {name: split for name, split in catalog.splits.items() if name != "all"}
    return DatasetInfo(catalog.path, splits)


def is_ours(found: str | list[str]) -> bool:
    """Whether names alone show that this is recordio's own format."""
    if isinstance(found, str):
        return os.path.lexists(os.path.join(found, INDEX_NAME))
    return all(name.endswith(SHARD_SUFFIX) for name in found)


def locate(path: Paths) -> "str | list[str] | TFRecordSource":
    """A folder or files of our own, or else TFRecord."""
    found = find(path)
    if is_ours(found):
        return found
    from recordio.formats.tfrecord.sources import identify

    return identify(found) or found


def catalog_at(
    place: "str | list[str] | TFRecordSource",
    split: Split | None = None,
    codec: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    skip: bool = False,
) -> Catalog:
    if isinstance(place, str | list):
        return _decoded(open_catalog(place), split, codec, defaults)
    from recordio.formats.tfrecord import opening

    return opening.open_catalog(place, split, codec, defaults, skip)


def _decoded(
    catalog: Catalog, split: Split | None, codec: str | None, defaults: Mapping[str, Any] | None
) -> Catalog:
    if codec is None and defaults is None:
        return catalog
    from recordio.formats.tfrecord.opening import with_codec

    return with_codec(catalog, split, codec or "bytes", defaults)
