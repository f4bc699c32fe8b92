"""The jobs of a writer whose path is a URL: a split, a part of one, or a lone shard."""

from contextlib import suppress

from recordio.arguments import whole_number
from recordio.errors import InvalidError, StorageError
from recordio.format.names import SHARD_SUFFIX
from recordio.storage.tasks import concurrently
from recordio.writing.folder import named_shards
from recordio.writing.jobs import Job, LoneJob, check_options, finished_plan, new_plan
from recordio.writing.options import WriteOptions
from recordio.writing.publishing import Delivery, refuse_existing
from recordio.writing.remote_folder import PLACES_PER_PART, Listing, RemoteFolder, next_place
from recordio.writing.remote_work import RemoteWork
from recordio.writing.spool import Scratch, Spool
from recordio.writing.workspace import FINISHED


def remote_job(
    folder: RemoteFolder, split: str, mode: str, options: WriteOptions, part: int | None
) -> Job:
    if part is not None:
        return RemotePartJob(folder, split, mode, options, whole_number("part", part))
    lone = folder.path.endswith(SHARD_SUFFIX)
    return (RemoteLoneJob if lone else RemoteSplitJob)(folder, split, mode, options)


class _Uploading(Job):
    def _begin(self, folder: RemoteFolder, work: RemoteWork) -> None:
        self._folder, self._work, self._spool = folder, work, Spool(work)
        self._spool.plan = work.plan
        self._own(folder.path, self._spool)

    def flush(self) -> None:
        self._spool.wait()

    def _finish_uploads(self, records: int) -> None:
        self._spool.wait()
        found = self._work.plan.published + sum(s.trailer.records for s in self._work.shards)
        if found != records:
            raise StorageError(f"Shards have vanished from {self._spool.path}.")

    def abandon(self, records: int) -> None:
        self._end()
        with suppress(OSError):
            self._spool.remove()


class RemoteSplitJob(_Uploading):
    def __init__(self, folder: RemoteFolder, split: str, mode: str, options: WriteOptions) -> None:
        listing = folder.listing(split)
        work = _interrupted(folder, split, listing, options) if mode == "resume" else None
        while not work:
            work = _start(folder, split, mode, options, listing)
            listing = listing if work else folder.listing(split)
        self._begin(folder, work)

    def publish(self, records: int) -> None:
        work, plan = self._work, self._work.plan
        if plan.mode != FINISHED:
            self._finish_uploads(records)
            news = records or work.shards[0].trailer.header.description.metadata
            if plan.mode == "append" and not news and plan.split in self._folder.splits():
                work.end()
                self._folder.sweep(work.receipts)
            else:
                self._folder.check_arrived([work])
                last_write = {"records": records, "options": plan.options}
                delivery = Delivery(plan.split, plan.mode, work.shards, {}, last_write)
                self._folder.commit([delivery], [work], unique=True)
        self.abandon(records)


def _start(
    folder: RemoteFolder, split: str, mode: str, options: WriteOptions, listing: Listing
) -> RemoteWork | None:
    """None if another appender was quicker to take the generation."""
    old = folder.existing(split, mode)
    if old and mode == "resume":
        work = folder.work(split, "rerun", 0)
        work.plan = finished_plan(folder.path, old, options)
        return work
    taken = [old.generation if old else -1]
    if mode == "append":
        taken += [other.number for other in listing.works if other.kind == "write"]
    else:
        # Nothing shows whether these writers live. Any that does will fail at its commit.
        concurrently(RemoteWork.end, [other for other in listing.works if other.kind != "part"])
    work = folder.work(split, "write", max(taken) + 1)
    work.plan = new_plan(split, mode, options, old, work.number)
    work.first_place = next_place(old, mode)
    if mode != "append":
        work.save()
        return work
    if not work.save_if_free():
        return None
    # It may have been free only because its writer had just committed.
    if (now := folder.splits().get(split)) and now.generation >= work.number:
        work.end()
        return None
    return work


def _interrupted(
    folder: RemoteFolder, split: str, listing: Listing, options: WriteOptions
) -> RemoteWork | None:
    works = folder.load([w for w in listing.works if w.kind == "write"], listing.receipts)
    splits = folder.splits()
    published = named_shards(splits.values())
    for work in [w for w in works if w.shards and w.shards[0].path in published]:
        work.end()  # it was killed just after its commit
        works.remove(work)
    if len(works) > 1:
        raise InvalidError(
            "Several writers were interrupted, so it is open which to resume: "
            f"{', '.join(str(work.url) for work in works)}. Remove all but one of these files."
        )
    if not works:
        return None
    if split in splits and works[0].plan.mode == "create":
        raise refuse_existing(folder.path, split)
    return _resumed(works[0], listing, options)


def _resumed(work: RemoteWork, listing: Listing, options: WriteOptions) -> RemoteWork:
    check_options(str(work.folder), work.plan.options, options)
    beyond_a_gap = {r for r in listing.receipts if r.token == work.token} - set(work.receipts)
    concurrently(work.disown, beyond_a_gap)
    return work


class RemotePartJob(_Uploading):
    def __init__(
        self,
        folder: RemoteFolder,
        split: str,
        mode: str,
        options: WriteOptions,
        part: int,
        kind: str = "part",
    ) -> None:
        old = folder.existing(split, mode)
        work = folder.work(split, kind, part)
        listing = folder.listing(split) if mode == "resume" else None
        if listing and folder.load([work], listing.receipts):
            _resumed(work, listing, options)
        else:
            plan = new_plan(split, mode, options, old, old.generation + 1 if old else 0)
            work.plan = plan._replace(part=part)
            work.first_place = next_place(old, mode) + part * PLACES_PER_PART
            work.save()
        self._begin(folder, work)

    def publish(self, records: int) -> None:
        self._finish_uploads(records)
        self._work.check_live()
        self.abandon(records)


class RemoteLoneJob(LoneJob):
    def __init__(self, folder: RemoteFolder, split: str, mode: str, options: WriteOptions) -> None:
        self._store, self._url = folder.store, folder.url
        super().__init__(folder.path, split, mode, options)

    def _is_taken(self) -> bool:
        return not self._overwrite and self._store.size(self._url) is not None

    def _empty_workspace(self) -> Scratch:
        return Scratch()

    def _move_in(self, shard: str) -> None:
        self._store.upload(self._url, shard)
