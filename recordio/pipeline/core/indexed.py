"""Steps that can be indexed."""

from collections.abc import Callable, Generator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from recordio.engine.oversize import Oversize
from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.core.endless_skips import all_skipped, most_skipped
from recordio.pipeline.core.skipping import Failure
from recordio.pipeline.core.step import Items, Run, Step, step_value
from recordio.reading.source import Location, Positions
from recordio.splits.planner import FileInstruction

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
    """How a node is shuffled. Positions that are equal modulo `lanes` come from the same shards."""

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


class IndexedStep(Step):
    """Callers pass positions that are in range."""

    collates = False
    """Whether `collate` is worth a try."""

    def __init__(self, *inputs: "IndexedStep", settings: tuple[Any, ...] = ()) -> None:
        super().__init__(*inputs, settings=settings)
        self.lossy: bool = any(node.lossy for node in inputs)
        self.prefetches: bool = any(node.prefetches for node in inputs)

    @step_value
    def length(self) -> int | None:
        """None if there is no end. Lazy, so that making a chain builds no cache."""
        length: int | None = self.inputs[0].length
        return length

    @step_value
    def end(self) -> int:
        return NEVER if self.length is None else self.length

    @step_value
    def cycle(self) -> int:
        """The length, or if there is no end, about how many steps make an epoch."""
        return sum(node.cycle for node in self.inputs) if self.length is None else self.length

    @step_value
    def chunk(self) -> int:
        """The most rows to fetch at once when iterating."""
        return min((node.chunk for node in self.inputs), default=16)

    @step_value
    def reshuffle(self) -> Reshuffle | None:
        return next((node.reshuffle for node in self.inputs if node.reshuffle), None)

    @property
    def boundaries(self) -> Positions:
        """Where each stretch of records that are stored together starts, and then the length."""
        return np.array([0, self.end], np.int64)

    @step_value
    def limited(self) -> bool:
        """Whether it is a limit that ends this node."""
        return any(node.limited for node in self.inputs)

    def start(self, rows: Rows, run: Run) -> Pending:
        """Begin fetching. The call returned finishes the work, and may be dropped."""
        raise NotImplementedError

    def collate(self, rows: Rows, pad: Any) -> Any | None:
        """The rows as one batch, built with no object per record; None where that can't be."""
        return None

    def locate(self, row: Rows) -> Any:
        """Where one row's record comes from, without reading it."""
        raise NotImplementedError

    def expect(self, rows: Rows) -> None:
        """A hint that the shards with these rows are wanted soon."""

    def plan(self, rows: range | Rows) -> list[FileInstruction]:
        """A range stands for consecutive rows of the first epoch, and needs no array."""
        raise InvalidTypeError(
            f"A dataset made by {self.name}() has no plan. Ask the dataset that it came from."
        )

    def save(self, index: int) -> Any:
        """The state of an iterator that has consumed everything before `index`."""
        return index

    def restore(self, state: Any) -> tuple["IndexedStep", int]:
        """Where to go on from a state: in this node, or in a copy adjusted to fit."""
        if type(state) is not int or not 0 <= state <= self.end:
            raise InvalidError(f"The state's position, {state!r}, is outside this dataset.")
        return self, state

    def scan(self, run: Run, indices: range) -> Chunks:
        """The records in order. A failure is settled when its turn comes."""
        if not self.prefetches:
            return self.read_ahead(run, indices)
        from recordio.pipeline.steps.prefetch import prefetched

        # A prefetch further down can't know which positions come next, so it acts here.
        return prefetched(self.read_ahead(run, indices), 2, run)

    def read_ahead(self, run: Run, indices: range) -> Chunks:
        """Each chunk is begun before the one ahead of it is handed out.

        `chunk` suits records of the usual size. Where they prove far larger, the source refuses
        them before it takes the memory, and the loop goes on from there in smaller chunks.
        """
        wary, alone = run.child(run.epoch), run.child(run.epoch)
        wary.may_refuse = True
        skips = Skips(self, indices, run)

        def begin(part: range) -> Pending:
            rows = Rows(as_array(part), run.epoch, run.epoch)
            return deferring(self.start, rows, wary if len(part) > 1 else alone)

        size = min(16, self.chunk)
        part, rest = indices[:size], indices[size:]
        pending = begin(part) if part else None
        while pending:
            size = min(4 * size, self.chunk)
            current, finish = part, pending
            part, rest = rest[:size], rest[size:]
            pending = begin(part) if part else None
            done = 0
            try:
                records, failures = finish()
                for row in sorted(failures):
                    if row > done:
                        yield current[done], records[done:row]
                    done = row
                    yield from skips.settle(current[row], failures[row])
                    done = row + 1
            except Oversize:
                size, rest = max(len(current) // 4, 1), indices[indices.index(current[done]) :]
                part, rest, pending = rest[:size], rest[size:], None
                pending, size = begin(part), max(size // 4, 1)
                continue
            if done < len(records):
                yield current[done], records[done:] if done else records

    def stream(self, run: Run, state: Any) -> Items:
        node, start = (self, 0) if state is None else self.restore(state)
        save = node.save
        for first, records in node.scan(run, range(start, node.end)):
            for index, record in enumerate(records, first + 1):
                yield record, save(index)
        run.limited = node.limited


class Skips:
    """Settles the failures of one scan, and ends one that would skip for ever."""

    def __init__(self, node: IndexedStep, indices: range, run: Run) -> None:
        self._node, self._run, self._step = node, run, indices.step
        self._endless = indices.stop >= NEVER
        self._first = self._next = indices.start

    def settle(self, index: int, failure: Failure, since: int | None = None) -> list[Any]:
        """The chunks to hand on in its place. `since` is the first index with no record yet."""
        failure.settle()
        if not self._endless:
            return []
        if since is not None or index != self._next:
            self._first = index if since is None else since
        self._next = index + self._step
        if (count := (self._next - self._first) // self._step) >= most_skipped(self._node.cycle):
            if self._step == 1:
                raise all_skipped(count, failure.error)
            # The steps in between may be sound. If none is, this raises.
            next(self._node.read_ahead(self._run, range(index, NEVER)))
            self._first = self._next
        return [] if self._step == 1 else [(self._next, [])]


def deferring(start: Callable[..., Callable[[], Any]], *arguments: Any) -> Callable[[], Any]:
    """Begin a read whose error, if any, must wait until the records before it are consumed."""
    try:
        return start(*arguments)
    except Exception as error:
        failure = Failure(error)
        return failure.settle


class Reorder(IndexedStep):
    """Picks among its input's records."""

    same_records = True
    frames = 1

    def __init__(self, parent: IndexedStep, *settings: Any) -> None:
        super().__init__(parent, settings=settings)
        self.collates = parent.collates

    def move(self, rows: Rows) -> Rows:
        raise NotImplementedError

    def start(self, rows: Rows, run: Run) -> Pending:
        return self.parent.start(self.move(rows), run)

    def collate(self, rows: Rows, pad: Any) -> Any | None:
        return self.parent.collate(self.move(rows), pad)

    def locate(self, row: Rows) -> Any:
        return self.parent.locate(self.move(row))

    def expect(self, rows: Rows) -> None:
        self.parent.expect(self.move(rows))

    def plan(self, rows: range | Rows) -> list[FileInstruction]:
        if self.length is None:
            return super().plan(rows)
        return self.parent.plan(self.move(as_rows(rows)))

    @step_value
    def parent(self) -> IndexedStep:
        parent: IndexedStep = self.inputs[0]
        return parent


class InPlace(Reorder):
    """Leaves every record at its position, and so shares its input's states."""

    def move(self, rows: Rows) -> Rows:
        return rows

    @step_value
    def fingerprint(self) -> str:
        return self.parent.fingerprint

    @property
    def state_key(self) -> str:
        return self.parent.state_key

    @property
    def boundaries(self) -> Positions:
        return self.parent.boundaries

    def plan(self, rows: range | Rows) -> list[FileInstruction]:
        return self.parent.plan(rows)

    def save(self, index: int) -> Any:
        return self.parent.save(index)

    def restore(self, state: Any) -> tuple[IndexedStep, int]:
        parent, index = self.parent.restore(state)
        return self.replace(inputs=(parent,)), index
