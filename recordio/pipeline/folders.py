"""Datasets that a pipeline writes for its own later use: caches and saved views."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from recordio.errors import ExistsError, NotFoundError, storage_errors
from recordio.pipeline.steps import Run, Step, digest
from recordio.reading.paths import absolute
from recordio.reading.source import RecordSource


class Folder:
    """Holds a dataset of a pipeline's own making. `mark` is the metadata key that says so."""

    def __init__(self, path: str | os.PathLike[str], mark: str) -> None:
        self.path = os.path.realpath(absolute(path))
        self._mark = mark
        parent, name = os.path.split(self.path)
        if not os.path.isdir(parent):
            raise NotFoundError(f"Can't keep {os.fspath(path)}: there is no folder {parent}.")
        self._staging = os.path.join(parent, f".{name}.building")

    def load(self) -> tuple[RecordSource, Any] | None:
        """The dataset and what was noted of its origin, or None if it is yet to be written."""
        with storage_errors(self.path):
            if not os.path.exists(self.path) or (
                os.path.isdir(self.path) and not os.listdir(self.path)
            ):
                return None
        if os.path.exists(os.path.join(self.path, "index.json")):
            from recordio.reading.catalog import open_source

            source = open_source(self.path)
            if self._mark in source.metadata:
                return source, source.metadata[self._mark]
        raise ExistsError(
            f"{self.path} holds something other than a {self._mark}. Use another path."
        )

    def load_or_write(
        self, records: Callable[[], Iterable[Any]], origin: Callable[[], str]
    ) -> tuple[RecordSource, Any]:
        """Of several processes that ask at once, one writes and the others wait."""
        from recordio.writing.writer import Writer

        while not (found := self.load()):
            with self._turn():
                if self.load():
                    continue
                draft = os.path.join(self._staging, "draft")
                shutil.rmtree(draft, ignore_errors=True)
                metadata = {self._mark: origin()}
                with Writer(draft, split="train", codec="msgpack", metadata=metadata) as writer:
                    writer.write_many(records())
                with storage_errors(self.path):
                    os.rename(draft, self.path)
        return found

    def delete(self) -> None:
        with self._turn(), storage_errors(self.path):
            if self.load():
                # Moved away whole, so that no reader finds half a dataset.
                shutil.rmtree(os.path.join(self._staging, "old"), ignore_errors=True)
                os.rename(self.path, os.path.join(self._staging, "old"))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold the staging folder. The lock ends with the process, however that ends."""
        with storage_errors(self._staging):
            while (descriptor := self._lock()) is None:
                pass
        try:
            yield
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
            # A child forked meanwhile shares the lock, so closing alone would not free it.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _lock(self) -> int | None:
        """None if the folder was removed by whoever held it before."""
        with suppress(FileExistsError):
            os.mkdir(self._staging)
        with ExitStack() as undo, suppress(FileNotFoundError):
            descriptor = os.open(self._staging, os.O_RDONLY)
            undo.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(descriptor), os.stat(self._staging)):
                undo.pop_all()
                return descriptor
        return None


def origin_of(step: Step) -> str:
    """The fingerprint, and the functions by name: all that can be known without reading."""
    functions = [inner.settings for inner in step.walk() if inner.name == "map"]
    return digest(step.fingerprint, getattr(step, "length", None), functions, step.rank)


def records_of(step: Step) -> Iterator[Any]:
    with closing(Run()) as run:
        for record, _ in step.stream(run, None):
            yield record
