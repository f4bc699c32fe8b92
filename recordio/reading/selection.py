"""A split's plan, laid end to end: each piece of a shard is a slot, with its range of positions."""

import hashlib
from itertools import groupby

import numpy as np

from recordio.errors import InvalidError
from recordio.reading.shards import Catalog
from recordio.reading.source import Location, Positions
from recordio.runtime.threads import lazy
from recordio.splits.planner import FileInstruction, Pieces, cut_at_shards
from recordio.splits.resolving import Resolver, Split, split_text


class Selection:
    def __init__(self, catalog: Catalog, split: Split | None) -> None:
        self.catalog = catalog
        if split is None:
            split = _default_split(catalog)
        self.text = split_text(split)
        self._resolver = Resolver({n: info.shard_lengths for n, info in catalog.splits.items()})
        ranges = self._resolver.ranges(split)
        cuts = [cut_at_shards(self._resolver.boundaries(n), a, b) for n, a, b in ranges]
        empty = np.empty(0, np.int64)
        self.pieces = Pieces(*(np.concatenate([empty, *(c[n] for c in cuts)]) for n in range(4)))
        self.splits: list[str] = []
        """The split of each slot."""
        for (name, _, _), cut in zip(ranges, cuts, strict=True):
            self.splits += [name] * len(cut.shard)
        self.boundaries: Positions = np.append(0, np.cumsum(self.pieces.records))

    def slots_of(self, positions: Positions) -> Positions:
        return np.searchsorted(self.boundaries, positions, "right") - 1

    def records_of(self, positions: Positions, slots: Positions) -> Positions:
        """Each position's record number within its shard."""
        return positions - self.boundaries[slots] + self.pieces.skip[slots]

    def shard_of(self, slot: int) -> tuple[str, int]:
        return self.splits[slot], int(self.pieces.shard[slot])

    def locate(self, position: int) -> Location:
        slot = int(np.searchsorted(self.boundaries, position, "right")) - 1
        split, shard = self.shard_of(slot)
        record = int(position - self.boundaries[slot] + self.pieces.skip[slot])
        start = int(self._resolver.boundaries(split)[shard])
        return Location(self.catalog.filenames(split, [shard])[0], record, split, start + record)

    def plan(self, positions: range | Positions) -> list[FileInstruction]:
        if not len(positions):
            return []
        if isinstance(positions, range) and positions.step == 1:
            slots, skips, counts, _ = cut_at_shards(
                self.boundaries, positions.start, positions.stop
            )
        else:
            positions = np.asarray(positions, np.int64)
            slots = self.slots_of(positions)
            firsts = np.flatnonzero(
                np.append(True, (np.diff(positions) != 1) | (np.diff(slots) != 0))
            )
            slots, counts = slots[firsts], np.diff(firsts, append=len(positions))
            skips = positions[firsts] - self.boundaries[slots]
        whole = self.pieces
        pieces = Pieces(
            whole.shard[slots], whole.skip[slots] + skips, counts, whole.shard_length[slots]
        )
        filenames = []
        for split, group in groupby(slots.tolist(), self.splits.__getitem__):
            filenames += self.catalog.filenames(split, whole.shard[list(group)].tolist())
        return pieces.instructions(filenames)

    @lazy
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        columns = (column.tolist() for column in self.pieces[:3])
        for split, shard, skip, records in zip(self.splits, *columns, strict=True):
            digest.update(f"{self.catalog.identity(split, shard)} {skip} {records}\n".encode())
        return digest.hexdigest()


def _default_split(catalog: Catalog) -> str:
    if len(catalog.splits) == 1:
        return next(iter(catalog.splits))
    if catalog.splits and "all" not in catalog.splits:
        names = ", ".join(map(repr, catalog.splits))
        raise InvalidError(f"{catalog.path} has the splits {names}. Name one of them, or 'all'.")
    return "all"
