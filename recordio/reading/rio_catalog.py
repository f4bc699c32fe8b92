"""Catalogs of our own shards: a folder with an index, or loose files."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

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
    named_shards,
    parse_index,
)
from recordio.ondisk.names import SHARD_SUFFIX, WORK_FOLDER, is_plain_name
from recordio.ondisk.shard_table import ShardTable
from recordio.reading.catalog import Catalog, LazyShards
from recordio.reading.options import ReadOptions
from recordio.reading.reader import Reader
from recordio.reading.shards import OpenShard, describe_shard
from recordio.splits.contents import ShardInfo, SplitInfo
from recordio.splits.resolving import Split
from recordio.storage.files import File
from recordio.storage.paths import Paths
from recordio.storage.resolving import Found, find_sites
from recordio.storage.site import Site

if TYPE_CHECKING:
    from recordio.storage.shard_cache import ShardCache


def read_index(folder: Site) -> list[SplitEntry] | None:
    """None if the folder has no index."""
    try:
        file = folder.child(INDEX_NAME).open_whole(MAX_INDEX_SIZE)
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


class IndexedShards(LazyShards):
    def __init__(self, folder: str, entries: list[ShardEntry]) -> None:
        self._prefix, self._table = os.path.join(folder, ""), ShardTable(entries)

    def __len__(self) -> int:
        return len(self._table)

    def describe(self, numbers: Sequence[int]) -> list[ShardInfo]:
        prefix = self._prefix
        entries = (check_entry(prefix + INDEX_NAME, each) for each in self._table.entries(numbers))
        return [
            ShardInfo(
                prefix + each["file"],
                each["records"],
                each["size"],
                each["raw_size"],
                each["digest"],
            )
            for each in entries
        ]

    def filenames(self, numbers: list[int]) -> list[str]:
        names = self._table.files.take(numbers)
        if not all(map(is_plain_name, names)):
            self.describe(numbers)  # raises, with the reason
        return [self._prefix + name for name in names]

    def digests(self, numbers: list[int]) -> list[str]:
        digests = self._table.digests.take(numbers)
        if not all(digests):
            self.describe(numbers)
        return digests

    def only(self, numbers: list[int]) -> LazyShards:
        return IndexedShards(self._prefix, self._table.entries(numbers))


_offered: "WeakValueDictionary[tuple[int, ShardInfo], File]" = WeakValueDictionary()


class ShardCatalog(Catalog):
    cache: "ShardCache | None" = None
    """With this, each shard is copied there whole, and then mapped."""

    @abstractmethod
    def _site(self, expected: ShardInfo) -> Site: ...

    def identities(self, split: str, numbers: list[int]) -> list[str]:
        shards = self.splits[split].shards
        if isinstance(shards, IndexedShards):
            return shards.digests(numbers)
        return [shards[number].digest for number in numbers]

    def open_shard(self, split: str, number: int) -> OpenShard:
        expected = self.splits[split].shards[number]
        try:
            file = _offered.pop((id(self), expected), None) or self._file(expected)
            if self.cache:
                file = self.cache.get(file, expected.digest)
            return describe_shard(file, self._checked_trailer(file, expected))
        except NotFoundError:
            raise self._explain(expected, None) from None
        except CorruptionError as error:
            # A store's file was opened at the size that was expected, which may be the mistake.
            if not isinstance(error, FileNotFoundError):
                site = self._site(expected)
                if (size := site.size()) is not None:
                    self._checked_trailer(site.open(size), expected)
            raise

    def offer(self, expected: ShardInfo) -> File:
        """A file to fetch ahead. `open_shard` will use it, if the caller still keeps it then."""
        file = _offered[id(self), expected] = self._file(expected)
        return file

    def _file(self, expected: ShardInfo) -> File:
        return self._site(expected).open(expected.size, partial(self._explain, expected, None))

    def _checked_trailer(self, file: File, expected: ShardInfo) -> shard.Trailer:
        trailer, found = look_at(file)
        if found != expected:
            raise self._explain(expected, found) from None
        return trailer

    def _explain(self, expected: ShardInfo, found: ShardInfo | None) -> Error:
        return ReplacedError(
            f"{expected.filename} was replaced or removed after it was opened. Open it again."
        )


class IndexedCatalog(ShardCatalog):
    def __init__(self, folder: Site) -> None:
        self.path, self._folder = folder.path, folder
        entries = read_index(folder)
        if entries is None:
            raise self._no_index()
        self.splits = {
            entry.name: SplitInfo(
                entry.name,
                entry.codec,
                entry.compression,
                entry.metadata,
                [shard["records"] for shard in entry.shards],
                IndexedShards(self.path, entry.shards),
            )
            for entry in entries
        }

    def _site(self, expected: ShardInfo) -> Site:
        return self._folder.child(os.path.basename(expected.filename))

    def _no_index(self) -> NotFoundError:
        names = self._folder.names(if_free=True)
        has_shards = any(name.endswith(SHARD_SUFFIX) for name in names)
        is_foreign = bool(names) and not has_shards and WORK_FOLDER not in names
        error = NotFoundError(
            f"{self.path} has no {INDEX_NAME}, so it is not a dataset, or not yet."
            + (" `recordio reindex` can rebuild one from its shards." if has_shards else "")
            + " `recordio convert` makes one from images, JSON, CSV and more." * is_foreign
            + self._folder.limits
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
        if name not in named_shards(read_index(self._folder) or []):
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

    def __init__(self, found: Found) -> None:
        ends = found.for_each_file(lambda site: look_at(site.open()))
        self.path, self.splits = found.path, loose_splits(ends)
        # Not by name, since URLs may differ only in their queries, which names leave out.
        self._sites = {info: site for (_, info), site in zip(ends, found.files, strict=True)}

    def _site(self, expected: ShardInfo) -> Site:
        return self._sites[expected]

    def only(self, wanted: Mapping[str, list[int]]) -> Self:
        kept = super().only(wanted)
        kept._sites = {info: self._sites[info] for s in kept.splits.values() for info in s.shards}
        return kept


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
    return catalog_of(find_sites(path, storage_options))


def catalog_of(found: Found) -> ShardCatalog:
    return IndexedCatalog(found.folder) if found.folder else LooseCatalog(found)


def open_source(path: Paths, split: Split | None = None) -> Reader:
    return Reader(open_catalog(path), split, ReadOptions())
