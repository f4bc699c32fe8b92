"""Locks that the kernel releases when their owner dies, so that none is ever left behind."""

import fcntl
import os
import weakref

_held: "weakref.WeakSet[Lock]" = weakref.WeakSet()


class Lock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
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
            os.close(descriptor)

    __del__ = release


def _drop_inherited() -> None:
    """A forked child's copy of the descriptor would keep a dead parent's lock alive."""
    for lock in list(_held):
        lock.release()


os.register_at_fork(after_in_child=_drop_inherited)
