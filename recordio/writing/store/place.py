"""Publishing, in a store, what was written as parts or is copied from other datasets."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from recordio.ondisk.index import MAX_INDEX_SIZE, ShardEntry, check_entry
from recordio.ondisk.names import WORK_FOLDER
from recordio.runtime.background import concurrently
from recordio.storage.files import File
from recordio.storage.remote_file import RemoteFile
from recordio.writing.job_identity import Identity
from recordio.writing.places import Parts, refuse_lost_parts
from recordio.writing.publishing import Delivery
from recordio.writing.store.folder import PLACES_PER_PART, RemoteFolder, next_place
from recordio.writing.store.spool import Spool
from recordio.writing.store.work import RemoteWork
from recordio.writing.workspace import Plan, WorkName


class RemotePlace(RemoteFolder):
    """The `Place` of a dataset in a store."""

    def open_shard(self, entry: ShardEntry) -> File:
        name = check_entry(self.path, entry)["file"]
        return RemoteFile(self.store, self.url.child(name), entry["size"])

    def note_names(self) -> list[str]:
        names = self.store.names(self.url.child(WORK_FOLDER))
        return [name for name in names if name.endswith(".json")]

    def read_note(self, name: str) -> bytes | None:
        return self.store.read_all(self.url.child(WORK_FOLDER).child(name), MAX_INDEX_SIZE)[0]

    def save_note(self, name: str, text: bytes) -> None:
        self.store.write(self.url.child(WORK_FOLDER).child(name), text)

    def remove_note(self, name: str, last: bool) -> None:
        self.store.remove(self.url.child(WORK_FOLDER).child(name))

    def tidy(self, split: str, published: Collection[str]) -> None:
        works, receipts = self.listing(split)
        spent = {(r.work, r.token) for r in receipts if r.shard in published}
        names = {name for name, _ in spent}
        works = [work for work in works if work.name in names]
        concurrently(RemoteWork.load, works)
        concurrently(RemoteWork.end, [work for work in works if (work.name, work.token) in spent])
        if litter := self._litter(split, []):
            self.sweep(litter)

    def sole_run(self, split: str, kind: str) -> AbstractContextManager[object]:
        return nullcontext()

    def work_names(self, split: str) -> list[WorkName]:
        return [WorkName(work.kind, work.number) for work in self.listing(split).works]

    def finished_parts(self, split: str, names: Iterable[WorkName]) -> dict[WorkName, RemoteWork]:
        works = self.load([self.work(split, *n) for n in names], self.listing(split).receipts)
        return {WorkName(work.kind, work.number): work for work in works if work.is_complete()}

    def discard(self, split: str, names: Collection[WorkName]) -> None:
        works = [self.work(split, *name) for name in names]
        concurrently(RemoteWork.end, works)

    def publish_parts(self, chosen: Sequence[Parts], job: Identity | None) -> dict[str, int]:
        deliveries, spent = [], []
        for split, mode, names in chosen:
            works = list(self.finished_parts(split, names).values())
            if len(works) < len(names):
                raise refuse_lost_parts(self.path, split)
            deliveries.append(Delivery(split, mode, [s for w in works for s in w.shards], {}))
            deliveries[-1].warn_of_other_classes(self.path)
            spent += works
        self.commit(deliveries, spent, unique=True, job=job)
        return {delivery.split: delivery.records for delivery in deliveries}


class RemoteMerge:
    """Where `merge` puts its copies, when they are bound for a store."""

    def __init__(self, folder: RemoteFolder, splits: Iterable[str], mode: str) -> None:
        self._folder = folder
        self._mode = mode
        places = {split: next_place(folder.existing(split, mode), mode) for split in splits}
        self._works = [self._claim(split, place) for split, place in places.items()]
        self.spools = {work.split: Spool(work) for work in self._works}
        self._committing = False

    def _claim(self, split: str, place: int) -> RemoteWork:
        """The same shards may be appended twice at once, and only their places then differ."""
        while True:
            work = self._folder.work(split, "merge", place)
            work.plan, work.first_place = Plan(split, None, self._mode, 0, 0, None, {}), place
            if self._mode != "append":
                work.save()
                return work
            if not work.save_if_free():
                place += PLACES_PER_PART
            elif (free := next_place(self._folder.splits().get(split), "append")) > place:
                work.end()
                place = free
            else:
                return work

    def copy_path(self, number: int) -> str:
        return next(iter(self.spools.values())).done_path(number)

    def publish(self, deliveries: list[Delivery], job: Identity) -> None:
        for spool in self.spools.values():
            spool.wait()
        self._folder.check_arrived(self._works)
        deliveries = [d._replace(shards=self.spools[d.split].work.shards) for d in deliveries]
        self._committing = True
        # An overwrite may bring names that the index has already, and is harmless to repeat.
        self._folder.commit(deliveries, self._works, unique=self._mode != "overwrite", job=job)

    def close(self) -> None:
        for spool in reversed(self.spools.values()):  # the first holds the copies of all
            spool.remove()
        if not self._committing:  # or else a request that timed out might still take effect
            with suppress(OSError):
                concurrently(RemoteWork.end, self._works)
                self._folder.sweep([r for work in self._works for r in work.receipts])
