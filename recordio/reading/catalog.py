"""Catalogs of our own shards: a folder with an index, or loose files."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from recordio.errors import (
    CorruptionError,
    Error,
    MissingShardError,
    NotFoundError,
    ReplacedError,
    advised,
)
from recordio.ondisk import shard
from recordio.ondisk.index import (
    INDEX_NAME,
    MAX_INDEX_SIZE,
    ShardEntry,
    SplitEntry,
    check_entry,
    parse_index,
)
from recordio.ondisk.names import SHARD_SUFFIX, WORK_FOLDER, is_plain_name
from recordio.reading.decoders import decoder_for
from recordio.reading.options import ReadOptions
from recordio.reading.reader import Reader
from recordio.reading.shards import OpenShard, describe_shard
from recordio.splits.contents import ShardInfo, SplitInfo
from recordio.splits.resolving import Split
from recordio.storage.files import File, LocalFile
from recordio.storage.paths import Paths, find
from recordio.storage.urls import has_url


def read_index(folder: str) -> list[SplitEntry] | None:
    """None if the folder has no index."""
    try:
        file = LocalFile(os.path.join(folder, INDEX_NAME))
    except FileNotFoundError:
        return None
    return load_index(file)


def load_index(file: File) -> list[SplitEntry]:
    path = file.path
    if file.size > MAX_INDEX_SIZE:
        raise CorruptionError(f"{path} is larger than the 1 GiB that an index may be.", path)
    return parse_index(path, file.read(0, file.size))


def look_at(file: File) -> tuple[shard.Trailer, ShardInfo]:
    trailer = shard.read_trailer(file.path, file.size, file.read)
    info = ShardInfo(file.path, trailer.records, file.size, trailer.raw_size, trailer.digest)
    return trailer, info


class LazyShards(Sequence[ShardInfo]):
    """Made as they are asked for, since a reader may want one shard in a hundred thousand."""

    def __init__(self, entries: Sequence[Any]) -> None:
        self._entries = entries

    @abstractmethod
    def _describe(self, entry: Any) -> ShardInfo: ...

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[ShardInfo]:
        return map(self._describe, self._entries)

    @overload
    def __getitem__(self, number: int) -> ShardInfo: ...
    @overload
    def __getitem__(self, number: slice) -> list[ShardInfo]: ...
    def __getitem__(self, number: int | slice) -> Any:
        if isinstance(number, slice):
            return list(map(self._describe, self._entries[number]))
        return self._describe(self._entries[number])


class IndexedShards(LazyShards):
    def __init__(self, folder: str, entries: list[ShardEntry]) -> None:
        super().__init__(entries)
        self._prefix = os.path.join(folder, "")

    def _describe(self, entry: ShardEntry) -> ShardInfo:
        check_entry(self._prefix + INDEX_NAME, entry)
        path = self._prefix + entry["file"]
        return ShardInfo(path, entry["records"], entry["size"], entry["raw_size"], entry["digest"])

    def filenames(self, numbers: list[int]) -> list[str]:
        names = [self._entries[number].get("file") for number in numbers]
        if all(map(is_plain_name, names)):
            return [f"{self._prefix}{name}" for name in names]
        return [self[number].filename for number in numbers]  # raises, with the reason


class ShardCatalog:
    path: str
    splits: dict[str, SplitInfo]

    decoder = staticmethod(decoder_for)

    def filenames(self, split: str, numbers: list[int]) -> list[str]:
        shards = self.splits[split].shards
        if isinstance(shards, IndexedShards):
            return shards.filenames(numbers)
        return [shards[number].filename for number in numbers]

    def identity(self, split: str, number: int) -> str:
        return self.splits[split].shards[number].digest

    def open_shard(self, split: str, number: int) -> OpenShard:
        expected = self.splits[split].shards[number]
        try:
            file = self._file(expected)
        except NotFoundError:
            raise self._explain(expected, None) from None
        trailer, found = look_at(file)
        if found != expected:
            raise self._explain(expected, found)
        return describe_shard(file, trailer)

    def _file(self, expected: ShardInfo) -> File:
        return LocalFile(expected.filename)

    def _explain(self, expected: ShardInfo, found: ShardInfo | None) -> Error:
        return ReplacedError(
            f"{expected.filename} was replaced or removed after it was opened. Open it again."
        )


class IndexedCatalog(ShardCatalog):
    def __init__(self, folder: str) -> None:
        self.path = folder
        entries = self._read_index()
        if entries is None:
            raise self._no_index()
        self.splits = {
            entry.name: SplitInfo(
                entry.name,
                entry.codec,
                entry.compression,
                entry.metadata,
                [shard["records"] for shard in entry.shards],
                IndexedShards(folder, entry.shards),
            )
            for entry in entries
        }

    def _read_index(self) -> list[SplitEntry] | None:
        return read_index(self.path)

    def _no_index(self) -> NotFoundError:
        names = os.listdir(self.path)
        has_shards = any(name.endswith(SHARD_SUFFIX) for name in names)
        is_foreign = bool(names) and not has_shards and WORK_FOLDER not in names
        error = NotFoundError(
            f"{self.path} has no {INDEX_NAME}, so it is not a dataset, or not yet."
            + (" `recordio reindex` can rebuild one from its shards." if has_shards else "")
            + " `recordio convert` makes one from images, JSON, CSV and more." * is_foreign
        )
        if WORK_FOLDER not in names:
            return error
        return advised(
            error,
            'If its writer was interrupted, mode="resume" continues it.',
            command="If its writer was interrupted, run that again.",
        )

    def _explain(self, expected: ShardInfo, found: ShardInfo | None) -> Error:
        path = expected.filename
        name = os.path.basename(path)
        now = self._read_index() or []
        if not any(entry.get("file") == name for split in now for entry in split.shards):
            return ReplacedError(
                f"The dataset {self.path} was replaced or removed after it was opened, and "
                f"{name} with it. Open it again."
            )
        advice = f"Run `recordio verify {self.path}` to see the extent."
        if found is None:
            return MissingShardError(
                f"{path} is missing, though the index names it. {advice}", path
            )
        return CorruptionError(
            f"{path} is not the shard that the index names: it has {found.num_examples} records "
            f"and the digest {found.digest[:16]}, not {expected.num_examples} and "
            f"{expected.digest[:16]}. {advice}",
            path,
        )


class LooseCatalog(ShardCatalog):
    """Shards with no index, in the order given. Each belongs to the split that it names."""

    def __init__(self, paths: list[str]) -> None:
        self.path = paths[0] if len(paths) == 1 else os.path.commonpath(paths)
        self.splits = loose_splits([look_at(LocalFile(path)) for path in paths])


def loose_splits(ends: list[tuple[shard.Trailer, ShardInfo]]) -> dict[str, SplitInfo]:
    shards = [(trailer.header.description, info) for trailer, info in ends]
    groups: dict[str, list[tuple[shard.Description, ShardInfo]]] = {}
    for description, info in shards:
        groups.setdefault(description.split, []).append((description, info))
    if len(groups) > 1:
        groups["all"] = shards
    return {name: _loose_split(name, members) for name, members in groups.items()}


def _loose_split(name: str, members: list[tuple[shard.Description, ShardInfo]]) -> SplitInfo:
    descriptions = [description for description, _ in members]
    return SplitInfo(
        name,
        next((d.codec for d, info in members if info.num_examples), descriptions[0].codec),
        next((d.compression for d in descriptions if d.compression), None),
        {key: value for d in descriptions for key, value in d.metadata.items()},
        [info.num_examples for _, info in members],
        [info for _, info in members],
    )


def open_catalog(path: Paths, storage_options: Mapping[str, Any] | None = None) -> ShardCatalog:
    if has_url(path):
        from recordio.reading.remote import open_remote_catalog

        return open_remote_catalog(path, storage_options)
    found = find(path)
    return IndexedCatalog(found) if isinstance(found, str) else LooseCatalog(found)


def open_source(path: Paths, split: Split | None = None) -> Reader:
    return Reader(open_catalog(path), split, ReadOptions())
