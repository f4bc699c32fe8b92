"""`map`, for datasets and for streams."""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator
from typing import Any

import numpy as np

from recordio.arguments import one_of, whole_number
from recordio.errors import InvalidError
from recordio.pipeline.nodes import Chunks, Fetched, InPlace, Node, Pending, Rows, name_record
from recordio.pipeline.pools import Pool, Work
from recordio.pipeline.renaming import Renamer
from recordio.pipeline.skipping import CappedSkipLog, Failure
from recordio.pipeline.steps import Items, Run, Step, digest, lazy
from recordio.pipeline.tasks import Call, Raised, Task, Worker

# Records per message to a process: enough to spread its cost, few enough to keep all busy.
_GROUP = 8


class Mapper:
    """A task, where it runs, and what becomes of its errors, whose notes name `call`."""

    def __init__(
        self,
        task: Task,
        threads: int | None = None,
        processes: int | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        call: str = "map",
    ) -> None:
        if threads is not None and processes is not None:
            raise InvalidError("Pass either threads= or processes=, not both.")
        self.task = task
        self._call = call
        self.in_processes = processes is not None
        self.workers = 0
        if processes is not None:
            self.workers = whole_number("processes", processes, least=1)
        elif threads is not None:
            self.workers = whole_number("threads", threads, least=1)
        cap = None if max_errors is None else whole_number("max_errors", max_errors)
        skips = one_of("on_error", on_error, ("raise", "skip")) == "skip"
        self.skip_log = CappedSkipLog(cap) if skips else None

    def begin(self, calls: list[Call], run: Run) -> Callable[[], list[Any]]:
        if not self.workers:
            return lambda: self._inline(run)(calls)
        return self.on_worker(lambda worker: worker(calls), run)

    def on_worker(self, work: Work, run: Run) -> Callable[[], Any]:
        """Begin the work on one of the pool's threads."""
        return run.hold(self, self._pool).submit(work).result

    def _pool(self) -> Pool:
        return Pool(self.task, self.workers, self.in_processes)

    def _inline(self, run: Run) -> Worker:
        return run.hold(self, lambda: Worker(self.task))

    def in_order(
        self, calls: Iterator[tuple[Call, Any]], batched: bool, run: Run
    ) -> Generator[tuple[Any, Any], None, None]:
        """Each call's result, with the tag that came with it. Few calls are made ahead."""
        if not self.workers:
            apply = self._inline(run).apply
            for call, tag in calls:
                yield apply(call), tag
            return
        size = _GROUP if self.in_processes and not batched else 1
        begun: deque[tuple[Callable[[], list[Any]], list[Any]]] = deque()
        more, input_error = True, None
        while more or begun:
            while more and len(begun) < 2 * self.workers:
                group: list[tuple[Call, Any]] = []
                try:
                    while len(group) < size:
                        group.append(next(calls))
                except StopIteration:
                    more = False
                except Exception as error:
                    more, input_error = False, error
                if group:
                    begun.append((self.begin([c for c, _ in group], run), [t for _, t in group]))
            if begun:
                wait, tags = begun.popleft()
                yield from zip(wait(), tags, strict=True)
        if input_error is not None:
            raise input_error

    def failure(self, raised: Raised, position: int, key: Hashable, place: Any = None) -> Failure:
        raised.error.add_note(
            f"In {self._call}({self.task.name}), on {name_record(position, place)}."
        )
        return Failure(raised.error, self.skip_log, key)

    def seeded(self, key: str) -> str:
        return key if self.task.seed is None else digest(key, self.task.seed)

    def spec(self, parent: Step) -> Any:
        """`rename` and `with_spec` know what they make of a spec."""
        spec_after = getattr(self.task.function, "spec_after", None)
        return spec_after(parent) if spec_after else None


