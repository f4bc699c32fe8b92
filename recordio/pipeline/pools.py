"""Threads that each own one worker, which may live in a child process.

The standard pools have no tear-down hook, and make the interpreter wait for them at exit.
"""

import threading
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

from recordio.errors import InvalidError
from recordio.pipeline.skipping import from_user
from recordio.pipeline.steps import GRACE
from recordio.pipeline.tasks import Call, Task, Worker

_Job = tuple["Future[list[Any]]", list[Call]]


class Pool:
    def __init__(self, task: Task, size: int, in_processes: bool) -> None:
        self._task = task
        self._size = size
        self._in_processes = in_processes
        self._lock = threading.RLock()
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._children: list[Any] = []
        self._unfinished: set[Future[list[Any]]] = set()
        self._teardown_errors: list[BaseException] = []
        self._closed = False

    def submit(self, calls: list[Call]) -> "Future[list[Any]]":
        future: Future[list[Any]] = Future()
        with self._lock:
            if self._closed:
                raise InvalidError("The iterator was closed.")
            if not self._threads:
                self._start()
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
            self._jobs.put((future, calls))
        return future

    def _start(self) -> None:
        self._jobs, self._children = SimpleQueue(), []
        if self._in_processes:
            from recordio.pipeline.processes import ChildWorker

            # All before any thread, since forking is safest with none running.
            self._children.extend(ChildWorker(self._task) for _ in range(self._size))
        for child in self._children or [None] * self._size:
            thread = threading.Thread(
                target=self._serve, args=(self._jobs, child), name="recordio-map", daemon=True
            )
            thread.start()
            self._threads.append(thread)

    def _serve(self, jobs: "SimpleQueue[_Job | None]", child: Any) -> None:
        worker, broken = None, None
        try:
            worker = child or Worker(self._task)
        except BaseException as error:
            broken = error
        while job := jobs.get():
            future, calls = job
            if not future.set_running_or_notify_cancel():
                continue
            try:
                if worker is None:
                    future.set_exception(broken)
                else:
                    future.set_result(worker(calls))
            except BaseException as error:
                future.set_exception(error)
            del job, future, calls
        try:
            if worker:
                worker.close()
        except Exception as error:
            self._teardown_errors.append(from_user(error))

    def rest(self) -> None:
        with self._lock:
            threads, self._threads = self._threads, []
            for _ in threads:
                self._jobs.put(None)
        if threading.current_thread() in threads:
            return
        if wait([f for f in self._unfinished.copy() if not f.cancelled()], GRACE).not_done:
            for child in self._children if self._closed else []:
                child.kill()
            return
        for thread in threads:
            thread.join()
        if self._teardown_errors:
            errors, self._teardown_errors = self._teardown_errors, []
            raise errors[0]

    def close(self) -> None:
        self._closed = True
        for future in self._unfinished.copy():
            future.cancel()
        self.rest()
