"""Running independent tasks, such as the parts of a split, on this machine's cores."""

import pickle
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

from recordio.errors import StorageError
from recordio.progress import listening
from recordio.runtime.child_process import Child, ChildDiedError, Start, sendable

Task = Callable[[], Any]
Update = Callable[[int, float, int | None], None]
"""Called with a task's number, the share of it that is done, and its records if it told them."""

_REPORT_SECONDS = 0.1


class Workers:
    """The processes start at once, so they fork before a progress bar has its thread."""

    def __init__(self, tasks: Sequence[Task], processes: int, start: Start) -> None:
        self._tasks = tasks
        self._waiting = iter(range(len(tasks)))
        self._busy: dict[Child, int] = {}
        count = min(processes, len(tasks))
        self._children: list[Child] = []
        try:
            for _ in range(count if count > 1 else 0):
                self._children.append(Child(_serve, start))
        except BaseException:
            self.close()
            raise

    def run(self, update: Update, patient: bool = False) -> list[Any]:
        """The results, in order. If `patient`, a failure lets the tasks under way finish."""
        results: list[Any] = [None] * len(self._tasks)
        if not self._children:
            for number, task in enumerate(self._tasks):
                update(number, 0, None)
                with listening(partial(update, number)):
                    results[number] = task()
                update(number, 1, None)
            return results
        failures: list[BaseException] = []
        for child in self._children:
            self._give_next(child)
        while self._busy and (patient or not failures):
            ready = wait([handle for child in self._busy for handle in child.handles])
            child = next(c for c in self._busy if any(handle in ready for handle in c.handles))
            kind, value = _receive(child)
            if kind == "progress":
                update(self._busy[child], *value)
            elif kind == "warning":
                warnings.warn(value, stacklevel=2)
            elif kind == "error":
                del self._busy[child]
                failures.append(value)
            else:
                number = self._busy.pop(child)
                results[number] = value
                update(number, 1, None)
                if not failures:
                    self._give_next(child)
        if failures:
            raise failures[0]
        return results

    def _give_next(self, child: Child) -> None:
        if (number := next(self._waiting, None)) is not None:
            self._busy[child] = number
            child.send(self._tasks[number])

    def close(self) -> None:
        for child in self._children:
            if child in self._busy:
                child.kill()  # after Ctrl-C, don't wait for tasks that may take hours
            else:
                child.send(None)
        for child in self._children:
            child.close()


def _receive(child: Child) -> Any:
    try:
        return child.receive()
    except ChildDiedError as death:
        return "error", StorageError(
            f"A worker process died with exit code {death.exit_code}, perhaps for lack of memory. "
            "Run again to finish the rest, with fewer processes if need be."
        )


def _serve(pipe: Connection) -> None:
    due = 0.0

    def report(share: float, records: int) -> None:
        nonlocal due
        if share == 1 or time.monotonic() >= due:
            due = time.monotonic() + _REPORT_SECONDS
            pipe.send(("progress", (share, records)))

    while True:
        message = pipe.recv_bytes()
        with listening(report), warnings.catch_warnings(record=True) as caught:
            try:
                if (task := pickle.loads(message)) is None:
                    return
                reply = "result", task()
            except BaseException as error:
                reply = "error", sendable(error)
        for warning in caught:
            pipe.send(("warning", _sendable_warning(warning.message)))
        pipe.send(reply)


def _sendable_warning(warning: Any) -> Any:
    try:
        return pickle.loads(pickle.dumps(warning))
    except Exception:
        return str(warning)
