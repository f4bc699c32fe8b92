"""A worker in a child process."""

import pickle
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from recordio.children import Child, WorkerError, sendable
from recordio.errors import InvalidTypeError
from recordio.pipeline.tasks import Call, Raised, Task, Worker


class ChildWorker:
    """Used by one thread at a time."""

    def __init__(self, task: Task) -> None:
        try:
            self._child = Child(partial(_serve, task), "daemon")
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InvalidTypeError(
                f"map(processes=) must pickle {task.name} and its hooks, and can't: {error}. "
                "Define them at the top level of a module, or use threads=."
            ) from error

    def __call__(self, calls: list[Call] | None) -> Any:
        self._child.send(calls)
        try:
            reply = self._child.receive()
        except ChildProcessError as death:
            place = f" on the records from position {calls[0][1]}" if calls else ""
            raise WorkerError(f"A map() process died with exit code {death}{place}.") from None
        if isinstance(reply, Raised):
            raise reply.error
        return reply

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        try:
            if self._child.is_alive():
                self(None)
        finally:
            self._child.close()


def _serve(task: Task, pipe: Connection) -> None:
    worker, broken = None, None
    try:
        worker = Worker(task)
    except Exception as error:
        broken = _raised(error)
    while True:
        calls = pipe.recv()
        try:
            if calls is None:
                if worker:
                    worker.close()
                pipe.send(None)
            elif worker is None:
                pipe.send(broken)
            else:
                pipe.send([_raised(r.error) if type(r) is Raised else r for r in worker(calls)])
        except Exception as error:
            pipe.send(_raised(error))
        if calls is None:
            return


def _raised(error: Exception) -> Raised:
    return Raised(sendable(error))
