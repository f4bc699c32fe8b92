"""Leaving a loop while its threads are still in a user's function, which may never return."""

import threading
import time
from collections.abc import Callable

# How long leaving a loop waits, in all, for users' functions that are still running, in seconds.
GRACE = 2.0
_leaving = threading.local()


def within_grace(call: Callable[[], None]) -> None:
    """Make a call in which all waits for users' functions share one `GRACE`."""
    outer = getattr(_leaving, "deadline", None)
    try:
        _leaving.deadline = time.monotonic() + GRACE if outer is None else outer
        call()
    finally:
        _leaving.deadline = outer


def grace_left() -> float:
    deadline = getattr(_leaving, "deadline", None)
    return GRACE if deadline is None else max(deadline - time.monotonic(), 0)


class Threaded:
    """A resource with threads of its own."""

    def halt(self) -> None:
        """Begin to close: start no more work, and wait for nothing."""
        raise NotImplementedError
