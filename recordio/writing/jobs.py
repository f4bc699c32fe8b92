"""Where a writer's shards are made and end up: a split, a part of one, or a lone file."""

import os
from contextlib import suppress
from typing import Any

from recordio.errors import ExistsError, InvalidError
from recordio.format.index import SplitEntry
from recordio.storage import durable
from recordio.writing.folder import Folder, locked
from recordio.writing.options import WriteOptions
from recordio.writing.publishing import Delivery, publish, refuse_existing
from recordio.writing.workspace import Plan, Workspace


class Job:
    """Owns a workspace from its start until `publish` or `abandon`."""

    workspace: Workspace

    def publish(self, records: int) -> None:
        """Called with every shard finished. `records` counts those from before a resume too."""
        self.workspace.release()

    def abandon(self, records: int) -> None:
        """Leave the work for a later resume."""
        self.workspace.release()


class SplitJob(Job):
    def __init__(self, path: str, split: str, mode: str, options: WriteOptions) -> None:
        self._path = path
        with locked(path) as folder:
            old = folder.splits().get(split)
            if old and mode == "create":
                raise refuse_existing(path, split)
            others = folder.workspaces(split, "write")
            dead = {number: other for number, other in others.items() if other.claim()}
            try:
                if mode in ("create", "resume") and len(dead) < len(others):
                    raise _busy(f"split {split!r} of {path}")
                # An appender leaves others' work alone: several may be meant to add to one split.
                for number, other in dead.items():
                    if mode in ("create", "overwrite") or (mode == "resume" and not other.load()):
                        other.remove()
                        del others[number]
                if mode == "resume" and others:
                    self.workspace = dead.pop(_only(others))
                    _check_resumable(self.workspace, options)
                else:
                    generation = max(old.generation if old else -1, *others, -1) + 1
                    self.workspace = folder.workspace(split, "write", generation)
                    _begin(self.workspace, _split_plan(path, split, mode, options, old, generation))
            finally:
                for other in dead.values():
                    other.release()

    def publish(self, records: int) -> None:
        plan = self.workspace.plan
        last_write = {"records": records, "options": plan.options}
        delivery = Delivery(plan.split, plan.mode, self.workspace.finished_shards(), {}, last_write)
        with locked(self._path) as folder:
            self.workspace.release()
            if (
                plan.mode == "append"
                and records == plan.published
                and plan.split in folder.splits()
            ):
                self.workspace.remove()
            else:
                publish(folder, [delivery], [self.workspace])

    def abandon(self, records: int) -> None:
        self.workspace.release()
        plan = self.workspace.plan
        if plan.mode == "create" and not records:
            with suppress(OSError), locked(self._path):
                if self.workspace.claim():
                    self.workspace.remove()


class PartJob(Job):
    def __init__(self, path: str, split: str, mode: str, options: WriteOptions, part: int) -> None:
        with locked(path) as folder:
            old = folder.splits().get(split)
            if old and mode == "create":
                raise refuse_existing(path, split)
            self.workspace = folder.workspace(split, "part", part)
            if os.path.isdir(self.workspace.path):
                claim_part(folder, self.workspace)
                if mode == "resume" and self.workspace.load():
                    _check_resumable(self.workspace, options)
                    return
                self.workspace.remove()
            plan = _plan(split, mode, options, old, old.generation + 1 if old else 0)
            _begin(self.workspace, plan._replace(part=part))


class LoneJob(Job):
    def __init__(self, path: str, split: str, mode: str, options: WriteOptions) -> None:
        if mode not in ("create", "overwrite"):
            raise InvalidError(f"A lone shard can't {mode}. Write a dataset: a path without .rio.")
        self._path = path
        self._overwrite = mode == "overwrite"
        self._refuse_existing()
        folder, name = os.path.split(path)
        self.workspace = Workspace(os.path.join(folder, f".{name}.work"))
        durable.make_folder(self.workspace.path)
        if not self.workspace.claim():
            raise _busy(path)
        self.workspace.drop_shards(0)
        durable.remove(self.workspace.sample_path)
        self.workspace.plan = _plan(split, mode, options, None, 0)

    def _refuse_existing(self) -> None:
        if os.path.isdir(self._path) or (os.path.lexists(self._path) and not self._overwrite):
            raise ExistsError(
                f"{self._path} exists. To replace a file, set the mode to 'overwrite'."
            )

    def publish(self, records: int) -> None:
        self._refuse_existing()
        if os.path.exists(self.workspace.done_path(1)):
            raise InvalidError(f"{self._path} is one shard, which can't hold this many records.")
        durable.rename(self.workspace.done_path(0), self._path)
        durable.sync_folder(os.path.dirname(self._path))
        self.abandon(records)

    def abandon(self, records: int) -> None:
        with suppress(OSError):
            self.workspace.remove()


def claim_part(folder: Folder, workspace: Workspace) -> None:
    if not workspace.claim():
        split, _, part = os.path.basename(workspace.path).partition("@")
        raise _busy(f"{part.replace('-', ' ')} of split {split!r} in {folder.path}")


def _busy(what: str) -> ExistsError:
    return ExistsError(f"A live writer is still writing {what}. Let it finish, or stop it.")


def _only(workspaces: dict[int, Workspace]) -> int:
    if len(workspaces) > 1:
        paths = ", ".join(workspace.path for workspace in workspaces.values())
        raise InvalidError(
            f"Several writers were interrupted, so it is open which to resume: {paths}. "
            "Move all but one of these folders away."
        )
    return next(iter(workspaces))


def _begin(workspace: Workspace, plan: Plan) -> None:
    durable.make_folder(workspace.path)
    workspace.claim()
    try:
        workspace.begin(plan)
    except BaseException:
        workspace.release()
        raise


def _plan(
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


def _split_plan(
    path: str, split: str, mode: str, options: WriteOptions, old: SplitEntry | None, generation: int
) -> Plan:
    if not (old and mode == "resume"):
        return _plan(split, mode, options, old, generation)
    # No work is left, so the writer to resume got as far as its commit.
    if old.last_write is None:
        raise refuse_existing(path, split)
    _check_options(path, old.last_write["options"], options)
    plan = _plan(split, "append", options, old, generation)
    return plan._replace(published=old.last_write["records"])


def _check_resumable(workspace: Workspace, options: WriteOptions) -> None:
    try:
        _check_options(workspace.path, workspace.plan.options, options)
    except InvalidError:
        workspace.release()
        raise


def _check_options(path: str, before: dict[str, Any], options: WriteOptions) -> None:
    for name, value in options.summary().items():
        if before.get(name) != value:
            change = "" if name == "metadata" else f" from {before.get(name)!r} to {value!r}"
            raise InvalidError(
                f"Can't resume {path}: {name} has changed{change}. Use the same options, or start "
                "again in another mode."
            )
