"""`PipelineDataset`: a pipeline for a loader that someone else makes."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any, Self

import torch
from torch.utils.data import IterableDataset, get_worker_info

from recordio.arguments import whole_number
from recordio.integrations.torch.ranks import Placement, refuse_nested_processes
from recordio.integrations.torch.tensors import with_tensors
from recordio.pipeline import Dataset, Stream
from recordio.pipeline.iterators import checked_state
from recordio.pipeline.nodes import Node
from recordio.pipeline.workers import SKIPPED, worker_steps


class PipelineDataset(IterableDataset):
    """A pipeline as an `IterableDataset` of tensors, which finds its rank and worker by itself.

    Pass it to `DataLoader` or torchdata's `StatefulDataLoader`, with `batch_size=None`.
    `rank` and `world_size` override those of `torch.distributed`.
    """

    def __init__(
        self, pipeline: Dataset | Stream, *, rank: int | None = None, world_size: int | None = None
    ) -> None:
        self._placement = Placement(pipeline, rank, world_size)
        # In shared memory, so that it reaches persistent workers.
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu").share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Give later loops the order and the random draws of this epoch."""
        self._epoch.fill_(whole_number("epoch", epoch))

    def __len__(self) -> int:
        return self._placement.length()

    def __iter__(self) -> Iterator[Any]:
        pipeline, info = self._placement.placed(), get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        if info:
            refuse_nested_processes(pipeline)
        if not isinstance(pipeline._step, Node):
            workers = 1  # a stream can't be divided, so the first worker runs it alone
        return _WorkerIterator(pipeline, worker, workers, int(self._epoch))


class _WorkerIterator:
    """One worker's steps. torchdata saves and loads its state."""

    def __init__(self, pipeline: Dataset | Stream, worker: int, workers: int, epoch: int) -> None:
        self._pipeline = pipeline
        self._worker, self._workers = worker, workers
        self._epoch = epoch
        self._state: Mapping[str, Any] | None = None
        self._steps: Generator[tuple[Any, Any], None, None] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._worker >= self._workers:
            raise StopIteration
        if self._steps is None:
            # After a step of its own, all the other workers have their turn first.
            wait = self._worker if self._state is None else self._workers - 1
            self._steps = worker_steps(
                self._pipeline, self._state, wait, self._workers, self._epoch
            )
        try:
            for record, self._state in self._steps:  # noqa: B020
                if record is not SKIPPED:
                    return with_tensors(record)
        except BaseException:
            self._steps = None  # a generator that has raised would pass for the end of the data
            raise
        raise StopIteration

    def state_dict(self) -> dict[str, Any]:
        # In a tuple, since torchdata takes dicts apart and can't rebuild one that changes form.
        return {"epoch": self._epoch, "pipeline": (self._state,)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        (saved,) = state["pipeline"]
        if saved is not None:
            saved = checked_state(self._pipeline._step.state_key, saved)
        self._epoch, self._state, self._steps = whole_number("epoch", state["epoch"]), saved, None
