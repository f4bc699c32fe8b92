"""Which shards there should be, by the index or else by the files at hand."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from recordio.errors import CorruptionError, InvalidError, NotFoundError
from recordio.ondisk.index import INDEX_NAME, SplitEntry
from recordio.ondisk.names import SHARD_SUFFIX, is_plain_name
from recordio.reading.rio_catalog import IndexedShards, load_index
from recordio.recovery.reports import Problem
from recordio.recovery.shard_ends import Digest, ShardEnds
from recordio.splits.contents import ShardInfo
from recordio.storage.files import File
from recordio.storage.paths import natural_order
from recordio.storage.resolving import Found


class ShardFolder(NamedTuple):
    """A folder, here or in an object store; or loose files."""

    path: str
    is_folder: bool
    files: list[str]
    """Every shard at hand."""
    open_file: Callable[[str], File]

    def join(self, name: str) -> str:
        return os.path.join(self.path, name)

    def remains(self, path: str) -> ShardEnds | None:
        """None if no regular file is there."""
        try:
            return ShardEnds(self.open_file(path))
        except (FileNotFoundError, InvalidError):
            return None


def shard_folder(found: Found) -> ShardFolder:
    if not (folder := found.folder):
        sites = {site.path: site for site in found.files}
        paths = [site.path for site in found.files]
        return ShardFolder(found.path, False, paths, lambda path: sites[path].open_to_scan())
    names = [name for name in folder.names() if name.endswith(SHARD_SUFFIX) and is_plain_name(name)]
    paths = [folder.child(name).path for name in sorted(names, key=natural_order)]
    return ShardFolder(
        found.path, True, paths, lambda path: folder.child(os.path.basename(path)).open_to_scan()
    )


class Member(NamedTuple):
    """A shard's place in a split. With no index, only its path may be known."""

    path: str
    split: str | None = None
    expected: ShardInfo | None = None
    position: int | None = None
    """Of its first record in the split."""
    codec: str | None = None


class Inventory(NamedTuple):
    splits: list[SplitEntry] | None
    """None without a sound index."""
    members: list[Member]
    problems: list[Problem]

    @property
    def metadata(self) -> dict[str, dict[str, Any]]:
        return {split.name: split.metadata for split in self.splits or ()}


def take_inventory(place: ShardFolder) -> Inventory:
    at_hand = [Member(path) for path in place.files]
    if not place.is_folder:
        return Inventory(None, at_hand, [])
    path = place.join(INDEX_NAME)
    try:
        splits = load_index(place.open_file(path))
        return Inventory(splits, [m for split in splits for m in _members(place, split)], [])
    except FileNotFoundError:
        if not at_hand:
            raise NotFoundError(f"{place.path} has neither an index nor shards.") from None
        message = f"{path} is missing. `recordio reindex` can rebuild it from the shards."
    except CorruptionError as error:
        message = str(error)
    return Inventory(None, at_hand, [Problem("index", path, message)])


def _members(place: ShardFolder, split: SplitEntry) -> list[Member]:
    members, position = [], 0
    for info in IndexedShards(place.path, split.shards):
        members.append(Member(info.filename, split.name, info, position, split.codec))
        position += info.num_examples
    return members


def is_expected(shard: ShardEnds, expected: ShardInfo, may_hash: bool) -> bool:
    """Whether a shard with a trailer is the one meant, even if its stored digest is damaged."""
    trailer = shard.trailer
    assert trailer
    sizes = expected.num_examples, expected.size, expected.raw_size
    if (trailer.records, shard.size, trailer.raw_size) != sizes:
        return False
    pairs = zip(bytes.fromhex(trailer.digest), bytes.fromhex(expected.digest), strict=True)
    # Two different digests agree in this many bytes once in 10**12 times.
    if sum(ours == theirs for ours, theirs in pairs) >= 8:
        return True
    return may_hash and Digest(shard, lambda size: None, lambda: 1).finish() == expected.digest
