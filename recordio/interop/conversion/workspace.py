"""The folder in which an unfinished conversion keeps what it needs to resume."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recordio.errors import ExistsError, InvalidError, storage_errors
from recordio.storage import durable
from recordio.storage.locks import Lock


@contextmanager
def workspace(
    folder: str, dest: str, fingerprint: Callable[[], str], discard: Callable[[], None]
) -> Iterator[Callable[[], None]]:
    """Hold `folder`, and remove it on success. Work left by any other job is discarded.

    Gives a check to call just before committing, which fails if the sources have changed.
    """
    job, note = fingerprint(), Path(folder, "job")
    with storage_errors(dest):
        durable.make_folder(folder)
        lock = Lock.take(os.path.join(folder, "lock"), wait=False)
    if lock is None:
        raise ExistsError(f"Another conversion is writing {dest}.")

    def check_unchanged() -> None:
        if fingerprint() != job:
            raise InvalidError("A source changed while it was being converted. Run this again.")

    try:
        with storage_errors(dest):
            earlier = note.read_bytes() if note.exists() else None
            if earlier != job.encode():
                if earlier:
                    message = f"The sources or options changed, so {dest} is started afresh."
                    warnings.warn(message, stacklevel=2)
                # The note goes first and returns last, so a crash here can't pair it with old work.
                durable.remove(str(note))
                discard()
                for name in set(os.listdir(folder)) - {"lock"}:
                    durable.remove(os.path.join(folder, name))
                durable.replace_file(str(note), job.encode(), f"{note}.new")
        yield check_unchanged
        with storage_errors(dest):
            durable.remove(str(note))
            durable.remove(folder)
    finally:
        lock.release()
