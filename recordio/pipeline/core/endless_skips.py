"""Loops with no end in which no record gets through."""

import warnings
from typing import Any

from recordio.errors import InvalidError
from recordio.pipeline.core.graph import upwards

# In a tiny dataset, a whole epoch may fail by chance.
_LEAST_SKIPPED = 1000
MANY_DROPPED = 1_000_000


def most_skipped(top: Any) -> int:
    """This many steps in a row include a whole epoch of `top`, wherever they start."""
    epoch: dict[Any, int] = {}
    for step in upwards(top, lambda above: above.inputs if above.length is None else ()):
        if step.length is None:
            epoch[step] = -(-sum(epoch[each] for each in step.inputs) // step.traits.batch_size)
        else:
            epoch[step] = step.length
    return max(2 * epoch[top], _LEAST_SKIPPED)


def all_skipped(steps: int, last: Exception) -> InvalidError:
    error = InvalidError(
        f"The last {steps:,} steps were all skipped. That is more than a whole epoch, so repeat() "
        f"would go on for ever and give nothing. The last error was: {last!r}"
    )
    error.__cause__ = last
    return error


def warn_of_dropping(call: str) -> None:
    """Only a warning, since a function may drop any number of records and still keep the next."""
    warnings.warn(
        f"{call} has given nothing for {MANY_DROPPED:,} records in a row, and its input repeats "
        "for ever. If it drops every record, this loop will never end.",
        RuntimeWarning,
        stacklevel=3,
    )
