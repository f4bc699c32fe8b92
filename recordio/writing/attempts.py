"""Parts for a scheduler that may run a task twice, even at the same time.

Every attempt at a part has a workspace of its own, and returns a receipt. The commit publishes the
workspaces on the receipts that it is given, so it doesn't matter what other attempts did or do.
"""

import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from recordio.errors import InvalidError, StorageError
from recordio.storage.urls import Url, is_url
from recordio.writing.iterables import write, write_part
from recordio.writing.job_identity import Identity
from recordio.writing.local.folder import Folder, locked
from recordio.writing.options import CommitMode
from recordio.writing.places import place_of
from recordio.writing.publishing import Delivery, publish, refuse_existing
from recordio.writing.workspace import WorkName, Workspace
from recordio.writing.writer import ShardOptions

_ATTEMPT = re.compile(r"(?P<split>[^@]+)@try-(?P<job>\d+)-[0-9a-f]+-\d+")

# The lock of each job that this process leads. It tells other jobs that the attempts aren't litter.
_leading: dict[int, Workspace] = {}


class Receipt(NamedTuple):
    part: int
    kind: str
    """Of its workspace."""
    records: int


class Attempts:
    """One job. It pickles: workers call `write`, and the one process that leads calls the rest."""

    def __init__(
        self,
        path: str,
        split: str,
        mode: CommitMode,
        options: ShardOptions,
        name: str | None = None,
    ) -> None:
        self._path, self._split, self._mode, self._options = path, split, mode, options
        self._name = str(Url.parse(path)) if is_url(path) else path
        self._job = secrets.randbelow(10**17)
        self._job_name = name

    def _identity(self) -> Identity | None:
        """Nothing but a name can tell that two runs are one job, as their inputs are unknown."""
        place = place_of(self._path, self._options.get("storage_options"))
        return Identity(place, "write", self._job_name, [self._split]) if self._job_name else None

    def _published(self) -> int | None:
        """The records that an earlier run of this job published."""
        identity = self._identity()
        outcome = identity.published() if identity else None
        return outcome.records[self._split] if outcome else None

    def begin(self) -> None:
        if self._job in _leading:
            return
        is_new = self._published() is None
        with locked(self._path) as folder:
            if is_new and self._mode == "create" and self._split in folder.splits():
                raise refuse_existing(self._path, self._split)
            self._sweep(folder)
            lead = folder.workspace(self._split, "job", self._job)
            lead.claim_empty()
            _leading[self._job] = lead

    def _check_job(self) -> None:
        if not os.path.isdir(Folder(self._path).workspace(self._split, "job", self._job).path):
            raise StorageError(
                f"This worker doesn't find its job in {self._path}. Either the job is over, or "
                "the folder isn't on a file system that all the machines share."
            )

    def write(self, part: int, records: Iterable[Any]) -> Receipt:
        self._check_job()
        if self._published() is not None:
            return Receipt(part, "", sum(1 for _ in records))
        name = WorkName(f"try-{self._job}-{secrets.token_hex(8)}", part)
        count = write_part(self._path, records, self._split, self._mode, name, self._options)
        return Receipt(part, name.kind, count)

    def commit(self, receipts: Iterable[Receipt]) -> None:
        """Publish the parts in the order of their numbers."""
        receipts = sorted(receipts)
        if len({receipt.part for receipt in receipts}) < len(receipts):
            raise InvalidError(f"Two attempts at one part of {self._name} were both returned.")
        if (identity := self._identity()) and (published := self._published()) is not None:
            if published != sum(receipt.records for receipt in receipts):
                raise identity.refuse_reuse()
        elif receipts:
            self._publish(receipts)
        else:
            write(self._path, [], self._split, mode=self._mode, job=self._job_name, **self._options)

    def _publish(self, receipts: list[Receipt]) -> None:
        with locked(self._path) as folder:
            shards, spent = [], []
            for part, kind, records in receipts:
                workspace = folder.workspace(self._split, kind, part)
                found = workspace.finished_shards()
                if not found or sum(shard.trailer.records for shard in found) != records:
                    raise StorageError(
                        f"{workspace.path} lacks records that a worker wrote there, so nothing "
                        "was published."
                    )
                shards += found
                spent.append(workspace)
            publish(
                folder, [Delivery(self._split, self._mode, shards, {})], spent, self._identity()
            )

    def end(self) -> None:
        """Remove the attempts that weren't published."""
        if lead := _leading.pop(self._job, None):
            lead.release()
            with suppress(OSError), locked(self._path) as folder:
                self._sweep(folder)

    def _sweep(self, folder: Folder) -> None:
        """Remove what ended or killed jobs have left of this split."""
        live = set()
        for job, lead in folder.workspaces(self._split, "job").items():
            if lead.claim():
                lead.remove()
            else:
                live.add(job)
        for match in filter(None, map(_ATTEMPT.fullmatch, os.listdir(folder.work))):
            attempt = Workspace(os.path.join(folder.work, match[0]))
            if match["split"] == self._split and int(match["job"]) not in live and attempt.claim():
                attempt.remove()
