"""Publishing, in a store, what was written as parts or is copied from other datasets."""

from collections.abc import Container, Iterable
from contextlib import suppress

from recordio.format.names import WORK_FOLDER
from recordio.storage.tasks import concurrently
from recordio.writing.parts import check_parts, commit_mode
from recordio.writing.publishing import Delivery
from recordio.writing.remote_folder import PLACES_PER_PART, RemoteFolder, next_place
from recordio.writing.remote_work import RemoteWork
from recordio.writing.spool import Spool
from recordio.writing.workspace import Plan


def _parts(folder: RemoteFolder, split: str) -> list[RemoteWork]:
    works, receipts = folder.listing(split)
    return folder.load([work for work in works if work.kind == "part"], receipts)


def commit_parts(folder: RemoteFolder, split: str, count: int, mode: str | None) -> int:
    works = _parts(folder, split)
    begun = [work.number for work in works]
    finished = {work.number for work in works if work.is_complete()}
    advice = f"remove their .plan files from {folder.url.child(WORK_FOLDER)}"
    check_parts(folder.path, split, count, begun, finished, advice)
    return commit_works(folder, split, commit_mode(mode, (work.plan for work in works)), works)


def commit_works(folder: RemoteFolder, split: str, mode: str, works: list[RemoteWork]) -> int:
    shards = [shard for work in works for shard in work.shards]
    folder.commit([Delivery(split, mode, shards, {})], works, unique=True)
    return sum(shard.trailer.records for shard in shards)


def keep_labelled(folder: RemoteFolder, split: str, labels: list[str]) -> Container[int]:
    """The finished parts that have their labels. The others are discarded."""
    works = _parts(folder, split)
    wanted = set(enumerate(labels))
    done = {w.number for w in works if w.is_complete() and (w.number, w.label) in wanted}
    concurrently(RemoteWork.end, [work for work in works if work.number not in done])
    return done


def label_part(folder: RemoteFolder, split: str, part: int, label: str) -> None:
    work = folder.work(split, "part", part)
    if work.load():
        work.label = label
        work.save()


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

    def publish(self, deliveries: list[Delivery]) -> None:
        for spool in self.spools.values():
            spool.wait()
        self._folder.check_arrived(self._works)
        deliveries = [d._replace(shards=self.spools[d.split].work.shards) for d in deliveries]
        self._committing = True
        # An overwrite may bring names that the index has already, and is harmless to repeat.
        self._folder.commit(deliveries, self._works, unique=self._mode != "overwrite")

    def close(self) -> None:
        for spool in reversed(self.spools.values()):  # the first holds the copies of all
            spool.remove()
        if not self._committing:  # or else a request that timed out might still take effect
            with suppress(OSError):
                concurrently(RemoteWork.end, self._works)
                self._folder.sweep([r for work in self._works for r in work.receipts])
