"""What `recordio.info` says of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ShardInfo:
    """One file of a split."""

    filename: str
    num_examples: int
    size: int
    """Of the file, in bytes."""
    raw_size: int
    """Of its records, before compression and without framing."""
    digest: str
    """The digest that the shard ends with; empty for formats that have none."""


@dataclass(frozen=True)
class SplitInfo:
    """One split: how it is stored, and its shards in order."""

    name: str
    codec: str
    compression: str | None
    metadata: dict[str, Any]
    shard_lengths: list[int]
    shards: Sequence[ShardInfo] = field(repr=False, compare=False)

    @property
    def num_examples(self) -> int:
        return sum(self.shard_lengths)


@dataclass(frozen=True)
class DatasetInfo:
    """What `recordio.info` returns."""

    path: str
    splits: dict[str, SplitInfo]
    """In order of first commit, which is the order of `all`."""

    @property
    def metadata(self) -> dict[str, Any]:
        """The metadata of all splits together. Where they disagree, the later split's value."""
        return {key: value for s in self.splits.values() for key, value in s.metadata.items()}
