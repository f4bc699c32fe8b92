"""Finding out who is calling: the user's line for a warning, or which other library."""

import sys
import warnings
from collections.abc import Collection
from itertools import takewhile
from traceback import walk_stack
from types import FrameType
from typing import Any

_MOST_FRAMES = 8


def calling_object(packages: Collection[str], classes: Collection[str]) -> Any:
    """The nearest caller that is an object of one of these classes, or None."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        owner = frame.f_code.co_qualname.partition(".")[0]
        if owner in classes and frame.f_globals["__name__"].partition(".")[0] in packages:
            return frame.f_locals.get("self")
        frame = frame.f_back
    return None


def callers_level() -> int:
    """The stack level, for our caller's warning, of the first frame outside this library."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
    return 1 + sum(1 for _ in takewhile(lambda name: name.startswith("recordio."), modules))


def warn(message: str) -> None:
    """A RuntimeWarning that points at the user's own line."""
    warnings.warn(message, RuntimeWarning, stacklevel=callers_level())
