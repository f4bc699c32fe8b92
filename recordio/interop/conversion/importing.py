"""Writing sources as splits of a dataset: each part is one task, and one commit publishes all."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recordio.errors import ExistsError
from recordio.interop.conversion import parts
from recordio.interop.conversion.formats import dataset
from recordio.interop.conversion.mixed_types import TypeWatch
from recordio.interop.conversion.options import ReadOptions
from recordio.interop.conversion.parts import Part, PartReader
from recordio.interop.conversion.pieces import Request, Runner, Source
from recordio.interop.conversion.workspace import holds_dataset
from recordio.reading.paths import absolute
from recordio.storage import durable
from recordio.writing.folder import Folder
from recordio.writing.parts import commit_splits, keep_labelled, labelled_parts
from recordio.writing.writer import Writer, write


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


def _write_part(
    dest: str, split: str, number: int, part: Part, label: str, mode: Any, options: dict[str, Any]
) -> tuple[int, TypeWatch]:
    workspace = Folder(absolute(dest)).workspace(split, "part", number)
    mode = "resume" if workspace.has_label(label) else mode
    with Writer(dest, split, mode=mode, part=number, **options) as writer:
        workspace.save_label(label)
        reader, watch = PartReader(part, writer.resumed), TypeWatch()
        with reader.naming_refusals():
            writer.write_many(watch.over(reader))
    return reader.count, watch


def _write_split(
    split: str, source: Source, output: Output, settings: object, run: Runner, stage: str
) -> tuple[list[str], int]:
    """Finish every part, and return their labels and the number of records."""
    groups = parts.divide(source.pieces, run, output.shard_size, output.shard_records)
    dest, options = output.dest, output.writer_options(source)
    labels = [parts.fingerprint(part, (settings, output.mode, options)) for part in groups]
    # Parts already keep the cores busy, and a lone one can use them for compressing.
    options["threads"] = 1 if len(groups) > 1 else None
    ours = labelled_parts(absolute(dest), split, labels)
    done = keep_labelled(absolute(dest), split, labels)
    tasks = [
        partial(_write_part, dest, split, number, part, labels[number], output.mode, options)
        for number, part in enumerate(groups)
        if number not in done
    ]
    records = sum(s.trailer.records for each in done.values() for s in each.finished_shards())
    results = run(f"{stage} {split}" + (" (resumed)" if ours else ""), tasks)
    TypeWatch.warn_of_mixed([watch for _, watch in results])
    return labels, records + sum(count for count, _ in results)


def shuffled(source: Source, seed: int, scratch: str, settings: object, run: Runner) -> Source:
    """A shuffle needs random access, so other sources are first written to a scratch dataset."""
    if source.is_shuffled:
        return source
    path = os.path.join(scratch, "unshuffled")
    if not holds_dataset(path, parts.fingerprint(source.pieces, settings)):
        bare = replace(source, metadata={})
        labels, _ = _write_split("records", bare, Output(path), settings, run, "Gathering")
        commit_splits(path, {"records": len(labels)}, "create")
    (staged,) = dataset.plan_splits(
        [path], None, None, Request(ReadOptions(), shuffle=seed)
    ).values()
    return replace(source, pieces=staged.pieces)


def write_splits(
    sources: Mapping[str, Source],
    output: Output,
    settings: object,
    run: Runner,
    check: Callable[[], None],
) -> dict[str, int]:
    """`check` has the last word before the commit."""
    labels, counts = {}, {}
    for split, source in sources.items():
        labels[split], counts[split] = _write_split(split, source, output, settings, run, "Writing")
    check()
    for split in sources:
        if len(labelled_parts(absolute(output.dest), split, labels[split])) < len(labels[split]):
            raise ExistsError(f"Another writer has replaced parts of {split!r} in {output.dest}.")
    commit_splits(absolute(output.dest), {s: len(labels[s]) for s in sources}, output.mode)
    return counts


def write_shard(split: str, options: dict[str, Any], part: Part, path: str) -> int:
    """One lone shard."""
    reader = PartReader(part)
    durable.remove(path)
    with reader.naming_refusals():
        return write(path, reader, split, **options)
