"""A folder that holds one writer's unpublished shards. Its lock shows whether the writer lives.

plan.json    what is being written, and how
3.done       shard 3, complete and synced
4.open       shard 4, which may end anywhere
4.200.cut    shard 4 was ended by hand after 200 records
sample       records that await the compression dictionary
label        names a finished part's input, so that a rerun can tell whether to keep it
"""

import os
from typing import Any, NamedTuple

from recordio.errors import CorruptionError
from recordio.format import documents
from recordio.format.documents import member
from recordio.format.shard import Trailer, read_trailer
from recordio.storage import durable
from recordio.storage.files import LocalFile
from recordio.storage.locks import Lock


class Plan(NamedTuple):
    split: str
    part: int | None
    mode: str
    """How the commit will treat an existing split: create, append or overwrite."""
    generation: int
    base: int
    codec: str | None
    """Of the split being appended to."""
    options: dict[str, Any]
    published: int = 0
    """Records of the same job that an earlier commit has already published."""


class FinishedShard(NamedTuple):
    path: str
    size: int
    trailer: Trailer

    @staticmethod
    def read(path: str) -> "FinishedShard":
        file = LocalFile(path)
        return FinishedShard(path, file.size, read_trailer(path, file.size, file.read))


class Workspace:
    plan: Plan

    def __init__(self, path: str) -> None:
        self.path = path
        self.sample_path = os.path.join(path, "sample")
        self.label_path = os.path.join(path, "label")
        self._plan_path = os.path.join(path, "plan.json")
        self._lock: Lock | None = None

    def claim(self) -> bool:
        """False if a live writer owns it."""
        self._lock = Lock.take(os.path.join(self.path, "lock"), wait=False)
        return self._lock is not None

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def begin(self, plan: Plan) -> None:
        self.plan = plan
        text = documents.dump({"version": documents.VERSION, **plan._asdict()})
        durable.replace_file(self._plan_path, text.encode(), self._plan_path + ".new")

    def load(self) -> bool:
        """False if its writer died before it had written anything."""
        try:
            file = LocalFile(self._plan_path)
            document = documents.load(file.read(0, file.size))
            documents.check_version(self._plan_path, member(document, "version", int))
            self.plan = Plan(*(document[name] for name in Plan._fields))
        except FileNotFoundError:
            return False
        except (KeyError, ValueError) as error:
            raise CorruptionError(
                f"{self._plan_path} can't be read ({error}). Remove {self.path} to start again."
            ) from None
        return True

    def remove(self) -> None:
        # The plan goes first: with only some of its shards, it would resume from the wrong place.
        if os.path.lexists(self._plan_path):
            durable.remove(self._plan_path)
            durable.sync_folder(self.path)
        self.release()
        durable.remove(self.path)

    def open_path(self, sequence: int) -> str:
        return os.path.join(self.path, f"{sequence}.open")

    def done_path(self, sequence: int) -> str:
        return os.path.join(self.path, f"{sequence}.done")

    def cut_path(self, sequence: int, records: int) -> str:
        return os.path.join(self.path, f"{sequence}.{records}.cut")

    def finish_shard(self, sequence: int) -> None:
        durable.rename(self.open_path(sequence), self.done_path(sequence))

    def reopen_shard(self, sequence: int) -> None:
        durable.rename(self.done_path(sequence), self.open_path(sequence))
        durable.sync_folder(self.path)

    def drop_shards(self, first: int) -> None:
        """Remove what a power cut left beyond a gap."""
        for name in os.listdir(self.path):
            sequence = name.partition(".")[0]
            if sequence.isdecimal() and int(sequence) >= first:
                durable.remove(os.path.join(self.path, name))
        durable.sync_folder(self.path)

    def finished_shards(self) -> list[FinishedShard]:
        shards: list[FinishedShard] = []
        while os.path.exists(path := self.done_path(len(shards))):
            shards.append(FinishedShard.read(path))
        return shards

    def is_complete(self) -> bool:
        shards = self.finished_shards()
        return bool(shards) and shards[-1].trailer.ends_part
