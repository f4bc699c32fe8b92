"""Where a writer's shards are made and end up: a split, a part of one, or a lone file."""

import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress

from recordio.errors import ExistsError, InvalidError, StorageError
from recordio.storage import durable
from recordio.writing.comparing import Payloads
from recordio.writing.local.folder import Folder, locked
from recordio.writing.options import WriteOptions
from recordio.writing.publishing import Delivery, publish, refuse_existing
from recordio.writing.request import WriteRequest
from recordio.writing.resuming import Finished, Interrupted, choose, finished_job
from recordio.writing.workspace import FINISHED, Plan, Workspace


class Job:
    """Owns a workspace from its start until `publish` or `abandon`."""

    workspace: Workspace
    options: WriteOptions
    request: WriteRequest
    on_trust = False
    """Whether what it resumes was only assumed to be the caller's."""
    _finished: Finished | None = None
    _path: str
    _running_in: int | None = None

    def publish(self, records: int) -> None:
        """Called with every shard finished. `records` counts those from before a resume too."""
        self._end()

    def abandon(self, records: int) -> None:
        """Leave the work for a later resume."""
        self._end()

    def flush(self) -> None:
        """Wait for whatever is still on its way to safety."""

    def safe_payloads(self) -> Payloads:
        """The records that were safe when it was resumed."""
        if self._finished:
            return self._finished.payloads(self.request.place)
        return self.workspace.payloads()

    def _own(self, request: WriteRequest, workspace: Workspace) -> None:
        self.request, self._path = request, request.place.path
        self.workspace, self._running_in = workspace, os.getpid()

    def _rerun(self, request: WriteRequest, finished: Finished) -> Plan:
        self._finished, self.on_trust = finished, finished.on_trust
        plan, self.options = finished.plan(request)
        return plan

    def _end(self) -> None:
        self._running_in = None
        self.workspace.release()

    def __del__(
        self, getpid: Callable[[], int] = os.getpid, warn: Callable[..., None] = warnings.warn
    ) -> None:
        # The defaults outlive this module's globals at exit.
        if self._running_in and self._running_in == getpid():
            warn(
                f"The Writer for {self._path} was never closed, so nothing was published. "
                "Call close(), or use it in a `with` block.",
                RuntimeWarning,
                stacklevel=2,
            )


class SplitJob(Job):
    def __init__(self, request: WriteRequest) -> None:
        path, split, mode = request.place.path, request.split, request.mode
        choice: Interrupted[Workspace] | Finished | None = finished_job(request)
        with locked(path) as folder, ExitStack() as claims:
            old = folder.splits().get(split)
            if old and mode == "create" and not choice:
                raise refuse_existing(path, split)
            dead = _claim_dead(folder, request, claims)
            begun = [workspace for workspace in dead if workspace.has_begun()]
            if mode == "resume" and not choice:
                loaded = [workspace for workspace in begun if workspace.load()]
                choice = choose(request, old, loaded, stillborn=len(begun) < len(dead))
            # An append with no name leaves such work alone: it may be another appender's.
            starts_again = mode in ("create", "overwrite") or (request.job and mode == "append")
            for workspace in dead:
                if starts_again or workspace not in begun:
                    workspace.remove()

            self._resumed = isinstance(choice, Interrupted)
            if isinstance(choice, Interrupted):
                workspace, self.on_trust = choice
                self.options = _resume(folder, workspace, request)
                claims.pop_all()
                for other in dead:
                    if other is not workspace:
                        other.release()
            elif choice:
                workspace = folder.workspace(split, "rerun", 0)
                _claim_empty(folder, workspace)
                workspace.plan = self._rerun(request, choice)
            else:
                taken = folder.workspaces(split, "write")
                generation = max(old.generation if old else -1, *taken, -1) + 1
                workspace = folder.workspace(split, "write", generation)
                plan, self.options = request.begin(old, generation)
                _begin(folder, workspace, plan)
        self._own(request, workspace)

    def publish(self, records: int) -> None:
        plan = self.workspace.plan
        shards = self.workspace.finished_shards()
        found = plan.published + sum(shard.trailer.records for shard in shards)
        if found != records or not shards:
            raise StorageError(f"Shards have vanished from {self.workspace.path}.")
        with locked(self._path) as folder:
            self._end()
            last_write = {"records": records, "options": plan.options}
            news = records or shards[0].trailer.header.description.metadata
            if plan.mode == FINISHED or (
                plan.mode == "append" and not news and plan.split in folder.splits()
            ):
                self.workspace.remove()
            else:
                delivery = Delivery(plan.split, plan.mode, shards, {}, last_write)
                publish(folder, [delivery], [self.workspace], self.request.identity())

    def abandon(self, records: int) -> None:
        self._end()
        # An empty append or overwrite is kept, as it tells a resume that the split isn't finished.
        mode = self.workspace.plan.mode
        if mode == FINISHED or (mode == "create" and not records and not self._resumed):
            with suppress(OSError), locked(self._path):
                if self.workspace.claim():
                    self.workspace.remove()


