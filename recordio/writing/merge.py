"""`merge`: joins datasets by copying their shards unchanged."""

import hashlib
import os
from collections.abc import Callable, Iterable

from recordio.arguments import one_of
from recordio.errors import (
    CorruptionError,
    InvalidError,
    InvalidTypeError,
    storage_errors,
)
from recordio.format.shard import SEAL_SIZE
from recordio.progress import progress_bar
from recordio.reading.catalog import open_catalog
from recordio.reading.paths import Path, absolute
from recordio.storage import durable
from recordio.storage.files import File
from recordio.writing.folder import locked, sole_run
from recordio.writing.options import COMMIT_MODES, CommitMode
from recordio.writing.publishing import Delivery, publish, refuse_existing
from recordio.writing.workspace import FinishedShard

_BLOCK = 4 * 2**20


def merge(
    path: Path, inputs: Iterable[Path], *, mode: CommitMode = "create", progress: bool = True
) -> int:
    """Join datasets or lone shards into the dataset at `path`, and return the record count.

    Splits of one name are joined in the order of `inputs`. Each shard's digest is checked as it is
    copied. `mode` says what happens to a split that `path` already has.
    """
    path = absolute(path)
    one_of("mode", mode, COMMIT_MODES)
    if isinstance(inputs, str | os.PathLike):
        raise InvalidTypeError("inputs must be a list of paths.")
    catalogs = [open_catalog(each) for each in inputs]
    sources = [(c, split) for c in catalogs for name, split in c.splits.items() if name != "all"]
    if not sources:
        raise InvalidError("There is nothing to merge.")
    with locked(path) as folder:
        for _, split in sources:
            if mode == "create" and split.name in folder.splits():
                raise refuse_existing(path, split.name)

    deliveries = {split.name: Delivery(split.name, mode, [], {}) for _, split in sources}
    size = sum(shard.size for _, split in sources for shard in split.shards)
    copied = 0
    with sole_run(path, "all", "merge") as workspace:
        with storage_errors(path), progress_bar("Merging", size, progress) as advance:
            for catalog, split in sources:
                delivery = deliveries[split.name]
                delivery.metadata.update(split.metadata)
                for number in range(len(split.shards)):
                    file = catalog.open_shard(split.name, number).file
                    delivery.shards.append(_copy(file, workspace.done_path(copied), advance))
                    copied += 1
        with locked(path) as folder:
            workspace.release()
            folder.anchor_work()
            publish(folder, list(deliveries.values()), [workspace])
    return sum(split.num_examples for _, split in sources)


def _copy(source: File, path: str, advance: Callable[[int], None]) -> FinishedShard:
    target, digest = durable.Appender(path), hashlib.sha256()
    try:
        for offset in range(0, source.size, _BLOCK):
            block = source.read(offset, _BLOCK)
            digest.update(memoryview(block)[: max(0, source.size - SEAL_SIZE - offset)])
            target.append(block)
            advance(len(block))
        target.sync()
    finally:
        target.close()
    copy = FinishedShard.read(path)
    if digest.hexdigest() != copy.trailer.sha256:
        raise CorruptionError(
            f"{source.path} doesn't match its digest. Run `recordio verify` on it.", source.path
        )
    return copy
