"""A dataset in a store, and its commit: one conditional write of the index."""

from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from recordio.errors import ExistsError, StorageError
from recordio.ondisk.index import (
    INDEX_NAME,
    MAX_INDEX_SIZE,
    SplitEntry,
    named_shards,
    pack_index,
    parse_index,
)
from recordio.ondisk.names import SHARD_NAME, WORK_FOLDER
from recordio.reading.rio_catalog import read_index
from recordio.runtime.background import concurrently
from recordio.storage.store_site import StoreSite
from recordio.writing.job_identity import Identity
from recordio.writing.publishing import Delivery, deliver
from recordio.writing.store.work import PLAN, RemoteReceipt, RemoteWork

# Each failed try means that another writer's commit succeeded.
_MOST_TRIES = 1000
PLACES_PER_PART = 100_000
"""A part doesn't know how many shards come before it, so each has a stretch of places to itself."""


class Listing(NamedTuple):
    """Of one split's unpublished writes."""

    works: list[RemoteWork]
    receipts: list[RemoteReceipt]


class RemoteFolder:
    def __init__(self, site: StoreSite) -> None:
        self.site, self.store, self.url, self.path = site, site.store, site.url, site.path

    def splits(self) -> dict[str, SplitEntry]:
        return {entry.name: entry for entry in read_index(self.site) or ()}

    def work(self, split: str, kind: str, number: int) -> RemoteWork:
        return RemoteWork(self.site, split, kind, number)

    def listing(self, split: str) -> Listing:
        """The works are not loaded."""
        names = self.store.names(self.url.child(WORK_FOLDER))
        names = [name for name in names if name.startswith(f"{split}@")]
        plans = filter(None, map(PLAN.fullmatch, names))
        works = [self.work(split, plan["kind"], int(plan["number"])) for plan in plans]
        works.sort(key=lambda work: work.number)
        return Listing(works, list(filter(None, map(RemoteReceipt.parse, names))))

    def load(self, works: list[RemoteWork], receipts: list[RemoteReceipt]) -> list[RemoteWork]:
        """Those that are still live, with their shards."""
        by_work: dict[str, list[RemoteReceipt]] = {}
        for receipt in receipts:
            by_work.setdefault(receipt.work, []).append(receipt)

        def load(work: RemoteWork) -> bool:
            if found := work.load():
                work.load_shards(by_work.get(work.name, []))
            return found

        return [work for work, live in zip(works, concurrently(load, works), strict=True) if live]

    def commit(
        self,
        deliveries: list[Delivery],
        works: list[RemoteWork],
        unique: bool,
        job: Identity | None = None,
    ) -> None:
        """All the deliveries appear at once, or nothing changes. Their shards are the works'.

        `unique` says that no other write gives shards these names. Finding them in the index then
        shows that this commit was made already: before a kill, or with its reply lost.
        """
        litter = {r for delivery in deliveries for r in self.litter(delivery.split, works)}
        work, index = self.url.child(WORK_FOLDER), self.url.child(INDEX_NAME)
        names = [shard.path for delivery in deliveries for shard in delivery.shards]
        for _ in range(_MOST_TRIES):
            text, version = self.store.read_all(index, MAX_INDEX_SIZE)
            entries = None if text is None else parse_index(str(index), text)
            splits = {entry.name: entry for entry in entries or ()}
            if unique and set(names) <= named_shards(splits.values()):
                break
            if entries is None:
                self._refuse_lost_index()
            after, added, replaced = deliver(self.path, splits, deliveries)
            for entry, name in zip(chain(*added.values()), names, strict=True):
                entry["file"] = name
            # Noted first, so that a kill after the commit doesn't leave them for ever.
            obsolete = set(filter(None, map(RemoteReceipt.for_removal, replaced)))
            concurrently(lambda r: self.store.write(work.child(r.name), b""), obsolete - litter)
            litter |= obsolete
            concurrently(RemoteWork.check_live, works)
            text = pack_index(after)
            if job:
                job.before_commit(splits, added)
            if self.store.replace(index, text, version):
                break
        else:
            raise StorageError(
                f"The index of {self.path} keeps changing, so nothing was published."
            )
        if job:
            job.after_commit()
        # The commit stands whatever happens here, and the next one sweeps what is left.
        with suppress(OSError):
            concurrently(RemoteWork.end, works)
            self.sweep(litter)

    def _refuse_lost_index(self) -> None:
        """Shards that no receipt explains were published once, and a new index would hide them."""
        shards = set(filter(SHARD_NAME.fullmatch, self.store.names(self.url)))
        if shards - self._receipted() and not self.splits():
            raise ExistsError(f"{self.path} has shards but no index. Restore that, or remove them.")

    def _receipted(self, leave_out: frozenset[RemoteReceipt] = frozenset()) -> set[str]:
        receipts = map(RemoteReceipt.parse, self.store.names(self.url.child(WORK_FOLDER)))
        return {receipt.shard for receipt in receipts if receipt and receipt not in leave_out}

    def litter(self, split: str, spent: list[RemoteWork]) -> list[RemoteReceipt]:
        """The receipts of writes that have ended, or will with this commit."""
        works, receipts = self.listing(split)
        names = {work.name for work in spent}
        others = [work for work in works if work.name not in names]
        concurrently(RemoteWork.load, others)
        live = {work.token for work in others}
        return [receipt for receipt in receipts if receipt.token not in live]

    def sweep(self, receipts: Collection[RemoteReceipt]) -> None:
        """Remove receipts that can never be committed, and the shards that nothing else names."""
        doomed = {receipt.shard for receipt in receipts}
        # In this order: a shard goes from having a receipt to being in the index, never back.
        doomed -= self._receipted(frozenset(receipts))
        doomed -= named_shards(self.splits().values())
        concurrently(self.store.remove, map(self.url.child, doomed))
        work = self.url.child(WORK_FOLDER)
        concurrently(self.store.remove, [work.child(receipt.name) for receipt in receipts])

    def check_arrived(self, works: list[RemoteWork]) -> None:
        def check(receipt: RemoteReceipt) -> None:
            if self.store.size(url := self.url.child(receipt.shard)) != receipt.size:
                raise StorageError(f"{url} was uploaded and is gone, so nothing was published.")

        concurrently(check, [receipt for work in works for receipt in work.receipts])


def next_place(old: SplitEntry | None, mode: str) -> int:
    """Places only keep a listing in order. The index has the last word."""
    if not (old and mode == "append"):
        return 0
    names = filter(None, (SHARD_NAME.fullmatch(str(entry.get("file"))) for entry in old.shards))
    return max([len(old.shards), *(int(name["place"][-18:]) + 1 for name in names)])
