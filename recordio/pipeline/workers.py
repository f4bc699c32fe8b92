"""Sharing one pipeline among the processes of a data loader.

Worker w of W iterates `worker_steps(pipeline, state, w, W)`. Taking one item from each worker in
turn, and passing over those that are `SKIPPED`, gives what one iterator would give from `state`.
"""

from collections.abc import Generator, Mapping
from contextlib import closing
from enum import Enum
from itertools import islice
from typing import Any

from recordio.pipeline.chain import Chain, wrap
from recordio.pipeline.distributing import Distribute
from recordio.pipeline.iterators import pack_state, unpack_state
from recordio.pipeline.nodes import Node
from recordio.pipeline.steps import Items, Run, Step


class _Marker(Enum):
    SKIPPED = "skipped"


SKIPPED = _Marker.SKIPPED
"""Holds the turn of a step that `on_error="skip"` dropped. It is still itself after pickling."""


def worker_steps(
    pipeline: Chain, state: Mapping[str, Any] | None, worker: int, workers: int, epoch: int = 0
) -> Generator[tuple[Any, dict[str, Any]], None, None]:
    """Steps `worker`, `worker + workers`, ... from `state`, each with the state after it.

    A dataset computes only those steps. A stream has to compute them all, and drops the others.
    `epoch` gives the order and the random draws of that pass of `repeat()`; states don't hold it.
    """
    step = pipeline._step
    step.refresh()
    key = step.state_key
    position = None if state is None else unpack_state(key, state)
    with closing(Run(epoch)) as run:
        if isinstance(step, Node):
            items = _share(step, position, worker, workers, run)
        else:
            items = (item for item in islice(step.stream(run, position), worker, None, workers))
        for record, after in items:
            yield record, pack_state(key, after)


def _share(node: Node, position: Any, worker: int, workers: int, run: Run) -> Items:
    node, start = (node, 0) if position is None else node.restore(position)
    index = start + worker
    for first, records in node.scan(run, range(index, node.end, workers)):
        for record in [SKIPPED] * ((first - index) // workers) + records:
            yield record, node.save(index + 1)
            index += workers
    for lost in range(index, node.end, workers):
        yield SKIPPED, node.save(lost + 1)


def is_distributed(pipeline: Chain) -> bool:
    return pipeline._step.distributed


def on_rank(pipeline: Chain, rank: int, world_size: int) -> Any:
    """The pipeline, with every `distribute` that was given no rank placed on this one."""

    def placed(step: Step) -> Step:
        inputs = tuple(map(placed, step.inputs))
        if isinstance(step, Distribute) and not step.placed:
            return step.on_rank(inputs[0], rank, world_size)  # type: ignore[arg-type]
        return step.replace(inputs=inputs)

    return wrap(placed(pipeline._step))
