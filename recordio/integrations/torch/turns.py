"""How `Loader` drives PyTorch's workers.

DataLoader deals its sampler's keys to the workers in turn, and returns their answers in order. Here
a key is a `Turn`, and a worker's first one says where to start. So a new epoch or a loaded state
reaches persistent workers too, and every batch comes back with the state after it.
"""

import itertools
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from recordio.errors import InvalidError
from recordio.integrations.torch.ranks import Place, Placement
from recordio.integrations.torch.tensors import tensor_of, tensor_on_arrival, with_tensors
from recordio.pipeline.workers import worker_steps


class Start(NamedTuple):
    place: Place
    epoch: int
    state: dict[str, Any] | None
    workers: int


class Turn(NamedTuple):
    number: int
    start: Start | None


class Answer:
    """Opaque to DataLoader, which would otherwise rebuild the state while it pins memory."""

    def __init__(self, record: Any, state: dict[str, Any]) -> None:
        self.record = record
        self.state = state

    def pin_memory(self) -> "Answer":
        from torch.utils.data._utils.pin_memory import pin_memory

        return Answer(pin_memory(self.record), self.state)


class Turns:
    """The sampler. It has no end: a worker answers None when the pipeline has reached its own."""

    start: Start

    def __iter__(self) -> Iterator[Turn]:
        start = self.start
        return (Turn(n, start if n < start.workers else None) for n in itertools.count())


class Steps:
    """The dataset, of which each worker has a copy."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._steps: Generator[tuple[Any, Any], None, None] | None = None
        self._next = self._stride = 0

    def __getitem__(self, turn: Turn) -> Answer | None:
        if start := turn.start:
            self.close()
            pipeline = self._placement.placed(start.place)
            self._steps = worker_steps(
                pipeline, start.state, turn.number, start.workers, start.epoch
            )
            self._next, self._stride = turn.number, start.workers
        if self._steps is None or turn.number != self._next:
            raise InvalidError("DataLoader didn't deal the steps to its workers in turn.")
        self._next += self._stride
        convert = tensor_on_arrival if get_worker_info() else tensor_of
        for record, state in self._steps:
            return Answer(with_tensors(record, convert), state)
        return None

    def close(self) -> None:
        steps, self._steps = self._steps, None
        if steps:
            steps.close()


def unchanged(answer: Answer | None) -> Answer | None:
    return answer
