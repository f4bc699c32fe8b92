"""Where a writer's shards are made and end up: a split, a part of one, or a lone file."""

import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from recordio.errors import ExistsError, InvalidError, StorageError
from recordio.format.index import SplitEntry
from recordio.storage import durable
from recordio.writing.folder import Folder, locked
from recordio.writing.options import WriteOptions
from recordio.writing.publishing import Delivery, publish, refuse_existing
from recordio.writing.workspace import FINISHED, Plan, Workspace


class Job:
    """Owns a workspace from its start until `publish` or `abandon`."""

    workspace: Workspace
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

    def _own(self, path: str, workspace: Workspace) -> None:
        self._path, self.workspace, self._running_in = path, workspace, os.getpid()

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
    def __init__(self, path: str, split: str, mode: str, options: WriteOptions) -> None:
        with locked(path) as folder, ExitStack() as claims:
            old = folder.splits().get(split)
            if old and mode == "create":
                raise refuse_existing(path, split)
            others = folder.workspaces(split, "write")
            for other in others.values():
                claims.callback(other.release)
            dead = [number for number, other in others.items() if other.claim()]
            if mode in ("create", "resume") and len(dead) < len(others):
                raise _busy(f"split {split!r} of {path}")
            if (
                old
                and mode == "resume"
                and dead
                and not any(w.has_begun() for w in others.values())
            ):
                raise InvalidError(
                    f"Can't resume split {split!r} of {path}: its writer stopped before it had "
                    "saved anything. Run that again in its own mode, 'append' or 'overwrite'."
                )
            for number in dead:
                # An appender leaves others' work alone: several may be meant to add to one split.
                if mode in ("create", "overwrite") or not others[number].has_begun():
                    others.pop(number).remove()

            self._resumed = mode == "resume" and bool(others)
            if self._resumed:
                workspace = _only(others)
                _resume(folder, workspace, options)
                if old and workspace.plan.mode == "create":
                    raise refuse_existing(path, split)
                claims.pop_all()
            elif old and mode == "resume":
                workspace = folder.workspace(split, "rerun", 0)
                plan = finished_plan(path, old, options)
                _claim_empty(folder, workspace)
                workspace.plan = plan
            else:
                generation = max(old.generation if old else -1, *others, -1) + 1
                workspace = folder.workspace(split, "write", generation)
                _begin(folder, workspace, new_plan(split, mode, options, old, generation))
        self._own(path, workspace)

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
                publish(folder, [delivery], [self.workspace])

    def abandon(self, records: int) -> None:
        self._end()
        # An empty append or overwrite is kept, as it tells a resume that the split isn't finished.
        mode = self.workspace.plan.mode
        if mode == FINISHED or (mode == "create" and not records and not self._resumed):
            with suppress(OSError), locked(self._path):
                if self.workspace.claim():
                    self.workspace.remove()


class PartJob(Job):
    def __init__(
        self, path: str, split: str, mode: str, options: WriteOptions, part: int, kind: str = "part"
    ) -> None:
        with locked(path) as folder, ExitStack() as claims:
            old = folder.splits().get(split)
            if old and mode == "create":
                raise refuse_existing(path, split)
            workspace = folder.workspace(split, kind, part)
            claims.callback(workspace.release)
            if mode == "resume" and workspace.has_begun():
                claim_part(folder, workspace)
                _resume(folder, workspace, options)
            else:
                plan = new_plan(split, mode, options, old, old.generation + 1 if old else 0)
                _begin(folder, workspace, plan._replace(part=part))
            claims.pop_all()
        self._own(path, workspace)


class LoneJob(Job):
    def __init__(self, path: str, split: str, mode: str, options: WriteOptions) -> None:
        if mode not in ("create", "overwrite"):
            raise InvalidError(f"A lone shard can't {mode}. Write a dataset: a path without .rio.")
        self._path = path
        self._overwrite = mode == "overwrite"
        self._refuse_existing()
        self._own(path, self._empty_workspace())
        self.workspace.plan = new_plan(split, mode, options, None, 0)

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


def claim_part(folder: Folder, workspace: Workspace) -> None:
    if not workspace.claim():
        raise _busy_in(folder, workspace)


def _claim_empty(folder: Folder, workspace: Workspace) -> None:
    if not workspace.claim_empty():
        raise _busy_in(folder, workspace)


def _busy_in(folder: Folder, workspace: Workspace) -> ExistsError:
    split, _, what = os.path.basename(workspace.path).partition("@")
    return _busy(f"{what.replace('-', ' ')} of split {split!r} in {folder.path}")


def _busy(what: str) -> ExistsError:
    return ExistsError(f"A live writer is still writing {what}. Let it finish, or stop it.")


def _only(workspaces: dict[int, Workspace]) -> Workspace:
    if len(workspaces) > 1:
        paths = ", ".join(workspace.path for workspace in workspaces.values())
        raise InvalidError(
            f"Several writers were interrupted, so it is open which to resume: {paths}. "
            "Move all but one of these folders away."
        )
    return next(iter(workspaces.values()))


def _begin(folder: Folder, workspace: Workspace, plan: Plan) -> None:
    _claim_empty(folder, workspace)
    try:
        workspace.begin(plan)
        folder.anchor_work()
    except BaseException:
        workspace.release()
        raise


def _resume(folder: Folder, workspace: Workspace, options: WriteOptions) -> None:
    workspace.load()
    check_options(workspace.path, workspace.plan.options, options)
    folder.anchor_work()


def new_plan(
    split: str, mode: str, options: WriteOptions, old: SplitEntry | None, generation: int
) -> Plan:
    base, codec = generation, None
    if mode == "append":
        base = old.base if old else 0
        codec = old.codec if old and any(entry["records"] for entry in old.shards) else None
    if codec and options.codec not in (None, codec):
        raise InvalidError(f"Split {split!r} has the codec {codec!r}, so appending needs the same.")
    mode = "create" if mode == "resume" else mode
    return Plan(split, None, mode, generation, base, codec, options.summary())


def finished_plan(path: str, old: SplitEntry, options: WriteOptions) -> Plan:
    """No work is left, so the writer to resume got as far as its commit."""
    if old.last_write is None:
        raise refuse_existing(path, old.name)
    check_options(path, old.last_write["options"], options)
    plan = new_plan(old.name, FINISHED, options, old, old.generation)
    return plan._replace(published=old.last_write["records"])


def check_options(path: str, before: dict[str, Any], options: WriteOptions) -> None:
    for name, value in options.summary().items():
        if before.get(name) != value:
            change = "" if name == "metadata" else f" from {before.get(name)!r} to {value!r}"
            raise InvalidError(
                f"Can't resume {path}: {name} has changed{change}. Use the same options, or start "
                "again in another mode."
            )
