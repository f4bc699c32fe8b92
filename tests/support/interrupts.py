"""Ctrl-C at each moment where Python can deliver it."""

import gc
import sys
from itertools import count


def interrupted(call, moment):
    """Whether the call lasted long enough for a KeyboardInterrupt at the `moment`th chance."""
    chances = count()

    def interrupt(frame, event, argument):
        # Python runs signal handlers after a built-in call. It ignores errors in finalizers.
        if event == "c_return" and next(chances) >= moment and not _in_finalizer(frame):
            raise KeyboardInterrupt

    gc.disable()
    try:
        sys.setprofile(interrupt)
        call()
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return False


def _in_finalizer(frame):
    while frame and frame.f_code.co_name not in ("__del__", "_remove", "remove"):
        frame = frame.f_back
    return frame is not None
