"""A thread for the stages of writing that release the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar

from recordio.threads import SpareThreads

Result = TypeVar("Result")

# Smaller jobs are done before a thread would wake.
_WORTH_A_THREAD = 128 * 1024


class Background:
    """Runs calls one at a time, in order."""

    def __init__(self, threads: int) -> None:
        self._enabled = threads > 1
        self._thread: SpareThreads | None = None

    def start(self, size: int, function: Callable[..., Result], *args: Any) -> Callable[[], Result]:
        """`size` is the bytes that the call works on. The call returned waits for the result."""
        if not self._thread and self._enabled and size >= _WORTH_A_THREAD:
            self._thread = SpareThreads(1, "recordio-writer")
        if self._thread and (future := self._thread.submit(function, *args)):
            return future.result
        result = function(*args)
        return lambda: result

    def stop(self) -> None:
        if self._thread:
            self._thread.stop()
            self._thread = None
