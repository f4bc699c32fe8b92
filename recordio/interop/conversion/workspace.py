"""The folder in which an unfinished conversion keeps its lock and its scratch files."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recordio.errors import (
    CorruptionError,
    ExistsError,
    InvalidError,
    InvalidTypeError,
    storage_errors,
)
from recordio.storage import durable
from recordio.storage.locks import Lock

# Only a change to the sources or options cures these, and after that nothing can be resumed.
BAD_INPUT = (InvalidError, InvalidTypeError, CorruptionError)


@contextmanager
def workspace(folder: str, dest: str, job: str) -> Iterator[None]:
    """Hold `folder`, emptied of any other job's files. It stays only if resuming makes sense."""
    with storage_errors(dest):
        durable.make_folder(folder)
        lock = Lock.take(os.path.join(folder, "lock"), wait=False)
    if lock is None:
        raise ExistsError(f"Another conversion is writing {dest}. Let it finish, or stop it.")
    note = Path(folder, "job")
    try:
        with storage_errors(dest):
            earlier = note.read_bytes() if note.exists() else None
            if earlier != job.encode():
                if earlier:
                    message = f"The sources or options have changed, so {dest} is started afresh."
                    warnings.warn(message, stacklevel=2)
                _empty(folder)
                durable.replace_file(str(note), job.encode(), f"{note}.new")
        try:
            yield
        except BAD_INPUT:
            _remove(folder)
            raise
        _remove(folder)
    finally:
        lock.release()


def _empty(folder: str) -> None:
    # The note goes first, so that a crash can't leave it vouching for half of the files.
    for name in ["job", *os.listdir(folder)]:
        if name != "lock":
            durable.remove(os.path.join(folder, name))


def _remove(folder: str) -> None:
    with storage_errors(folder):
        _empty(folder)
        durable.remove(folder)
