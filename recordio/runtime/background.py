"""Waiting for a store in the background, on threads that end with their work."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

from recordio.runtime.threads import Daemon

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 32
_starting = threading.RLock()


def _unlock_in_child() -> None:
    global _starting
    _starting = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


class BackgroundCall(Generic[Result]):
    """A call that starts at once. A forked child, which lacks the thread, makes the call again."""

    _value: Result

    def __init__(self, function: Callable[..., Result], *arguments: Any) -> None:
        self._call: Callable[[], Result] | None = partial(function, *arguments)
        self._start()

    @staticmethod
    def shared(
        tasks: "dict[Any, BackgroundCall[Result]]",
        key: Any,
        function: Callable[..., Result],
        *arguments: Any,
    ) -> "BackgroundCall[Result]":
        """The task under `key`. Of all the threads that miss it at once, only one starts it."""
        with _starting:
            if not (task := tasks.get(key)):
                task = tasks[key] = BackgroundCall(function, *arguments)
        return task

    def _start(self) -> None:
        self.error: BaseException | None = None
        self._thread = Daemon("recordio-store", self._run)
        self._thread.start()
        self._process = os.getpid()

    def _run(self) -> None:
        try:
            if call := self._call:
                self._value = call()
        except BaseException as error:
            self._traceback, self.error = error.__traceback__, error
        self._call = None

    @property
    def done(self) -> bool:
        if self._call and self._process != os.getpid():
            with _starting:
                if self._process != os.getpid():
                    self._start()
        return self._call is None

    def wait(self) -> None:
        if not self.done or self._process == os.getpid():
            self._thread.wait()

    def result(self) -> Result:
        self.wait()
        if self.error is not None:
            # Each raise would otherwise add its frames, and keep all that they hold.
            raise self.error.with_traceback(self._traceback)
        return self._value


def concurrently(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Like `map`. After a failure no further call begins."""
    waiting = list(enumerate(items))[::-1]
    if len(waiting) < 2:
        return [function(item) for _, item in waiting]
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        while True:
            try:
                number, item = waiting.pop()
            except IndexError:
                return
            try:
                results[number] = function(item)
            except BaseException:
                waiting.clear()
                raise

    try:
        tasks = [BackgroundCall(work) for _ in range(min(len(waiting), _MOST_THREADS))]
        for task in tasks:
            task.wait()
    finally:
        waiting.clear()
    for task in tasks:
        task.result()
    return results
