"""Running a generator on a thread, a bounded way ahead of its reader."""

import threading
import traceback
from collections.abc import Callable, Generator
from queue import SimpleQueue
from typing import Any

from recordio.errors import InvalidError
from recordio.runtime.grace import Threaded, grace_left
from recordio.runtime.threads import Daemon


class Prefetcher(Threaded):
    """Only SimpleQueues pass between the threads: they are safe in finalizers and under Ctrl-C."""

    def __init__(self, source: Generator[Any, None, None], room: int, weigh: Callable[[Any], int]):
        self._source = source
        self._room = room
        self._weigh = weigh
        self._ready: SimpleQueue[tuple[Any, int, BaseException | None]] = SimpleQueue()
        self._freed: SimpleQueue[int] = SimpleQueue()
        self._thread: Daemon | None = None
        self._working: Daemon | None = None
        self._closed = False

    def take(self) -> Any:
        """The next item, or None at the end."""
        if self._working is None and not self._closed:
            self._thread = self._working = Daemon("recordio-prefetch", self._work, self._thread)
            self._thread.start()
        item, weight, error = self._ready.get()
        if error is not None:
            raise error
        self._freed.put(weight)
        return item

    def _work(self, previous: Daemon | None) -> None:
        if previous:
            previous.wait()
        try:
            while self._working is threading.current_thread():
                if self._room <= 0 or not self._freed.empty():
                    self._room += self._freed.get()
                    continue
                item = next(self._source, None)
                weight = 0 if item is None else self._weigh(item)
                self._room -= weight
                self._ready.put((item, weight, None))
                if item is None:
                    return
            if self._closed:
                self._source.close()
        except BaseException as error:
            if self._closed:  # Nobody will see it, and its frames would keep the sources open.
                traceback.clear_frames(error.__traceback__)
            else:
                self._ready.put((None, 0, error))

    def _dismiss(self) -> None:
        self._working = None
        self._freed.put(0)

    def rest(self) -> None:
        self._dismiss()
        if self._thread:
            self._thread.wait(grace_left())

    def halt(self) -> None:
        self._closed = True
        self._ready.put((None, 0, InvalidError("The iterator was closed.")))
        self._dismiss()

    def close(self) -> None:
        self.halt()
        self.rest()
