"""A thread for the stages of writing that release the GIL."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Result = TypeVar("Result")

# Smaller jobs are done before a thread would wake.
_WORTH_A_THREAD = 128 * 1024


class Background:
    """Runs calls one at a time, in order."""

    def __init__(self, threads: int) -> None:
        self._enabled = threads > 1
        self._executor: ThreadPoolExecutor | None = None

    def start(self, size: int, function: Callable[..., Result], *args: Any) -> Callable[[], Result]:
        """`size` is the bytes that the call works on. The call returned waits for the result."""
        if self._executor is None:
            if not self._enabled or size < _WORTH_A_THREAD:
                result = function(*args)
                return lambda: result
            from concurrent.futures import ThreadPoolExecutor

            self._executor = ThreadPoolExecutor(1, "recordio-writer")
        return self._executor.submit(function, *args).result

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None
