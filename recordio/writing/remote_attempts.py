"""`Attempts`, for a dataset in a store."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from recordio.errors import InvalidError, StorageError
from recordio.storage.tasks import concurrently
from recordio.writing.attempts import Attempts, Receipt
from recordio.writing.jobs import Job
from recordio.writing.options import WriteOptions
from recordio.writing.remote_folder import RemoteFolder
from recordio.writing.remote_jobs import RemotePartJob
from recordio.writing.remote_parts import commit_works
from recordio.writing.remote_work import RemoteWork
from recordio.writing.writer import Writer, write


class _AttemptWriter(Writer):
    def __init__(self, kind: str, *arguments: Any, **options: Any) -> None:
        self._kind = kind
        super().__init__(*arguments, **options)

    def _start(self, split: str, mode: str, options: WriteOptions, part: int | None) -> Job:
        assert self._remote
        return RemotePartJob(self._remote, split, mode, options, part or 0, self._kind)


class RemoteAttempts(Attempts):
    _in_doubt = False
    """Whether a commit failed in such a way that it may still take effect."""

    @property
    def _folder(self) -> RemoteFolder:
        return RemoteFolder(self._path, self._options.get("storage_options"))

    def begin(self) -> None:
        self._folder.existing(self._split, self._mode)

    def write(self, part: int, records: Iterable[Any]) -> Receipt:
        kind = f"try-{self._job}-{secrets.token_hex(8)}"
        with _AttemptWriter(
            kind, self._path, self._split, mode=self._mode, part=part, **self._options
        ) as writer:
            writer.write_many(records)
        return Receipt(part, kind, writer._stored)

    def commit(self, receipts: Iterable[Receipt]) -> None:
        receipts, folder = sorted(receipts), self._folder
        if len({receipt.part for receipt in receipts}) < len(receipts):
            raise InvalidError(f"Two attempts at one part of {folder.path} were both returned.")
        if not receipts:
            write(self._path, [], self._split, mode=self._mode, **self._options)
            return
        works = [folder.work(self._split, kind, part) for part, kind, _ in receipts]
        folder.load(works, folder.listing(self._split).receipts)
        for work, receipt in zip(works, receipts, strict=True):
            records = sum(shard.trailer.records for shard in work.shards)
            if not work.is_complete() or records != receipt.records:
                raise StorageError(
                    f"Part {receipt.part} in {folder.path} lacks records that a worker wrote "
                    "there, so nothing was published."
                )
        self._in_doubt = True
        commit_works(folder, self._split, self._mode, works)
        self._in_doubt = False

    def end(self) -> None:
        folder, ours = self._folder, f"{self._split}@try-{self._job}-"
        with suppress(OSError):
            works, receipts = folder.listing(self._split)
            concurrently(RemoteWork.end, [work for work in works if work.name.startswith(ours)])
            if not self._in_doubt:
                folder.sweep([receipt for receipt in receipts if receipt.work.startswith(ours)])
