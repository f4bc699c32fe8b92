"""Threads that only make work faster, so that it can go on without them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Result = TypeVar("Result")


class SpareThreads:
    """Python refuses them once the main thread has ended, while others and atexit still run."""

    def __init__(self, count: int, name: str) -> None:
        self._count, self._name = count, name
        self._executor: ThreadPoolExecutor | None = None

    def submit(self, function: Callable[..., Result], *args: Any) -> "Future[Result] | None":
        """None if it is left to the caller. Then all earlier calls are over."""
        try:
            if not self._executor:
                from concurrent.futures import ThreadPoolExecutor

                self._executor = ThreadPoolExecutor(self._count, self._name)
            return self._executor.submit(function, *args)
        except RuntimeError:  # also if the system has no thread to give
            if self._executor:
                self._executor.shutdown()
            return None

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
