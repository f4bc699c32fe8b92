"""A worker in a child process."""

import multiprocessing
import pickle
import signal
import traceback
from multiprocessing.connection import Connection, wait
from typing import Any

from recordio.errors import Error, InvalidTypeError
from recordio.pipeline.tasks import Call, Raised, Task, Worker


class WorkerError(Error, RuntimeError):
    """A worker process died, or raised what can't be sent back."""


class ChildWorker:
    """Used by one thread at a time."""

    def __init__(self, task: Task) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.Process(
            target=_serve, args=(task, theirs), name="recordio-map", daemon=True
        )
        try:
            self._process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InvalidTypeError(
                f"map(processes=) must pickle {task.name} and its hooks, and can't: {error}. "
                "Define them at the top level of a module, or use threads=."
            ) from error
        finally:
            theirs.close()

    def __call__(self, calls: list[Call] | None) -> Any:
        try:
            self._pipe.send(calls)
            if self._pipe not in wait([self._pipe, self._process.sentinel]):
                raise EOFError
            message = self._pipe.recv_bytes()
        except (EOFError, OSError):
            self._process.join()
            place = f" on the records from position {calls[0][1]}" if calls else ""
            raise WorkerError(
                f"A map() process died with exit code {self._process.exitcode}{place}."
            ) from None
        reply = pickle.loads(message)
        if isinstance(reply, Raised):
            raise reply.error
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        try:
            if self._process.is_alive():
                self(None)
        finally:
            self._process.join()
            self._pipe.close()


def _serve(task: Task, pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group, and it is the parent that answers it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent
    worker, broken = None, None
    try:
        worker = Worker(task)
    except Exception as error:
        broken = _sendable(error)
    while pipe in wait([pipe, parent.sentinel]):
        try:
            calls = pipe.recv()
        except EOFError:
            return
        try:
            if calls is None:
                if worker:
                    worker.close()
                pipe.send(None)
            elif worker is None:
                pipe.send(broken)
            else:
                pipe.send([_sendable(r.error) if type(r) is Raised else r for r in worker(calls)])
        except Exception as error:
            pipe.send(_sendable(error))
        if calls is None:
            return


def _sendable(error: Exception) -> Raised:
    """Pickling drops the traceback, and fails on some exceptions."""
    story = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = WorkerError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process:\n{story}")
    return Raised(error)
