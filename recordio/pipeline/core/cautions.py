"""Warnings about calls that work as documented, but may not give what the caller expects."""

import warnings
from typing import Any

from recordio.pipeline.core.graph import downwards
from recordio.pipeline.core.step import Step
from recordio.runtime.callers import callers_level

# These give a record the position that it had in their input, at least in the first epoch.
_KEEP_POSITIONS = ("map", "prefetch", "limit", "cache", "repeat", "zip")


def warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=callers_level())


def warn_of_shared_seed(parent: Step, name: str, seed: int) -> None:
    """A map's generator follows from its seed and the position, and not from the map itself."""
    step: Any
    for step in downwards(parent, lambda each: each.inputs if each.name in _KEEP_POSITIONS else ()):
        if step.name == "map" and step.mapper.task.seed == seed:
            warn(
                f"map({name}) and the earlier map({step.mapper.task.name}) both have seed={seed}, "
                "so they draw the same random numbers for each record. Give each its own seed. If "
                "they should share their draws, make them one function."
            )
            return


def warn_if_reweighted(step: Step) -> None:
    """A dataset never changes, so it can't follow a state that one of its iterators loaded."""
    while len(step.inputs) == 1 and step.name not in ("mix", "cache"):
        step = step.inputs[0]
    if getattr(step, "reweighted", False):
        warn(
            "An iterator of this mix resumed a run that began under other weights. The dataset's "
            "positions are those of a run with the new weights from the start. For the steps of "
            "the resumed run, call locate(step) or read(steps) on that iterator."
        )
