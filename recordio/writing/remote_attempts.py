"""`Attempts`, for a dataset in a store."""

from contextlib import suppress

from recordio.errors import StorageError
from recordio.runtime.background import concurrently
from recordio.writing.attempts import Attempts, Receipt
from recordio.writing.publishing import Delivery
from recordio.writing.store.folder import RemoteFolder
from recordio.writing.store.work import RemoteWork


class RemoteAttempts(Attempts):
    _in_doubt = False
    """Whether a commit failed in such a way that it may still take effect."""

    @property
    def _folder(self) -> RemoteFolder:
        return RemoteFolder(self._path, self._options.get("storage_options"))

    def begin(self) -> None:
        if self._published() is None:
            self._folder.existing(self._split, self._mode)

    def _check_job(self) -> None:
        """Every worker sees the same store."""

    def _publish(self, receipts: list[Receipt]) -> None:
        folder = self._folder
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
        delivery = Delivery(self._split, self._mode, [s for w in works for s in w.shards], {})
        folder.commit([delivery], works, unique=True, job=self._identity())
        self._in_doubt = False

    def end(self) -> None:
        folder, ours = self._folder, f"{self._split}@try-{self._job}-"
        with suppress(OSError):
            works, receipts = folder.listing(self._split)
            concurrently(RemoteWork.end, [work for work in works if work.name.startswith(ours)])
            if not self._in_doubt:
                folder.sweep([receipt for receipt in receipts if receipt.work.startswith(ours)])
