"""A worker in a child process."""

import pickle
import signal
import warnings
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from recordio.errors import InvalidTypeError
from recordio.pipeline.steps.map_function import Call, MapFunction, Raised, Worker
from recordio.pipeline.steps.map_seeds import Seeds, new_seeds, reseed
from recordio.runtime.child_process import Child, ChildDiedError, WorkerError, sendable


class ChildWorker:
    """Used by one thread at a time."""

    def __init__(self, task: MapFunction) -> None:
        self._task = task
        self._seeds = new_seeds()
        self._seeded = False
        self._start()

    def _start(self) -> None:
        task = self._task
        try:
            self._child = Child(partial(_serve, task, self._seeds), "daemon")
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InvalidTypeError(
                f"map(processes=) must pickle {task.name} and its hooks, and can't: {error}. "
                "Define them at the top level of a module, or use threads=."
            ) from error

    def __call__(self, calls: list[Call] | None) -> Any:
        try:
            if not self._seeded:
                self._await_seeding()
            self._child.send(calls)
            reply = self._child.receive()
        except ChildDiedError as death:
            place = f" on the records from position {calls[0][1]}" if calls else ""
            raise WorkerError(
                f"A map() process died with exit code {death.exit_code}{place}."
            ) from None
        if isinstance(reply, Raised):
            raise reply.error
        return reply

    def _await_seeding(self) -> None:
        try:
            self._child.receive()
        except ChildDiedError as death:
            if death.exit_code != -signal.SIGALRM or self._seeds.pop("torch", None) is None:
                raise
            warnings.warn(
                "Another thread was drawing from torch's random generator when a map() process "
                "forked, so that process has no torch seed of its own. If the function draws "
                "random numbers, pass seed= to map() and draw from the generator that it gets.",
                RuntimeWarning,
                stacklevel=2,
            )
            self._child.close()
            self._start()
            self._child.receive()
        self._seeded = True

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        try:
            if self._child.is_alive():
                self(None)
        finally:
            self._child.close()


def _serve(task: MapFunction, seeds: Seeds, pipe: Connection) -> None:
    reseed(seeds)
    pipe.send(None)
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
