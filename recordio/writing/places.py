"""A dataset as jobs see it. A folder and a store offer the same calls."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from typing import Any, NamedTuple, Protocol

from recordio.errors import ExistsError, storage_errors
from recordio.ondisk.index import MAX_INDEX_SIZE, ShardEntry, SplitEntry, check_entry
from recordio.ondisk.names import WORK_FOLDER
from recordio.storage import durable
from recordio.storage.files import File, LocalFile, close_descriptors
from recordio.storage.paths import Path, absolute, plain_path
from recordio.storage.urls import is_url
from recordio.writing.comparing import Payloads
from recordio.writing.job_identity import Home, Identity
from recordio.writing.local.folder import Folder, locked, sole_run
from recordio.writing.publishing import Delivery, publish
from recordio.writing.workspace import FinishedShard, Plan, WorkName, Workspace


class Work(Protocol):
    """What one writer has left unpublished."""

    plan: Plan

    @property
    def path(self) -> str: ...

    def payloads(self) -> Payloads: ...

    def finished_shards(self) -> list[FinishedShard]: ...


class Parts(NamedTuple):
    """To publish in one split, in order."""

    split: str
    mode: str
    names: Sequence[WorkName]


class Place(Home, Protocol):
    def sole_run(self, split: str, kind: str) -> AbstractContextManager[object]:
        """Refuses a second run of this kind at the same time, where that can be told."""

    def work_names(self, split: str) -> list[WorkName]: ...

    def finished_parts(self, split: str, names: Iterable[WorkName]) -> Mapping[WorkName, Work]: ...

    def discard(self, split: str, names: Collection[WorkName]) -> None: ...

    def publish_parts(self, chosen: Sequence[Parts], job: Identity | None) -> dict[str, int]:
        """With one change of the index. Gives the records that each split has gained."""


def place_of(path: Path, storage_options: Mapping[str, Any] | None = None) -> Place:
    if is_url(path := plain_path(path)):
        from recordio.writing.store.place import RemotePlace

        return RemotePlace(path, storage_options)
    return LocalPlace(absolute(path))


def refuse_lost_parts(path: str, split: str) -> ExistsError:
    return ExistsError(
        f"Another writer has taken or removed parts of {split!r} in {path}, so nothing was "
        "published. Run this job again."
    )


class LocalPlace:
    def __init__(self, path: str) -> None:
        self.path = path
        self._work = os.path.join(path, WORK_FOLDER)

    def splits(self) -> dict[str, SplitEntry]:
        with locked(self.path) as folder:
            return folder.splits()

    def open_shard(self, entry: ShardEntry) -> File:
        return LocalFile(os.path.join(self.path, check_entry(self.path, entry)["file"]))

    def _note_paths(self, name: str) -> tuple[str, str]:
        """Where a note is kept, and where it waits while the work folder is removed."""
        return os.path.join(self._work, name), os.path.join(self.path, f".{name}")

    def note_names(self) -> list[str]:
        with locked(self.path):
            return [name for name in os.listdir(self._work) if name.endswith(".json")]

    def read_note(self, name: str) -> bytes | None:
        for path in filter(os.path.isfile, self._note_paths(name)):
            with suppress(FileNotFoundError):
                return LocalFile(path).read(0, MAX_INDEX_SIZE)
        return None

    def save_note(self, name: str, text: bytes) -> None:
        """The folder's lock must be held. The commit syncs the note's name with its intent."""
        scratch = os.path.join(self._work, "scratch")
        with closing(durable.Appender(scratch)) as file:
            file.append(text)
            file.sync()
        durable.rename(scratch, self._note_paths(name)[0])

    def remove_note(self, name: str, last: bool) -> None:
        kept, leaving = self._note_paths(name)
        close_descriptors()  # NFS won't remove a folder while a file in it is open
        with storage_errors(self.path):
            with suppress(FileNotFoundError):
                if last:
                    durable.rename(kept, leaving)
                else:
                    durable.remove_for_good(kept)
            with suppress(OSError):
                os.rmdir(self._work)
            if last:
                durable.remove_for_good(leaving)

    def tidy(self, split: str, published: Collection[str]) -> None:
        """Taking the lock to read the index has done that."""

    def sole_run(self, split: str, kind: str) -> AbstractContextManager[object]:
        return sole_run(self.path, split, kind)

    def work_names(self, split: str) -> list[WorkName]:
        with locked(self.path) as folder:
            return folder.work_names(split)

    def finished_parts(self, split: str, names: Iterable[WorkName]) -> dict[WorkName, Workspace]:
        with locked(self.path) as folder:
            return _finished(folder, split, names)

    def discard(self, split: str, names: Collection[WorkName]) -> None:
        if not names:
            return
        with locked(self.path) as folder:
            for name in names:
                if (workspace := folder.workspace(split, *name)).claim():
                    workspace.remove()

    def publish_parts(self, chosen: Sequence[Parts], job: Identity | None) -> dict[str, int]:
        with locked(self.path) as folder:
            deliveries, spent = [], []
            for split, mode, names in chosen:
                workspaces = list(_finished(folder, split, names).values())
                if len(workspaces) < len(names):
                    raise refuse_lost_parts(self.path, split)
                shards = [shard for each in workspaces for shard in each.finished_shards()]
                deliveries.append(Delivery(split, mode, shards, {}))
                spent += workspaces
                deliveries[-1].warn_of_other_classes(self.path)
            publish(folder, deliveries, spent, job)
        return {delivery.split: delivery.records for delivery in deliveries}


def _finished(folder: Folder, split: str, names: Iterable[WorkName]) -> dict[WorkName, Workspace]:
    finished = {}
    for name in names:
        workspace = folder.workspace(split, *name)
        # No writer can claim it again while we hold the folder's lock.
        idle = workspace.claim()
        workspace.release()
        if idle and workspace.load() and workspace.is_complete():
            finished[name] = workspace
    return finished
