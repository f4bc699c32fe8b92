"""Threads that only make work faster, so that it can go on without them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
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

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Begins on all the items at once."""
        begun = [(item, self.submit(function, item)) for item in items]
        return (future.result() if future else function(item) for item, future in begun)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