def _claim_dead(folder: Folder, request: WriteRequest, claims: ExitStack) -> list[Workspace]:
    """Those with the request's job name, or like it with none. No other work is ever touched."""
    dead = []
    for workspace in folder.workspaces(request.split, "write").values():
        if workspace.job() == request.job:
            claims.callback(workspace.release)
            if workspace.claim():
                dead.append(workspace)
            elif request.job or request.mode in ("create", "resume"):
                raise _busy(f"split {request.split!r} of {folder.path}")
    return dead


class PartJob(Job):
    def __init__(self, request: WriteRequest, kind: str, part: int) -> None:
        path, split = request.place.path, request.split
        with locked(path) as folder, ExitStack() as claims:
            old = folder.splits().get(split)
            if old and request.mode == "create":
                raise refuse_existing(path, split)
            workspace = folder.workspace(split, kind, part)
            claims.callback(workspace.release)
            if request.mode == "resume" and workspace.has_begun():
                if not workspace.claim():
                    raise _busy_in(folder, workspace)
                self.options, self.on_trust = _resume(folder, workspace, request), not request.job
            else:
                plan, self.options = request.begin(old, old.generation + 1 if old else 0)
                _begin(folder, workspace, plan._replace(part=part))
            claims.pop_all()
        self._own(request, workspace)


class LoneJob(Job):
    def __init__(self, request: WriteRequest) -> None:
        if request.job or request.mode not in ("create", "overwrite"):
            what = "have a job name" if request.job else request.mode
            raise InvalidError(f"A lone shard can't {what}. Write a dataset: a path without .rio.")
        self._path = request.place.path
        self._overwrite = request.mode == "overwrite"
        self._refuse_existing()
        self._own(request, self._empty_workspace())
        self.workspace.plan, self.options = request.begin(None, 0)

    def publish(self, records: int) -> None:
        self._refuse_existing()
        if os.path.exists(self.workspace.done_path(1)):
            raise InvalidError(f"{self._path} is one shard, which can't hold this many records.")
        self._move_in(self.workspace.done_path(0))
        self.abandon(records)

    def abandon(self, records: int) -> None:
        self._end()
        with suppress(OSError):
            self.workspace.remove()

    def _refuse_existing(self) -> None:
        if self._is_taken():
            raise ExistsError(
                f"{self._path} exists. To replace a file, set the mode to 'overwrite'."
            )

    def _is_taken(self) -> bool:
        return os.path.isdir(self._path) or (os.path.lexists(self._path) and not self._overwrite)

    def _empty_workspace(self) -> Workspace:
        folder, name = os.path.split(self._path)
        durable.make_folder(folder)
        workspace = Workspace(os.path.join(folder, f".{name}.work"))
        with suppress(FileExistsError):
            os.mkdir(workspace.path)
        # No folder lock guards this one, so it is emptied while held, not made anew.
        if not workspace.claim():
            raise _busy(self._path)
        for leftover in set(os.listdir(workspace.path)) - {"lock"}:
            durable.remove(os.path.join(workspace.path, leftover))
        return workspace

    def _move_in(self, shard: str) -> None:
        durable.rename(shard, self._path)
        durable.sync_folder(os.path.dirname(self._path))


def _claim_empty(folder: Folder, workspace: Workspace) -> None:
    if not workspace.claim_empty():
        raise _busy_in(folder, workspace)


def _busy_in(folder: Folder, workspace: Workspace) -> ExistsError:
    split, _, what = os.path.basename(workspace.path).partition("@")
    return _busy(f"{what.replace('-', ' ')} of split {split!r} in {folder.path}")


def _busy(what: str) -> ExistsError:
    return ExistsError(f"A live writer is still writing {what}. Let it finish, or stop it.")


def _begin(folder: Folder, workspace: Workspace, plan: Plan) -> None:
    _claim_empty(folder, workspace)
    try:
        workspace.begin(plan)
        folder.anchor_work()
    except BaseException:
        workspace.release()
        raise


def _resume(folder: Folder, workspace: Workspace, request: WriteRequest) -> WriteOptions:
    workspace.load()
    options = request.resumed_options(workspace.path, workspace.plan.options)
    folder.anchor_work()
    return options
