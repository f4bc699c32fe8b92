"""Reading one record of a view with no arrays in between, as Grain and DataLoader do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.core.positions import permute
from recordio.pipeline.sources.stored import Stored
from recordio.pipeline.steps.order import Select, Shuffle
from recordio.pipeline.steps.prefetch import Prefetch
from recordio.pipeline.steps.repeat import Repeat

Getter = Callable[[int], Any]


def getter_of(node: IndexedStep) -> Getter | None:
    """From a position in range to its record, if the node only reorders stored records."""
    if isinstance(node, Stored):
        return node.source.get
    if isinstance(node, Repeat) and node.reshuffle:
        # Later epochs have other orders, which only a shuffle right beneath makes simple.
        inner = node.parent
        if isinstance(inner, Shuffle) and not inner.parent.reshuffle:
            return _shuffled(inner)
        return None
    if isinstance(node, Shuffle):
        return _shuffled(node)
    if not isinstance(node, Select | Repeat | Prefetch) or not (get := getter_of(node.parent)):
        return None
    if isinstance(node, Select):
        picked = node.picked
        move = picked.__getitem__ if isinstance(picked, range) else picked.item
        return lambda position: get(move(position))
    length = node.parent.end
    return lambda position: get(position % length)


def _shuffled(node: Shuffle) -> Getter | None:
    """Positions past the end are those of later epochs."""
    get, length, seed = getter_of(node.parent), node.end, node.seed
    if get is None:
        return None
    array, int64 = np.array, np.dtype(np.int64)
    return lambda position: get(
        permute(array((position % length,), int64), length, seed, position // length).item()
    )
