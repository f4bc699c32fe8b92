"""The jobs of a writer whose path is a URL: a split, a part of one, or a lone shard."""

from contextlib import suppress

from recordio.errors import StorageError
from recordio.runtime.background import concurrently
from recordio.writing.jobs import Job, LoneJob
from recordio.writing.local.folder import named_shards
from recordio.writing.publishing import Delivery
from recordio.writing.request import WriteRequest
from recordio.writing.resuming import Finished, Interrupted, choose, finished_job
from recordio.writing.store.folder import PLACES_PER_PART, Listing, RemoteFolder, next_place
from recordio.writing.store.spool import Scratch, Spool
from recordio.writing.store.work import RemoteWork
from recordio.writing.workspace import FINISHED


class _Uploading(Job):
    def _begin(self, folder: RemoteFolder, request: WriteRequest, work: RemoteWork) -> None:
        self._folder, self._work, self._spool = folder, work, Spool(work)
        self._spool.plan = work.plan
        self._own(request, self._spool)

    def _resume(self, request: WriteRequest, work: RemoteWork, listing: Listing) -> None:
        self.options = request.resumed_options(str(work.folder), work.plan.options)
        beyond_a_gap = {r for r in listing.receipts if r.token == work.token} - set(work.receipts)
        concurrently(work.disown, beyond_a_gap)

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
    def __init__(self, folder: RemoteFolder, request: WriteRequest) -> None:
        choice: Interrupted[RemoteWork] | Finished | None = finished_job(request)
        listing = folder.listing(request.split)
        if request.mode == "resume" and not choice:
            choice = _choose(folder, request, listing)
        if isinstance(choice, Interrupted):
            work, self.on_trust = choice
            self._resume(request, work, listing)
        elif choice:
            work = folder.work(request.split, "rerun", 0)
            work.plan = self._rerun(request, choice)
        else:
            while not (started := self._start(folder, request, listing)):
                listing = folder.listing(request.split)
            work = started
        self._begin(folder, request, work)

    def _start(
        self, folder: RemoteFolder, request: WriteRequest, listing: Listing
    ) -> RemoteWork | None:
        """None if another appender was quicker to take the generation."""
        split, mode = request.split, request.mode
        old = folder.existing(split, "create" if mode == "resume" else mode)
        taken_over = _taken_over(request, listing.works)
        # Nothing shows whether these writers live. Any that does will fail at its commit.
        concurrently(RemoteWork.end, taken_over)
        taken = [w.number for w in listing.works if w.kind == "write" and w not in taken_over]
        work = folder.work(split, "write", max([old.generation if old else -1, *taken]) + 1)
        work.plan, self.options = request.begin(old, work.number)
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
                self._folder.commit([delivery], [work], unique=True, job=self.request.identity())
        self.abandon(records)


def _taken_over(request: WriteRequest, works: list[RemoteWork]) -> list[RemoteWork]:
    """A named job ends only its own earlier run. Parts are never ended: they have their owners."""
    if request.mode == "append" and not request.job:
        return []
    ours = [work for work in works if work.kind == "write" and work.job() == request.job]
    unowned = [work for work in works if work.kind == "merge" or work.kind.startswith("try-")]
    return ours if request.job else ours + unowned


def _choose(
    folder: RemoteFolder, request: WriteRequest, listing: Listing
) -> Interrupted[RemoteWork] | Finished | None:
    ours = [work for work in listing.works if work.kind == "write" and work.job() == request.job]
    works = folder.load(ours, listing.receipts)
    splits = folder.splits()
    published = named_shards(splits.values())
    for work in [w for w in works if w.shards and w.shards[0].path in published]:
        work.end()  # it was killed just after its commit
        works.remove(work)
    return choose(request, splits.get(request.split), works)


class RemotePartJob(_Uploading):
    def __init__(self, folder: RemoteFolder, request: WriteRequest, kind: str, part: int) -> None:
        split, mode = request.split, request.mode
        old = folder.existing(split, mode)
        work = folder.work(split, kind, part)
        listing = folder.listing(split) if mode == "resume" else None
        if listing and folder.load([work], listing.receipts):
            self._resume(request, work, listing)
            self.on_trust = not request.job
        else:
            plan, self.options = request.begin(old, old.generation + 1 if old else 0)
            work.plan = plan._replace(part=part)
            work.first_place = next_place(old, mode) + part * PLACES_PER_PART
            work.save()
        self._begin(folder, request, work)

    def publish(self, records: int) -> None:
        self._finish_uploads(records)
        self._work.check_live()
        self.abandon(records)


class RemoteLoneJob(LoneJob):
    def __init__(self, folder: RemoteFolder, request: WriteRequest) -> None:
        self._store, self._url = folder.store, folder.url
        super().__init__(request)

    def _is_taken(self) -> bool:
        return not self._overwrite and self._store.size(self._url) is not None

    def _empty_workspace(self) -> Scratch:
        return Scratch()

    def _move_in(self, shard: str) -> None:
        self._store.upload(self._url, shard)
