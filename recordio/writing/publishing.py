"""Works out the index that results from adding finished shards."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from recordio.errors import ExistsError, InvalidError, advised
from recordio.ondisk.index import ShardEntry, SplitEntry, check_entry, shard_entry
from recordio.ondisk.names import shard_name
from recordio.writing.origins import warn_of_other_classes
from recordio.writing.workspace import FinishedShard, Work


class Delivery(NamedTuple):
    """Shards for one split, in order."""

    split: str
    mode: str
    shards: list[FinishedShard]
    metadata: dict[str, Any]
    """Added to what the shards carry."""
    last_write: dict[str, Any] | None = None

    @staticmethod
    def of(split: str, mode: str, works: Iterable[Work]) -> "Delivery":
        return Delivery(split, mode, [shard for w in works for shard in w.finished_shards()], {})

    @property
    def records(self) -> int:
        return sum(shard.trailer.records for shard in self.shards)

    def warn_of_other_classes(self, path: str) -> None:
        """Parts inherit their class names from their sources, which may disagree."""
        descriptions = (shard.trailer.header.description for shard in self.shards)
        warn_of_other_classes(path, self.split, (each.metadata for each in descriptions))


def refuse_existing(path: str, split: str) -> ExistsError:
    return ExistsError(
        f"{path} already has a split {split!r}. To add to it or replace it, set the mode to "
        "'append' or 'overwrite'."
    )


def deliver(
    path: str, before: dict[str, SplitEntry], deliveries: list[Delivery]
) -> tuple[list[SplitEntry], dict[str, list[ShardEntry]], list[str]]:
    """The new index, the entries that each split gains in it, and the files that they replace."""
    splits, added, obsolete = dict(before), {}, []
    for delivery in deliveries:
        old = splits.get(delivery.split)
        if old and delivery.mode == "create":
            raise refuse_existing(path, delivery.split)
        if old and delivery.mode == "overwrite":
            obsolete += [check_entry(path, entry)["file"] for entry in old.shards]
        splits[delivery.split] = split = _delivered(path, old, delivery)
        added[delivery.split] = split.shards[-len(delivery.shards) :]
    return list(splits.values()), added, obsolete


def _delivered(path: str, old: SplitEntry | None, delivery: Delivery) -> SplitEntry:
    """A split as it will be after a delivery. Pure."""
    kept = old if delivery.mode == "append" else None
    descriptions = [shard.trailer.header.description for shard in delivery.shards]
    codecs = {s.trailer.header.description.codec for s in delivery.shards if s.trailer.records}
    if kept and any(entry["records"] for entry in kept.shards):
        codecs.add(kept.codec)
    if len(codecs) > 1:
        reason = f"Split {delivery.split!r} of {path} would mix the codecs 'bytes' and 'msgpack'."
        raise advised(
            InvalidError(reason),
            "Write all of it with codec='msgpack'.",
            command="Give all the sources to one `recordio convert`, or use another split.",
        )
    shards = list(kept.shards) if kept else []
    for shard in delivery.shards:
        name = shard_name(delivery.split, len(shards), shard.trailer.digest)
        shards.append(shard_entry(name, shard.size, shard.trailer))
    metadata = dict(kept.metadata) if kept else {}
    for more in (*(d.metadata for d in descriptions), delivery.metadata):
        metadata.update(more)
    compressed = (kept and kept.compression) or any(d.compression for d in descriptions)
    return SplitEntry(
        delivery.split,
        codecs.pop() if codecs else descriptions[0].codec,
        "zstd" if compressed else None,
        max(old.generation + 1 if old else 0, *(d.generation for d in descriptions)),
        kept.base if kept else descriptions[0].base,
        metadata,
        delivery.last_write,
        shards,
    )
