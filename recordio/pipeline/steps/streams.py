"""The simple steps of a stream."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from recordio.errors import InvalidError, InvalidTypeError, from_user
from recordio.pipeline.core.endless_skips import MANY_DROPPED, warn_of_dropping
from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.core.rows import Rows, name_record
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.step import Items, Step, digest, function_name
from recordio.pipeline.core.traits import Traits
from recordio.pipeline.steps.repeat import inner_epoch


def replayed(records: Iterable[Any], count: int, origin: str) -> Iterator[Any]:
    """An iterator that is past the `count` records which a saved state has consumed."""
    try:
        iterator = iter(records)
    except TypeError:
        if hasattr(records, "__iter__"):
            raise
        raise InvalidTypeError(
            f"{origin} must yield records or return an iterable, not {type(records).__name__}."
        ) from None
    found = sum(1 for _ in islice(iterator, count))
    if found < count:
        raise InvalidError(
            f"Can't resume: {origin} gave {count} or more records before, and now only {found}."
        )
    return iterator


class Generated(Step):
    name = "stream"

    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        super().__init__(settings=(function_name("A stream's source", function),))
        self._function = function

    def ingredients(self) -> dict[str, Any]:
        return {"function": self._function}

    def stream(self, run: Run, state: Any) -> Items:
        done = state or 0
        records = replayed(self._function(), done, self.settings[0])
        for count, record in enumerate(records, done + 1):
            yield record, count


class Passing(Step):
    """A step whose state is its input's."""

    traits = Traits(same_records=True, frames=1)

    @property
    def state_key(self) -> str:
        key: str = self.inputs[0].state_key
        return key


class Filter(Passing):
    name = "filter"
    traits = Passing.traits._replace(
        no_positions=(
            "filter() made this a stream.",
            "put it before filter()",
            "use where() in place of filter()",
            "store the stream first with cache(path)",
        )
    )

    def __init__(self, parent: Step, predicate: Callable[[Any], Any]) -> None:
        super().__init__(parent, settings=(function_name("predicate", predicate),))
        self._predicate = predicate

    def stream(self, run: Run, state: Any) -> Items:
        (parent,) = self.inputs
        if isinstance(parent, IndexedStep):
            return self._of_dataset(parent, run, state)
        return self._of_stream(parent, run, state)

    def _of_dataset(self, parent: IndexedStep, run: Run, state: Any) -> Items:
        node, start = (parent, 0) if state is None else parent.restore(state)
        predicate, save = self._predicate, node.save
        kept, watching = start, self.traits.endless
        for first, records in node.scan(run, range(start, node.end)):
            if watching and first - kept >= MANY_DROPPED:
                watching = False
                warn_of_dropping(f"filter({self.settings[0]})")
            for index, record in enumerate(records, first):
                try:
                    if not predicate(record):
                        continue
                except Exception as error:
                    place = node.locate(Rows(np.array([index], np.int64), run.epoch, run.epoch))
                    self._blame(error, name_record(index, place))
                yield record, save(kept := index + 1)
        run.limited = node.limited

    def _of_stream(self, parent: Step, run: Run, state: Any) -> Items:
        predicate, kept = self._predicate, -1
        for index, item in enumerate(parent.stream(run, state)):
            try:
                if not predicate(item[0]):
                    if index - kept == MANY_DROPPED and self.traits.endless:
                        warn_of_dropping(f"filter({self.settings[0]})")
                    continue
            except Exception as error:
                # The state is the input's, which holds no count of the records before it.
                since = "" if state is None else ", counting from where the loop resumed"
                self._blame(error, name_record(index) + since)
            kept = index
            yield item

    def ingredients(self) -> dict[str, Any]:
        return {"predicate": self._predicate}

    def _blame(self, caught: Exception, record: str) -> NoReturn:
        error = from_user(caught)
        error.add_note(f"In filter({self.settings[0]}), on {record}.")
        raise error


class TimeLimit(Passing):
    name = "time_limit"
    traits = Passing.traits._replace(one_to_one=True)

    def __init__(self, parent: Step, seconds: float) -> None:
        super().__init__(parent, endless=False)
        self._seconds = seconds

    def stream(self, run: Run, state: Any) -> Items:
        deadline = time.monotonic() + self._seconds
        items = self.inputs[0].stream(run, state)
        while time.monotonic() < deadline:
            item = next(items, None)
            if item is None:
                return
            yield item
        items.close()
        run.limited = True


class StreamLimit(Step):
    name = "limit"
    traits = Traits(same_records=True, one_to_one=True, keeps_positions=True, frames=1)

    def __init__(self, parent: Step, count: int) -> None:
        super().__init__(parent, settings=(count,), endless=False)

    @property
    def state_key(self) -> str:
        return digest(self.name, self.inputs[0].state_key)

    def stream(self, run: Run, state: Any) -> Items:
        inner, done = state or (None, 0)
        items = self.inputs[0].stream(run, inner)
        while done < self.settings[0]:
            item = next(items, None)
            if item is None:
                return
            done += 1
            yield item[0], (item[1], done)
        items.close()
        run.limited = True


class Stride(Step):
    name = "shard"
    traits = Traits(same_records=True, frames=1)

    def __init__(self, parent: Step, key: slice) -> None:
        super().__init__(parent, settings=(key.step, key.start))

    def stream(self, run: Run, state: Any) -> Items:
        count, index = self.settings
        # A state always follows one of this shard's records.
        first = index if state is None else count - 1
        yield from islice(self.inputs[0].stream(run, state), first, None, count)


class StreamRepeat(Step):
    name = "repeat"
    traits = Traits(same_records=True, one_to_one=True, keeps_positions=True, frames=1)

    def __init__(self, parent: Step, count: int | None) -> None:
        endless = count is None or (parent.traits.endless and count > 0)
        super().__init__(parent, settings=(count,), endless=endless)

    @property
    def state_key(self) -> str:
        return digest(self.name, self.inputs[0].state_key)

    def stream(self, run: Run, state: Any) -> Items:
        (count,) = self.settings
        turn, inner = state or (0, None)
        limited = False
        while count is None or turn < count:
            epoch = run.child(inner_epoch(run.epoch, count, turn))
            for record, inner in self.inputs[0].stream(epoch, inner):  # noqa: B020
                yield record, (turn, inner)
            limited = epoch.limited
            if inner is None and count is None:
                break  # An empty source would spin for ever.
            turn, inner = turn + 1, None
        run.limited = limited


class FlatMap(Step):
    """Resumes by expanding one record again."""

    name = "flat_map"
    traits = Traits(frames=1)

    def __init__(self, parent: Step, function: Callable[[Any], Iterable[Any]]) -> None:
        super().__init__(parent, settings=(function_name("fn", function),), batched=False)
        self._function = function
        self._origin: str = self.settings[0]

    def ingredients(self) -> dict[str, Any]:
        return {"fn": self._function}

    def stream(self, run: Run, state: Any) -> Items:
        before, position, done = state or (None, 0, 0)
        empty = 0
        for record, after in self.inputs[0].stream(run, before):
            count = 0
            try:
                parts = replayed(self._function(record), done, self._origin)
                for count, part in enumerate(parts, done + 1):
                    yield part, (before, position, count)
            except Exception as caught:
                error = from_user(caught)
                error.add_note(f"In {self.name}(), on the record at position {position}.")
                raise error from error.__cause__
            before, position, done = after, position + 1, 0
            empty = 0 if count else empty + 1
            if empty == MANY_DROPPED and self.traits.endless:
                warn_of_dropping(f"{self.name}()")
