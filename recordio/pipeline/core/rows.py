"""What indexed steps pass to each other: positions on the way down, records on the way up."""

from collections.abc import Callable, Generator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from recordio.pipeline.core.skipping import Failure
from recordio.reading.source import Location, Positions

Fetched = tuple[list[Any], dict[int, Failure]]
Pending = Callable[[], Fetched]
Chunks = Generator[tuple[int, list[Any]], None, None]
"""Runs of records with no gap, each with the index of its first.

A strided scan with no end gives an empty run after a skipped step, so its worker keeps its turn.
"""

NEVER = 2**62
"""Where an endless dataset's positions stop."""


class Rows(NamedTuple):
    """Positions to fetch. Epochs are one number for all, or an array.

    `epochs` seeds the generators that `map` hands out, and `orders` the shuffles. They differ
    beneath a slice, which holds `orders` at 0 to keep its set of records.
    """

    positions: Positions
    epochs: int | Positions = 0
    orders: int | Positions = 0

    def moved(self, positions: Positions) -> "Rows":
        """The same rows, at other positions."""
        return Rows(positions, self.epochs, self.orders)

    def take(self, picked: Any) -> "Rows":
        """The rows that an array of indices or a mask picks. A row may be picked many times."""
        return Rows(*(part if isinstance(part, int) else part[picked] for part in self))  # type: ignore[arg-type]

    def each(self) -> list[tuple[int, int, int]]:
        """Every row's position, epoch and order."""
        parts = [repeat(part) if isinstance(part, int) else part.tolist() for part in self]
        return list(zip(*parts, strict=False))


class Reshuffle(NamedTuple):
    """How a dataset is shuffled. Positions that are equal modulo `lanes` share their shards."""

    seed: int
    lanes: int = 1
    window: int = NEVER


def name_record(position: int, place: Any = None) -> str:
    """For messages. `place` is what `locate` gave."""
    stored = isinstance(place, Location) and not place.filename.startswith("<")
    origin = f" (record {place.record} of {place.filename})" if stored else ""
    return f"the record at position {position}{origin}"


def as_array(positions: range) -> Positions:
    return np.arange(positions.start, positions.stop, positions.step, dtype=np.int64)


def as_rows(rows: range | Rows) -> Rows:
    return Rows(as_array(rows)) if isinstance(rows, range) else rows
