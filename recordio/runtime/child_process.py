"""A child process and the pipe to it.

It dies with its parent, since an orphan would hold its locks and so block the rerun.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Literal

from recordio.errors import Error

Start = Literal["usual", "daemon", "fresh"]
"""The first two use `multiprocessing`, which can run a function of the user's script.

For that it either forks, which is unsafe beside the threads of pyarrow or TensorFlow, or imports
the script again, which then needs a `__main__` guard. A fresh interpreter does neither.
"""

_FRESH = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _begin; _begin()"


class WorkerError(Error, RuntimeError):
    """A worker process died, or raised what can't be sent back."""


class ChildDiedError(ChildProcessError):
    def __init__(self, exit_code: int | None) -> None:
        super().__init__(exit_code)
        self.exit_code = exit_code


class Child:
    """Runs `serve` on the other end of the pipe. One thread at a time may talk to it."""

    def __init__(self, serve: Callable[[Connection], None], start: Start) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self.handles: list[Any] = [self._pipe]
        """One of these is ready when `receive` won't block."""
        self._process: multiprocessing.Process | subprocess.Popen[bytes]
        with theirs:
            if start == "fresh":
                command = [sys.executable, "-c", _FRESH, *map(str, [theirs.fileno(), *sys.path])]
                # Whatever a library prints must not get among a command's results.
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=2, pass_fds=[theirs.fileno()]
                )
                self.send(serve)
            else:
                process = self._process = _context().Process(
                    target=_live, args=(serve, theirs), name="recordio", daemon=start == "daemon"
                )
                process.start()
                self.handles.append(process.sentinel)

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # the next `receive` says that it died
            self._pipe.send(message)

    def receive(self) -> Any:
        """Raises ChildDiedError if it has died."""
        message = None
        with suppress(EOFError, OSError):
            if self._pipe in wait(self.handles):
                message = self._pipe.recv_bytes()
        if message is None:
            raise ChildDiedError(self._wait())
        return pickle.loads(message)

    def is_alive(self) -> bool:
        if isinstance(self._process, subprocess.Popen):
            return self._process.poll() is None
        return self._process.is_alive()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """Wait for its end."""
        self._wait()
        self._pipe.close()

    def _wait(self) -> int | None:
        if isinstance(self._process, subprocess.Popen):
            with self._process:
                return self._process.wait()
        self._process.join()
        return self._process.exitcode


def _context() -> Any:
    """Not the default context, which would fix a start method that the user may yet set."""
    method = multiprocessing.get_start_method(allow_none=True)
    return multiprocessing.get_context(method or multiprocessing.get_all_start_methods()[0])


def _begin() -> None:
    pipe = Connection(int(sys.argv[1]))
    _live(pipe.recv(), pipe)


def end_with_parent() -> None:
    """For a child of `multiprocessing`, or a fresh one, whose parent holds its standard input."""
    parent = multiprocessing.parent_process()

    def watch() -> None:
        wait([parent.sentinel if parent else sys.stdin.fileno()])
        os._exit(1)

    threading.Thread(target=watch, name="recordio-watch", daemon=True).start()


def _live(serve: Callable[[Connection], None], pipe: Connection) -> None:
    # The parent answers Ctrl-C. Unlike SIG_IGN, this isn't passed on to programs that a task runs.
    signal.signal(signal.SIGINT, lambda *_: None)
    end_with_parent()
    with suppress(EOFError, ConnectionError):
        serve(pipe)


def sendable(error: BaseException) -> Any:
    """Pickling drops the traceback, and fails on some exceptions."""
    story = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = WorkerError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process:\n{story}")
    return error
