"""A dataset's folder while its lock is held: the only time that its index or its work may change.

A commit first saves its intent: which shards move in from which workspaces, and which files then
go. Whoever next takes the lock completes that commit if the index was replaced, or else undoes it.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from recordio.errors import CorruptionError, ExistsError, InvalidError, storage_errors
from recordio.format import documents
from recordio.format.index import INDEX_NAME, SplitEntry, pack_index
from recordio.format.names import SHARD_NAME, is_plain_name
from recordio.reading.catalog import read_index
from recordio.storage import durable
from recordio.storage.files import LocalFile
from recordio.storage.locks import Lock
from recordio.writing.workspace import Workspace

WORK_FOLDER = ".work"


@contextmanager
def locked(path: str) -> Iterator["Folder"]:
    """Waits for other writers' commits, and tidies up after any that was killed."""
    folder = Folder(path)
    lock_path = os.path.join(folder.work, "lock")
    with storage_errors(path):
        if os.path.exists(path) and not os.path.isdir(path):
            raise ExistsError(f"{path} is a file, and a dataset is a folder.")
        if os.path.islink(folder.work):
            raise InvalidError(f"{folder.work} is a link, and must be a folder of its own.")
        lock = None
        while not lock:
            with suppress(FileExistsError, FileNotFoundError):  # the last holder is removing it
                durable.make_folder(folder.work)
            if not os.path.isdir(path) or os.path.isfile(folder.work):
                raise ExistsError(f"{folder.work} can't be made: something else is in its way.")
            lock = Lock.take(lock_path, wait=True)
        try:
            folder.settle()
            yield folder
        finally:
            with suppress(OSError):
                os.unlink(lock_path)
            lock.release()
            with suppress(OSError):
                os.rmdir(folder.work)


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.work = os.path.join(path, WORK_FOLDER)
        self._index_path = os.path.join(path, INDEX_NAME)
        self._intent_path = os.path.join(self.work, "commit.json")
        self._scratch_path = os.path.join(self.work, "scratch")

    def splits(self) -> dict[str, SplitEntry]:
        entries = read_index(self.path)
        if entries is None and any(map(SHARD_NAME.fullmatch, os.listdir(self.path))):
            raise ExistsError(
                f"{self.path} has shards but no index. Rebuild that first, with `recordio reindex`."
            )
        return {entry.name: entry for entry in entries or ()}

    def workspace(self, split: str, kind: str, number: int) -> Workspace:
        return Workspace(os.path.join(self.work, f"{split}@{kind}-{number}"))

    def workspaces(self, split: str, kind: str) -> dict[int, Workspace]:
        """Those that exist. `kind` is "write", numbered by generation, or "part"."""
        prefix = f"{split}@{kind}-"
        numbers = [n.removeprefix(prefix) for n in os.listdir(self.work) if n.startswith(prefix)]
        return {
            number: workspace
            for number in sorted(int(number) for number in numbers if number.isdecimal())
            if not os.path.islink((workspace := self.workspace(split, kind, number)).path)
        }

    def write_index(self, splits: list[SplitEntry]) -> None:
        durable.replace_file(self._index_path, pack_index(splits), self._scratch_path)

    def commit(
        self,
        splits: list[SplitEntry],
        moves: list[tuple[str, str]],
        obsolete: list[str],
        spent: list[Workspace],
    ) -> None:
        """Publish `splits`. A move is a shard's path in a workspace, and its new name."""
        intent = {
            "index": hashlib.sha256(pack_index(splits)).hexdigest(),
            "moves": [[*source.split(os.sep)[-2:], name] for source, name in moves],
            "obsolete": obsolete,
            "spent": [os.path.basename(workspace.path) for workspace in spent],
        }
        try:
            durable.replace_file(
                self._intent_path, documents.dump(intent).encode(), self._scratch_path
            )
            for source, name in moves:
                durable.rename(source, os.path.join(self.path, name))
            durable.sync_folder(self.path)
            self.write_index(splits)
        finally:
            # If this fails, the outcome stands all the same, and the next holder tidies up.
            with suppress(OSError):
                self.settle()

    def settle(self) -> None:
        if os.path.exists(self._intent_path):
            intent = self._read_intent()
            index = LocalFile(self._index_path) if os.path.exists(self._index_path) else None
            text = index.read(0, index.size).replace(b"\r", b"") if index else b""
            named = {s.get("file") for split in read_index(self.path) or () for s in split.shards}
            if hashlib.sha256(text).hexdigest() == intent["index"]:
                self._complete(intent, named)
            else:
                self._undo(intent, named)
            durable.sync_folder(self.path)
            durable.sync_folder(self.work)
            durable.remove(self._intent_path)
            durable.sync_folder(self.work)
        durable.remove(self._scratch_path)

    def _complete(self, intent: dict[str, Any], named: set[Any]) -> None:
        durable.sync_folder(self.path)  # the old shards may go only once the new index is safe
        for name in intent["obsolete"]:
            path = os.path.join(self.path, name)
            if name not in named and SHARD_NAME.fullmatch(name) and not os.path.isdir(path):
                durable.remove(path)
        for name in intent["spent"]:
            durable.remove(os.path.join(self.work, name))

    def _undo(self, intent: dict[str, Any], named: set[Any]) -> None:
        for workspace, source, name in intent["moves"]:
            path, home = os.path.join(self.path, name), os.path.join(self.work, workspace)
            moved = name not in named and SHARD_NAME.fullmatch(name) and os.path.exists(path)
            if moved and os.path.isdir(home) and not os.path.islink(home):
                durable.rename(path, os.path.join(home, source))
        for name in intent["spent"]:
            if os.path.isdir(home := os.path.join(self.work, name)):
                durable.sync_folder(home)

    def _read_intent(self) -> dict[str, Any]:
        file = LocalFile(self._intent_path)
        try:
            intent = documents.load(file.read(0, file.size))
            documents.member(intent, "index", str)
            names = [name for a, b, c in intent["moves"] for name in (a, b, c)]
            if all(map(is_plain_name, names + intent["obsolete"] + intent["spent"])):
                return intent
        except (KeyError, TypeError, ValueError):
            pass
        raise CorruptionError(f"{file.path} is damaged. Remove it, and run `recordio verify`.")
