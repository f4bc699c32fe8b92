"""`Loader`: a pipeline on PyTorch's workers, with a state that follows the training loop."""

import copy
import traceback
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

from torch.utils.data import DataLoader

from recordio.arguments import whole_number
from recordio.errors import InvalidError, InvalidTypeError
from recordio.integrations.torch.ranks import Placement, refuse_nested_processes
from recordio.integrations.torch.turns import Answer, Start, Steps, Turns, start_worker, unchanged
from recordio.pipeline import Dataset, Stream
from recordio.pipeline.iterators import checked_state
from recordio.pipeline.nodes import Node
from recordio.pipeline.workers import SKIPPED

_PIPELINE_DOES = {
    "batch_size": "batch() or distribute()",
    "batch_sampler": "batch() or distribute()",
    "collate_fn": "batch(collate=...)",
    "drop_last": "batch(drop_remainder=True)",
    "in_order": "prefetch(), since the state depends on the order",
    "sampler": "shuffle() or a list of positions",
    "shuffle": "shuffle()",
}


class Loader:
    """Yields a pipeline's batches as tensors, the same ones for any number of workers.

    Each loop starts at the beginning of `epoch`, unless a state was just loaded. A loop that runs
    to its end moves on to the next epoch, which has its own order and random draws.

    Args:
        pipeline: A dataset or stream. With several ranks, it must use `distribute`.
        num_workers: Processes that share the steps. A stream uses at most one.
        rank, world_size: By default those of `torch.distributed`, or else of torchrun.
        options: For `DataLoader`: `pin_memory`, `persistent_workers`, `prefetch_factor`,
            `multiprocessing_context`, `worker_init_fn`, `timeout` and so on.
    """

    def __init__(
        self,
        pipeline: Dataset | Stream,
        *,
        num_workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        self._placement = Placement(pipeline, rank, world_size)
        for name in sorted(options.keys() & _PIPELINE_DOES.keys()):
            raise InvalidTypeError(
                f"Loader takes no {name}=. Use the pipeline's {_PIPELINE_DOES[name]}."
            )
        workers = whole_number("num_workers", num_workers)
        self._workers = workers if isinstance(pipeline._step, Node) else min(workers, 1)
        if workers:
            refuse_nested_processes(pipeline)
        hook = partial(start_worker, options.get("worker_init_fn"))
        self._options = {**options, "worker_init_fn": hook}
        self._loader = self._new_loader()
        self._epoch = 0
        self._state: dict[str, Any] | None = None
        self._loaded = False
        self._loop: object = None
        """Names the loop that may go on."""
        self._answers: Iterator[Any] | None = None

    def _new_loader(self) -> Any:
        return DataLoader(
            Steps(self._placement),
            batch_size=None,
            sampler=Turns(),
            collate_fn=unchanged,
            num_workers=self._workers,
            **self._options,
        )

    @property
    def epoch(self) -> int:
        """The epoch in progress, or the one that the next loop will run."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of another epoch. Naming the current one keeps a loaded state."""
        if whole_number("epoch", epoch) != self._epoch:
            self._go(int(epoch), None)

    def state_dict(self) -> dict[str, Any]:
        """What the loop has taken, not what workers have read ahead, as a small JSON value.

        It is the same on every rank, and loads under any number of ranks and workers.
        """
        return {"epoch": self._epoch, "pipeline": copy.deepcopy(self._state)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop go on from a saved state. One from other data is refused."""
        if not isinstance(state, Mapping) or not {"epoch", "pipeline"} <= state.keys():
            raise InvalidError(f"Expected what Loader.state_dict() returned, not {state!r:.80}.")
        saved = state["pipeline"]
        if saved is not None:
            saved = checked_state(self._placement.pipeline._step.state_key, saved)
        self._go(whole_number("epoch", state["epoch"]), saved)
        self._loaded = True

    def _go(self, epoch: int, state: dict[str, Any] | None) -> None:
        self._stop()
        self._epoch, self._state, self._loaded, self._loop = epoch, state, False, None

    def _stop(self) -> None:
        """Dropping DataLoader's iterator ends its workers. With none, the steps run here."""
        self._answers = None
        self._loader.dataset.close()

    def __len__(self) -> int:
        return self._placement.length()

    def __iter__(self) -> Iterator[Any]:
        self._placement.placed()  # refuse here, rather than in every worker
        self._go(self._epoch, self._state if self._loaded else None)
        self._loop = object()
        return _Loop(self)

    def _begin(self) -> Iterator[Any]:
        start = Start(self._placement.place(), self._epoch, self._state, self._workers or 1)
        if not self._workers and not self._loader.pin_memory:
            # DataLoader would have nothing to do but add a third to a small batch's time.
            steps: Steps = self._loader.dataset
            return steps.begin(start, 0)
        self._loader.sampler.start = start
        answers: Iterator[Any] = iter(self._loader)
        return answers

    def _take(self) -> Answer | None:
        try:
            if self._answers is None:
                self._answers = self._begin()
            answer: Answer | None = next(self._answers, None)
        except BaseException as error:
            if self._workers:
                # Workers end with DataLoader's iterator, which a kept traceback would keep alive.
                traceback.clear_frames(error.__traceback__)
            self.close()  # persistent workers may be dead, or stuck in the interrupted step
            raise
        if answer is None:
            self._go(self._epoch + 1, None)
        else:
            self._state = answer.after.state
        return answer

    def close(self) -> None:
        """End the workers now. The place is kept, and they start again when they are needed."""
        self._stop()
        self._loader = self._new_loader()  # the old one holds any persistent workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Loop:
    """An error leaves it where it was, so that `next` tries the same step again."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._name = loader, loader._loop
        self._ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while not self._ended:
            if self._loader._loop is not self._name:
                raise InvalidError(
                    "This loop is over: its loader has since been given another state or epoch, "
                    "or iterated again. Call iter(loader) for a new one."
                )
            answer = self._loader._take()
            if answer is None:
                self._ended = True
            elif answer.record is not SKIPPED:
                return answer.record
        raise StopIteration

    def __del__(self) -> None:
        if self._loader._loop is self._name:
            self._loader._stop()
