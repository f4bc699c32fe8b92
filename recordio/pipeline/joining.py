"""Steps with several inputs: side by side, and end to end."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from recordio.errors import InvalidError
from recordio.pipeline.nodes import Fetched, Node, Pending, Rows
from recordio.pipeline.routing import Route, Router
from recordio.pipeline.skipping import Failure
from recordio.pipeline.specs import merged, spec_of
from recordio.pipeline.steps import Items, Run, Step, lazy
from recordio.reading.source import Positions

Names = tuple[str, ...]


def _joined(names: Names, values: Iterable[Any]) -> Any:
    return dict(zip(names, values, strict=True)) if names else tuple(values)


def _label(names: Names, index: int) -> str:
    return repr(names[index]) if names else f"input {index}"


class Zip(Node):
    name = "zip"

    def __init__(self, inputs: Sequence[Node], names: Names, strict: bool) -> None:
        super().__init__(*inputs, settings=names)
        self.collates = all(node.collates for node in inputs)
        self.endless = all(node.endless for node in inputs)
        if strict and len({node.length for node in inputs}) > 1:
            lengths = (
                f"{_label(names, index)} has {'no end' if node.length is None else node.length}"
                for index, node in enumerate(inputs)
            )
            raise InvalidError(f"zip(strict=True) needs equal lengths, but {', '.join(lengths)}.")

    @lazy
    def length(self) -> int | None:
        return min((node.length for node in self.inputs if node.length is not None), default=None)

    @property
    def limited(self) -> bool:
        return all(node.limited for node in self.inputs if node.end == self.end)

    @property
    def boundaries(self) -> Positions:
        finest = max((node.boundaries for node in self.inputs), key=len)
        return np.unique(finest.clip(max=self.end))

    def start(self, rows: Rows, run: Run) -> Pending:
        waits = [node.start(rows, run) for node in self.inputs]

        def finish() -> Fetched:
            fetched = [wait() for wait in waits]
            failures: dict[int, Failure] = {}
            for _, failed in fetched:
                for row, failure in failed.items():
                    failures[row] = failure._replace(also=failures.get(row))
            sides = zip(*(records for records, _ in fetched), strict=True)
            return [_joined(self.settings, values) for values in sides], failures

        return finish

    def collate(self, rows: Rows, pad: Any) -> Any | None:
        batches = []
        for node in self.inputs:
            batches.append(node.collate(rows, pad))
            if batches[-1] is None:
                return None
        return _joined(self.settings, batches)

    def locate(self, row: Rows) -> Any:
        return _joined(self.settings, (node.locate(row) for node in self.inputs))

    def expect(self, rows: Rows) -> None:
        for node in self.inputs:
            node.expect(rows)

    def spec(self) -> Any:
        return _joined(self.settings, map(spec_of, self.inputs))


class StreamZip(Step):
    name = "zip"

    def __init__(self, inputs: Sequence[Step], names: Names, strict: bool) -> None:
        super().__init__(*inputs, settings=names)
        self.endless = all(step.endless for step in inputs)
        self._strict = strict

    def stream(self, run: Run, state: Any) -> Items:
        runs = [run.child(run.epoch) for _ in self.inputs]
        states = state or [None] * len(runs)
        sides = [step.stream(*at) for step, *at in zip(self.inputs, runs, states, strict=True)]
        while True:
            items = []
            for side in sides:
                item = next(side, None)
                if item is None:
                    break
                items.append(item)
            if len(items) < len(sides):
                break
            records, states = zip(*items, strict=True)
            yield _joined(self.settings, records), states
        ended = len(items)
        if self._strict:
            longer = 0 if ended else next((i for i, s in enumerate(sides) if next(s, None)), None)
            if longer is not None:
                short, long = (_label(self.settings, index) for index in (ended, longer))
                raise InvalidError(f"zip(strict=True): {short} ended before {long}.")
        for side in sides:
            side.close()
        run.limited = runs[ended].limited

    def spec(self) -> Any:
        return _joined(self.settings, map(spec_of, self.inputs))


class Concat(Router):
    name = "concat"

    def __init__(self, inputs: Sequence[Node]) -> None:
        super().__init__(*inputs)

    @lazy
    def starts(self) -> Positions:
        return np.array([0, *accumulate(node.end for node in self.inputs[:-1])], np.int64)

    @lazy
    def length(self) -> int | None:
        last = self.inputs[-1].length
        return None if last is None else int(self.starts[-1]) + int(last)

    @property
    def limited(self) -> bool:
        return bool(self.inputs[-1].limited)

    @property
    def boundaries(self) -> Positions:
        parts = zip(self.inputs, self.starts, strict=True)
        return np.unique(np.concatenate([node.boundaries + start for node, start in parts]))

    def route(self, rows: Rows) -> Iterator[Route]:
        owners = self.starts.searchsorted(rows.positions, "right") - 1
        for index in np.unique(owners).tolist():
            at = np.flatnonzero(owners == index)
            inner = rows.take(at)
            yield index, at, inner.moved(inner.positions - self.starts[index])

    def spec(self) -> Any:
        return shared_spec(self.inputs)


class StreamConcat(Step):
    name = "concat"

    def __init__(self, inputs: Sequence[Step]) -> None:
        super().__init__(*inputs)

    def stream(self, run: Run, state: Any) -> Items:
        first, inner = state or (0, None)
        for index in range(first, len(self.inputs)):
            part = run.child(run.epoch)
            for record, after in self.inputs[index].stream(part, inner if index == first else None):
                yield record, (index, after)
        run.limited = part.limited

    def spec(self) -> Any:
        return shared_spec(self.inputs)


def shared_spec(inputs: Sequence[Step]) -> Any:
    specs = [spec_of(step) for step in inputs if getattr(step, "length", None) != 0]
    return merged(specs) if specs else None
