"""Publishing a split that was written as numbered parts."""

import os
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

from recordio.arguments import one_of, whole_number
from recordio.errors import InvalidError, NotFoundError
from recordio.format.names import check_split_name
from recordio.reading.paths import Path, absolute
from recordio.storage import durable
from recordio.storage.urls import is_url
from recordio.writing.folder import Folder, locked
from recordio.writing.jobs import claim_part
from recordio.writing.options import COMMIT_MODES, CommitMode
from recordio.writing.publishing import Delivery, publish
from recordio.writing.workspace import Plan, Workspace


def commit(
    path: Path,
    split: str = "train",
    *,
    parts: int,
    mode: CommitMode | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> int:
    """Publish parts 0 to `parts` - 1 of a split, in order, and return their record count.

    Each must have been finished by a `Writer(path, split, part=k)`. The mode is by default the one
    that the parts were written in.
    """
    counts = {check_split_name(split): whole_number("parts", parts, least=1)}
    one_of("mode", mode, (*COMMIT_MODES, None))
    if is_url(path):
        from recordio.writing.remote_folder import RemoteFolder
        from recordio.writing.remote_parts import commit_parts

        return commit_parts(RemoteFolder(path, storage_options), split, counts[split], mode)
    return commit_splits(absolute(path), counts, mode)


def commit_splits(path: str, parts: Mapping[str, int], mode: str | None) -> int:
    """Publish the parts of several splits with one change of the index."""
    if not os.path.isdir(path):
        raise NotFoundError(f"{path} doesn't exist, so it has no parts to commit.")
    with locked(path) as folder:
        deliveries, spent = [], []
        for split, count in parts.items():
            begun, finished = folder.workspaces(split, "part"), _finished(folder, split)
            check_parts(path, split, count, begun, finished, f"remove them from {folder.work}")
            workspaces = list(finished.values())
            chosen = commit_mode(mode, (workspace.plan for workspace in workspaces))
            shards = [shard for workspace in workspaces for shard in workspace.finished_shards()]
            deliveries.append(Delivery(split, chosen, shards, {}))
            spent += workspaces
        publish(folder, deliveries, spent)
    return sum(shard.trailer.records for delivery in deliveries for shard in delivery.shards)


def check_parts(
    path: str, split: str, count: int, begun: Iterable[int], finished: Collection[int], advice: str
) -> None:
    """Refuse a commit unless the parts are 0 to `count` - 1, and all are finished."""
    if extra := [part for part in begun if part >= count]:
        raise InvalidError(
            f"Split {split!r} of {path} also has the parts {extra!s:.200}, which a commit "
            f"of {count} would leave out. If they are stale, {advice}."
        )
    if len(finished) < count:
        missing = [part for part in range(min(count, len(finished) + 50)) if part not in finished]
        raise InvalidError(
            f"Can't commit split {split!r} of {path}: {count - len(finished)} of {count} "
            f"parts are not finished: {missing!s:.200}."
        )


def commit_mode(mode: str | None, plans: Iterable[Plan]) -> str:
    modes = {mode or plan.mode for plan in plans}
    if len(modes) > 1:
        raise InvalidError(f"The parts were written in the modes {sorted(modes)}. Name one.")
    return modes.pop()


def _finished(folder: Folder, split: str) -> dict[int, Workspace]:
    finished = {}
    for part, workspace in folder.workspaces(split, "part").items():
        # No writer can claim it again while we hold the folder's lock.
        idle = workspace.claim()
        workspace.release()
        if idle and workspace.load() and workspace.is_complete():
            finished[part] = workspace
    return finished


def labelled_parts(path: str, split: str, labels: Sequence[str]) -> set[int]:
    """Those that have the label for their number, finished or not."""
    workspace = Folder(path).workspace
    return {n for n, label in enumerate(labels) if workspace(split, "part", n).has_label(label)}


def keep_labelled(path: str, split: str, labels: Sequence[str]) -> dict[int, Workspace]:
    """Discard the parts that lack their labels. Of the others, gives those that are finished."""
    discard_parts(path, split, keep=labelled_parts(path, split, labels))
    with locked(path) as folder:
        return _finished(folder, split)


def discard_parts(path: str, split: str, keep: Container[int] = ()) -> None:
    with locked(path) as folder:
        stale = [w for part, w in folder.workspaces(split, "part").items() if part not in keep]
        for workspace in stale:
            claim_part(folder, workspace)
            workspace.remove()
        if stale:
            durable.sync_folder(folder.work)
