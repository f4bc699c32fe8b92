"""Locks that the kernel releases when their owner dies, so that none is ever left behind."""

import fcntl
import os
import weakref
from collections.abc import Callable
from contextlib import suppress

_held: "weakref.WeakSet[Lock]" = weakref.WeakSet()


class Lock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._owner = os.getpid()
        _held.add(self)

    @staticmethod
    def take(path: str, wait: bool) -> "Lock | None":
        """None if another holds it and `wait` is off, or if its holder removed the file."""
        try:
            lock = Lock(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666))
            fcntl.flock(lock._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if os.path.samestat(os.fstat(lock._descriptor), os.stat(path)):
                return lock
        except (BlockingIOError, FileNotFoundError):
            pass
        return None

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            if os.getpid() == self._owner:
                # Closing isn't enough while a child, just forked, still has its copy.
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)


def _drop_inherited() -> None:
    """A forked child's copy of the descriptor would keep a dead parent's lock alive."""
    for lock in list(_held):
        lock.release()


os.register_at_fork(after_in_child=_drop_inherited)
