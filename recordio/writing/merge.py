"""`merge`: joins datasets by copying their shards unchanged."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from recordio.arguments import one_of
from recordio.contents import SplitInfo
from recordio.errors import (
    CorruptionError,
    InvalidError,
    InvalidTypeError,
    storage_errors,
)
from recordio.format.digest import Hasher
from recordio.format.shard import SEAL_SIZE
from recordio.progress import progress_bar
from recordio.reading.catalog import ShardCatalog, open_catalog
from recordio.reading.paths import Path, absolute
from recordio.storage import durable
from recordio.storage.files import File, blocks_of
from recordio.storage.urls import is_url
from recordio.writing.folder import locked, sole_run
from recordio.writing.options import COMMIT_MODES, CommitMode
from recordio.writing.publishing import Delivery, publish_run, refuse_existing
from recordio.writing.workspace import FinishedShard

_Sources = list[tuple[ShardCatalog, SplitInfo]]


def merge(
    out: Path,
    inputs: Iterable[Path],
    *,
    mode: CommitMode = "create",
    progress: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> int:
    """Join datasets or lone shards into the dataset at `out`, and return the record count.

    Splits of one name are joined in the order of `inputs`. Each shard's digest is checked as it is
    copied. `mode` says what happens to a split that `out` already has. `storage_options`
    serve every path that is a URL.
    """
    one_of("mode", mode, COMMIT_MODES)
    if isinstance(inputs, str | os.PathLike):
        raise InvalidTypeError("inputs must be a list of paths.")
    catalogs = [open_catalog(each, storage_options) for each in inputs]
    sources = [(c, split) for c in catalogs for name, split in c.splits.items() if name != "all"]
    if not sources:
        raise InvalidError("There is nothing to merge.")
    deliveries = {split.name: Delivery(split.name, mode, [], {}) for _, split in sources}
    for _, split in sources:
        deliveries[split.name].metadata.update(split.metadata)
    if is_url(out):
        from recordio.writing.remote_folder import RemoteFolder
        from recordio.writing.remote_parts import RemoteMerge

        remote = RemoteFolder(out, storage_options)
        with storage_errors(remote.path), closing(RemoteMerge(remote, deliveries, mode)) as target:
            for name, shard in _copies(sources, target.copy_path, progress):
                target.spools[name].send(shard)
            target.publish(list(deliveries.values()))
    else:
        _merge_locally(absolute(out), sources, deliveries, progress)
    return sum(split.num_examples for _, split in sources)


def _merge_locally(
    path: str, sources: _Sources, deliveries: dict[str, Delivery], progress: bool
) -> None:
    with locked(path) as folder:
        for _, split in sources:
            if deliveries[split.name].mode == "create" and split.name in folder.splits():
                raise refuse_existing(path, split.name)

    with sole_run(path, "all", "merge") as workspace:
        with storage_errors(path):
            for name, shard in _copies(sources, workspace.done_path, progress):
                deliveries[name].shards.append(shard)
        publish_run(path, list(deliveries.values()), workspace)


def _copies(
    sources: _Sources, path_of: Callable[[int], str], progress: bool
) -> Iterator[tuple[str, FinishedShard]]:
    """Each shard's split, and a checked copy of the shard."""
    size = sum(shard.size for _, split in sources for shard in split.shards)
    shards = ((c, split.name, n) for c, split in sources for n in range(len(split.shards)))
    with progress_bar("Merging", size, progress) as advance:
        for copied, (catalog, name, number) in enumerate(shards):
            yield name, _copy(catalog.open_shard(name, number).file, path_of(copied), advance)


def _copy(source: File, path: str, advance: Callable[[int], None]) -> FinishedShard:
    target, hasher = durable.Appender(path), Hasher()
    try:
        for block in blocks_of(source):
            offset = target.size
            hasher.update(memoryview(block)[: max(0, source.size - SEAL_SIZE - offset)])
            target.append(block)
            advance(len(block))
        target.sync()
    finally:
        target.close()
    copy = FinishedShard.read(path)
    if hasher.finish().hex() != copy.trailer.digest:
        raise CorruptionError(
            f"{source.path} doesn't match its digest. Run `recordio verify` on it.", source.path
        )
    return copy
