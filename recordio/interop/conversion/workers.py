"""The runner that uses this machine's cores.

It starts plain Python processes and not `multiprocessing`'s: those either fork, which is unsafe
beside the threads of pyarrow or TensorFlow, or import the user's script again, which then needs a
`__main__` guard. These also die with their parent, so a killed conversion leaves no writer behind.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

from recordio.arguments import usable_cores, whole_number
from recordio.errors import StorageError
from recordio.interop.conversion import progress
from recordio.interop.conversion.progress import Display, Tally

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_REPORT_SECONDS = 0.1


class _Worker:
    """Everything that the process says arrives in `inbox`, as (worker, kind, value)."""

    def __init__(self, inbox: queue.SimpleQueue[Any]) -> None:
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._listener = threading.Thread(target=self._listen, args=(inbox,), daemon=True)
        self._listener.start()
        self.task = 0

    def _listen(self, inbox: queue.SimpleQueue[Any]) -> None:
        try:
            while self._process.stdout:
                inbox.put((self, *pickle.load(self._process.stdout)))
        except (EOFError, pickle.UnpicklingError):
            message = (
                f"A worker process ended with status {self._process.wait()}, perhaps for lack of "
                "memory. Run the conversion again to resume, with fewer --processes if need be."
            )
            inbox.put((self, "error", StorageError(message)))
        except Exception as error:
            inbox.put((self, "error", error))

    def give(self, number: int, task: Callable[[], Any]) -> None:
        self.task = number
        assert self._process.stdin
        # If the process is dead, its listener says so.
        with suppress(BrokenPipeError):
            _send(self._process.stdin, task)

    def stop(self) -> None:
        self._process.kill()
        self._listener.join()
        with suppress(BrokenPipeError), self._process:
            pass


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


class LocalRunner:
    def __init__(self, processes: int | None, display: Display | None = None) -> None:
        processes = usable_cores() if processes is None else processes
        self._workers, self._display = whole_number("processes", processes, least=1), display

    def __call__(self, stage: str, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        tally = Tally(stage, len(tasks), self._display)
        if min(self._workers, len(tasks)) > 1:
            return self._spread(tasks, tally)
        results = []
        for number, task in enumerate(tasks):
            tally.update(number, 0)
            with progress.listening(partial(tally.update, number)):
                results.append(task())
            tally.update(number, 1)
        return results

    def _spread(self, tasks: Sequence[Callable[[], Any]], tally: Tally) -> list[Any]:
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        waiting, results, workers = enumerate(tasks), dict[int, Any](), []
        try:
            for _ in range(min(self._workers, len(tasks))):
                workers.append(_Worker(inbox))
            for worker in workers:
                worker.give(*next(waiting))
            while len(results) < len(tasks):
                worker, kind, value = inbox.get()
                if kind == "error":
                    raise value
                if kind == "progress":
                    tally.update(worker.task, *value)
                elif kind == "warning":
                    warnings.warn(value, stacklevel=2)
                else:
                    results[worker.task] = value
                    tally.update(worker.task, 1)
                    if following := next(waiting, None):
                        worker.give(*following)
        finally:
            for worker in workers:
                worker.stop()
        return [results[number] for number in range(len(tasks))]


def _receive(tasks: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def serve() -> None:
    """A worker's life: run what arrives on stdin, until the parent closes it or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must not get among the replies.
    os.dup2(2, 1)
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(tasks,), daemon=True).start()
    due = 0.0

    def report(share: float, records: int) -> None:
        nonlocal due
        if share == 1 or time.monotonic() >= due:
            due = time.monotonic() + _REPORT_SECONDS
            _send(replies, ("progress", (share, records)))

    with progress.listening(report):
        while True:
            task = tasks.get()
            with warnings.catch_warnings(record=True) as caught:
                try:
                    reply = "result", task()
                except Exception as error:
                    error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                    reply = "error", error
            try:
                for warning in caught:
                    _send(replies, ("warning", warning.message))
                _send(replies, reply)
            except BrokenPipeError:
                os._exit(1)
