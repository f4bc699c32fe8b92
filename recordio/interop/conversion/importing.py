"""Writing sources as splits of a dataset: each part is one task, and one commit publishes all."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import recordio
from recordio.errors import InvalidError, storage_errors
from recordio.interop.conversion import parts
from recordio.interop.conversion.formats import dataset
from recordio.interop.conversion.mixed_types import TypeWatch
from recordio.interop.conversion.options import ReadOptions
from recordio.interop.conversion.parts import Part, PartReader
from recordio.interop.conversion.pieces import Request, Runner, Source
from recordio.reading.paths import absolute
from recordio.storage import durable
from recordio.writing.folder import Folder
from recordio.writing.parts import commit_splits, discard_parts, finished_parts
from recordio.writing.workspace import Workspace


@dataclass(frozen=True)
class Output:
    """Where and how splits are written. A `compression` of "keep" follows the source."""

    dest: str
    mode: str = "create"
    shard_size: int | None = None
    shard_records: int | None = None
    compression: str | None = None
    metadata: Mapping[str, Any] | None = None

    def writer_options(self, source: Source) -> dict[str, Any]:
        return {
            "shard_size": self.shard_size,
            "shard_records": self.shard_records,
            "codec": source.codec,
            "compression": source.compression if self.compression == "keep" else self.compression,
            "metadata": {**source.metadata, **(self.metadata or {})},
        }


def _workspace(dest: str, split: str, number: int) -> Workspace:
    return Folder(absolute(dest)).workspace(split, "part", number)


def _belongs_to(job: str, workspace: Workspace) -> bool:
    """Any writer can leave a part behind, so each of ours is labelled with its job."""
    label = Path(workspace.label_path)
    return label.is_file() and label.read_bytes() == job.encode() and workspace.load()


def _write_part(
    dest: str, split: str, number: int, part: Part, job: str, mode: Any, options: dict[str, Any]
) -> tuple[int, TypeWatch]:
    workspace = _workspace(dest, split, number)
    mode = "resume" if _belongs_to(job, workspace) else mode
    with recordio.Writer(dest, split, mode=mode, part=number, **options) as writer:
        # Losing the label only costs a rerun, so it isn't synced.
        with storage_errors(dest):
            Path(workspace.label_path).write_text(job)
        reader, watch = PartReader(part, writer.resumed), TypeWatch()
        with reader.naming_refusals():
            writer.write_many(watch.over(reader))
    return reader.count, watch


def _write_split(
    split: str, source: Source, output: Output, job: str, run: Runner, stage: str
) -> tuple[int, int]:
    """Finish every part, and return the numbers of parts and of records."""
    groups = parts.divide(source.pieces, run, output.shard_size, output.shard_records)
    dest, options = output.dest, output.writer_options(source)
    # Parts already keep the cores busy, and a lone one can use them for compressing.
    options["threads"] = 1 if len(groups) > 1 else None
    ours = {n for n in range(len(groups)) if _belongs_to(job, _workspace(dest, split, n))}
    discard_parts(absolute(dest), split, keep=ours)
    done = finished_parts(absolute(dest), split)
    tasks = [
        partial(_write_part, dest, split, number, part, job, output.mode, options)
        for number, part in enumerate(groups)
        if number not in done
    ]
    records = sum(s.trailer.records for each in done.values() for s in each.finished_shards())
    results = run(f"{stage} {split}" + (" (resumed)" if ours else ""), tasks)
    TypeWatch.warn_of_mixed([watch for _, watch in results])
    return len(groups), records + sum(count for count, _ in results)


def shuffled(source: Source, seed: int, scratch: str, job: str, run: Runner) -> Source:
    """A shuffle needs random access, so other sources are first written to a scratch dataset."""
    if source.is_shuffled:
        return source
    path = os.path.join(scratch, "unshuffled")
    if not os.path.exists(os.path.join(path, "index.json")):
        bare = replace(source, metadata={})
        count, _ = _write_split("records", bare, Output(path), job, run, "Gathering")
        commit_splits(path, {"records": count}, "create")
    (staged,) = dataset.plan_splits(
        [path], None, None, Request(ReadOptions(), shuffle=seed)
    ).values()
    return replace(source, pieces=staged.pieces)


def write_splits(
    sources: Mapping[str, Source], output: Output, job: str, run: Runner, check: Callable[[], None]
) -> dict[str, int]:
    """`check` has the last word before the commit."""
    written = {
        split: _write_split(split, source, output, job, run, "Writing")
        for split, source in sources.items()
    }
    check()
    for split, (count, _) in written.items():
        if not all(_belongs_to(job, _workspace(output.dest, split, n)) for n in range(count)):
            raise InvalidError(f"Another writer has replaced parts of {split!r} in {output.dest}.")
    commit_splits(
        absolute(output.dest), {s: count for s, (count, _) in written.items()}, output.mode
    )
    return {split: records for split, (_, records) in written.items()}


def discard(dest: str, splits: Sequence[str]) -> None:
    for split in splits:
        discard_parts(absolute(dest), split)


def write_shard(split: str, options: dict[str, Any], part: Part, path: str) -> int:
    """One lone shard."""
    reader = PartReader(part)
    durable.remove(path)
    with reader.naming_refusals():
        return recordio.write(path, reader, split, **options)
