"""Publishing finished shards while the folder's lock is held."""

from recordio.writing.job_identity import Identity
from recordio.writing.local.folder import Folder, locked
from recordio.writing.publishing import Delivery, deliver
from recordio.writing.workspace import Workspace


def publish(
    folder: Folder, deliveries: list[Delivery], spent: list[Workspace], job: Identity | None = None
) -> None:
    """All the deliveries appear at once, and the workspaces go; or else nothing changes."""
    before = folder.splits()
    after, added, obsolete = deliver(folder.path, before, deliveries)
    moves = [
        (shard.path, entry["file"])
        for delivery in deliveries
        for shard, entry in zip(delivery.shards, added[delivery.split], strict=True)
    ]
    if job:
        job.before_commit(before, added)
    folder.commit(after, moves, obsolete, spent)
    if job:
        job.after_commit()


def publish_run(
    path: str, deliveries: list[Delivery], workspace: Workspace, job: Identity | None = None
) -> None:
    """Publish what was made in the workspace of a `sole_run`."""
    with locked(path) as folder:
        workspace.release()
        folder.anchor_work()
        publish(folder, deliveries, [workspace], job)
