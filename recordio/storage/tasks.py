"""Waiting for a store in the background, on threads that end with their work."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 32


class Task(Generic[Result]):
    """A call that starts at once. A forked child, which lacks the thread, makes the call again."""

    _value: Result

    def __init__(self, function: Callable[..., Result], *arguments: Any) -> None:
        self._call: Callable[[], Result] | None = partial(function, *arguments)
        self.error: Exception | None = None
        self._start()

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="recordio-store", daemon=True)
        self._thread.start()
        self._process = os.getpid()

    def _run(self) -> None:
        try:
            if call := self._call:
                self._value = call()
        except Exception as error:
            self.error = error
        self._call = None

    @property
    def done(self) -> bool:
        if self._call and self._process != os.getpid():
            self._start()
        return self._call is None

    def wait(self) -> None:
        if not self.done or self._process == os.getpid():
            self._thread.join()

    def result(self) -> Result:
        self.wait()
        if self.error:
            raise self.error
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
            except Exception:
                waiting.clear()
                raise

    tasks = [Task(work) for _ in range(min(len(waiting), _MOST_THREADS))]
    try:
        for task in tasks:
            task.wait()
    finally:
        waiting.clear()
    for task in tasks:
        task.result()
    return results
