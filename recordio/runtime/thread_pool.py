"""Threads that each own one worker, which may live in a child process.

The standard pools have no tear-down hook, and make the interpreter wait for them at exit.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from recordio.errors import InvalidError, from_user
from recordio.runtime.grace import Threaded, grace_left, within_grace
from recordio.runtime.threads import Daemon, Outcome, until_none

Work = Callable[[Any], Any]
"""What to do with a worker, on its thread."""


class _PoolJob(Outcome[Any]):
    begun = False


class Pool(Threaded):
    """`make_worker` gives an object with `close`, and also `kill` if it is `in_processes`."""

    def __init__(self, make_worker: Callable[[], Any], size: int, in_processes: bool) -> None:
        self._make_worker = make_worker
        self._size = size
        self._in_processes = in_processes
        self._lock = threading.RLock()
        self._jobs: SimpleQueue[tuple[_PoolJob, Work] | None] | None = None
        """None while the pool rests."""
        self._threads: list[Daemon] = []
        self._children: list[Any] = []
        self._unfinished: set[_PoolJob] = set()
        self._teardown_errors: list[BaseException] = []
        self._closed = False

    def submit(self, work: Work) -> Outcome[Any]:
        job = _PoolJob()
        with self._lock:
            if self._closed:
                raise InvalidError("The iterator was closed.")
            jobs = self._jobs or self._start()
            self._unfinished.add(job)
            jobs.put((job, work))
        return job

    def _start(self) -> "SimpleQueue[tuple[_PoolJob, Work] | None]":
        jobs: SimpleQueue[tuple[_PoolJob, Work] | None] = SimpleQueue()
        self._children, served = [], 0
        try:
            if self._in_processes:
                # Start them all before any thread, since forking is safest with none running.
                self._children.extend(self._make_worker() for _ in range(self._size))
            for child in self._children or [None] * self._size:
                thread = Daemon("recordio-map", self._serve, jobs, child)
                self._threads.append(thread)
                thread.start()
                served += 1
            self._jobs = jobs
        except BaseException:
            jobs.put(None)
            for child in self._children[served:]:
                child.kill()
            raise
        return jobs

    def _serve(self, jobs: "SimpleQueue[tuple[_PoolJob, Work] | None]", child: Any) -> None:
        worker: Outcome[Any] = Outcome()
        worker.take_from(lambda: child or self._make_worker())
        for job, work in until_none(jobs):
            job.begun = True
            job.take_from(self._do, work, worker)
            self._unfinished.discard(job)
            del job, work
        try:
            if worker.error is None:
                worker.result().close()
        except Exception as error:
            self._teardown_errors.append(from_user(error))

    def _do(self, work: Work, worker: Outcome[Any]) -> Any:
        if self._closed:
            raise InvalidError("The iterator was closed.")
        return work(worker.result())

    def rest(self) -> None:
        within_grace(self._rest)

    def _rest(self) -> None:
        with self._lock:
            jobs, threads, self._jobs, self._threads = self._jobs, self._threads, None, []
            if jobs:
                jobs.put(None)
        if threading.current_thread() in threads:
            return
        wanted = [job for job in self._unfinished.copy() if job.begun or not self._closed]
        if not all(job.wait(grace_left()) for job in wanted):
            for child in self._children if self._closed else []:
                child.kill()
            return
        for thread in threads:
            thread.wait()
        if self._teardown_errors:
            errors, self._teardown_errors = self._teardown_errors, []
            raise errors[0]

    def halt(self) -> None:
        self._closed = True

    def close(self) -> None:
        self.halt()
        self.rest()
