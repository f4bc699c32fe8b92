"""How `Loader` drives PyTorch's workers.

DataLoader deals its sampler's keys to the workers in turn, and returns their answers in order. Here
a key is a `Turn`, and a worker's first one says where to start. So a new epoch or a loaded state
reaches persistent workers too, and every batch comes back with the state after it.
"""

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from recordio.children import end_with_parent
from recordio.errors import InvalidError
from recordio.integrations.torch.ranks import Place, Placement
from recordio.integrations.torch.tensors import tensor_of, tensor_on_arrival, with_tensors
from recordio.pipeline import Dataset, Stream
from recordio.pipeline.workers import worker_steps


class Start(NamedTuple):
    place: Place
    epoch: int
    state: dict[str, Any] | None
    workers: int


class Turn(NamedTuple):
    number: int
    start: Start | None


class Sealed:
    """Opaque to DataLoader, which would otherwise rebuild the state while it pins memory."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state


class Answer(NamedTuple):
    record: Any
    after: Sealed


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
        self._answers: Generator[Answer, None, None] | None = None
        self._next = self._stride = 0

    def begin(self, start: Start, worker: int) -> Iterator[Answer]:
        self.close()
        self._next, self._stride = worker, start.workers
        self._answers = _answers(self._placement.placed(start.place), start, worker)
        return self._answers

    def __getitem__(self, turn: Turn) -> Answer | None:
        if turn.start:
            self.begin(turn.start, turn.number)
        if self._answers is None or turn.number != self._next:
            raise InvalidError("DataLoader didn't deal the steps to its workers in turn.")
        self._next += self._stride
        return next(self._answers, None)

    def close(self) -> None:
        answers, self._answers = self._answers, None
        if answers:
            answers.close()


def _answers(
    pipeline: Dataset | Stream, start: Start, worker: int
) -> Generator[Answer, None, None]:
    convert = tensor_on_arrival if get_worker_info() else tensor_of
    with closing(worker_steps(pipeline, start.state, worker, start.workers, start.epoch)) as steps:
        for record, state in steps:
            yield Answer(with_tensors(record, convert), Sealed(state))


def start_worker(users_hook: Callable[[int], None] | None, worker: int) -> None:
    """PyTorch's worker notices a killed parent, but then waits for ever to empty a full pipe."""
    end_with_parent()
    if users_hook:
        users_hook(worker)


def unchanged(answer: Answer | None) -> Answer | None:
    return answer
