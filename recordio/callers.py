"""Finding out which other library is calling, where its protocol doesn't say."""

import sys
from collections.abc import Collection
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