class Map(InPlace):
    name = "map"
    same_records = False

    def __init__(self, parent: Node, mapper: Mapper) -> None:
        super().__init__(parent, mapper.task.name)
        self.mapper = mapper
        self.collates = parent.collates and isinstance(mapper.task.function, Renamer)
        self.skip_log = mapper.skip_log
        self.lossy = parent.lossy or mapper.skip_log is not None

    @lazy
    def fingerprint(self) -> str:
        return self.mapper.seeded(self.parent.fingerprint)

    @property
    def state_key(self) -> str:
        return self.mapper.seeded(self.parent.state_key)

    @lazy
    def chunk(self) -> int:
        # The results may be far larger than the records.
        workers = max(self.mapper.workers, 1)
        return workers if self.batched else max(min(self.parent.chunk, 16 * workers), workers)

    def collate(self, rows: Rows, pad: Any) -> Any | None:
        function = self.mapper.task.function
        if not isinstance(function, Renamer) or (batch := self.parent.collate(rows, pad)) is None:
            return None
        return function.on_batch(batch)

    def start(self, rows: Rows, run: Run) -> Pending:
        pending = self.parent.start(rows, run)
        if not self.mapper.workers:
            return lambda: self._submit(rows, pending(), run)()
        return self._submit(rows, pending(), run)

    def _submit(self, rows: Rows, fetched: Fetched, run: Run) -> Pending:
        records, failures = fetched
        keys, rank = rows.each(), self.rank
        good = [row for row in range(len(records)) if row not in failures]
        calls = [(records[row], keys[row][0], keys[row][1], rank) for row in good]
        workers = self.mapper.workers
        size = max(len(calls) // (4 * workers) if workers else len(calls), 1)
        waits = [self.mapper.begin(calls[at : at + size], run) for at in range(0, len(calls), size)]

        def finish() -> Fetched:
            results = [result for wait in waits for result in wait()]
            for row, result in zip(good, results, strict=True):
                records[row] = result
                if type(result) is Raised:
                    failures[row] = self._failure(result, rows.take([row]))
            return records, failures

        return finish

    def _failure(self, raised: Raised, row: Rows) -> Failure:
        # Known by its origin, a bad record counts once however many epochs meet it.
        place = self.parent.locate(row)
        return self.mapper.failure(raised, row.positions.item(), repr(place), place)

    def scan(self, run: Run, indices: range) -> Chunks:
        epoch, rank, step = run.epoch, self.rank, indices.step
        calls = (
            ((record, first + row * step, epoch, rank), first + row * step)
            for first, records in self.parent.scan(run, indices)
            for row, record in enumerate(records)
        )
        for result, index in self.mapper.in_order(calls, self.batched, run):
            if type(result) is Raised:
                self._failure(result, Rows(np.array([index], np.int64), epoch, epoch)).settle()
            else:
                yield index, [result]

    def spec(self) -> Any:
        return self.mapper.spec(self.parent)


class StreamMap(Step):
    name = "map"

    def __init__(self, parent: Step, mapper: Mapper) -> None:
        super().__init__(parent, settings=(mapper.task.name,))
        self.mapper = mapper
        self.skip_log = mapper.skip_log

    @lazy
    def fingerprint(self) -> str:
        return digest(self.name, self.mapper.seeded(self.inputs[0].fingerprint))

    @property
    def state_key(self) -> str:
        return digest(self.name, self.mapper.seeded(self.inputs[0].state_key))

    def stream(self, run: Run, state: Any) -> Items:
        inner, done = state or (None, 0)
        ahead = run.child(run.epoch)
        calls = (
            ((record, position, run.epoch, self.rank), (after, position + 1))
            for position, (record, after) in enumerate(self.inputs[0].stream(ahead, inner), done)
        )
        for result, after in self.mapper.in_order(calls, self.batched, run):
            if type(result) is Raised:
                self.mapper.failure(result, after[1] - 1, after[1]).settle()
            else:
                yield result, after
        run.limited = ahead.limited

    def spec(self) -> Any:
        return self.mapper.spec(self.inputs[0])
