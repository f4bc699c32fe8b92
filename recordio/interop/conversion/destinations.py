"""From planned sources to the destination: a dataset, or one file. Either appears all at once."""

import hashlib
import os
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import recordio
from recordio.errors import Error, ExistsError, InvalidError, NotFoundError, storage_errors
from recordio.format.names import check_split_name
from recordio.interop.conversion import exporting, importing, parts
from recordio.interop.conversion.importing import Output
from recordio.interop.conversion.pieces import Request, Runner, Source
from recordio.interop.conversion.sources import only_split
from recordio.interop.conversion.workspace import BAD_INPUT, workspace
from recordio.reading.paths import absolute
from recordio.storage import durable
from recordio.storage.urls import is_url
from recordio.writing.publishing import refuse_existing


@dataclass(frozen=True)
class Job:
    """`plan` gives the sources by split. `settings` is every option that shapes the result."""

    name: str
    plan: Callable[[Request], dict[str, Source]]
    request: Request
    output: Output
    settings: object

    @property
    def run(self) -> Runner:
        return self.request.run

    def fingerprint(self, sources: dict[str, Source]) -> str:
        pieces = [piece for source in sources.values() for piece in source.pieces]
        summary = [(name, len(s.pieces), s.metadata) for name, s in sources.items()]
        return parts.fingerprint(pieces, (recordio.__version__, self.settings, summary))

    def check_unchanged(self, sources: dict[str, Source], fingerprint: str) -> None:
        if self.fingerprint(sources) != fingerprint:
            raise InvalidError(f"{self.name} changed while it was being converted.")

    def ordered(self, source: Source, scratch: str, fingerprint: str) -> Source:
        if self.request.shuffle is None:
            return source
        return importing.shuffled(source, self.request.shuffle, scratch, fingerprint, self.run)


def _existing_splits(dest: str, storage_options: Any) -> dict[str, dict[str, Any]]:
    """The metadata of each."""
    if not is_url(dest):
        if os.path.isfile(absolute(dest)):
            raise ExistsError(f"{dest} is a file. The last path names the dataset to write.")
        if not os.path.exists(os.path.join(absolute(dest), "index.json")):
            return {}
    try:
        splits = recordio.info(dest, storage_options=storage_options).splits
        return {name: split.metadata for name, split in splits.items()}
    except NotFoundError:
        return {}


def _scratch(dest: str, split: str) -> str:
    """Within the dataset, as that disk is the one known to have room."""
    return os.path.join(absolute(dest), f".converting-{split}")


def _warn_of_empty(name: str, counts: dict[str, int]) -> dict[str, int]:
    if not any(counts.values()):
        warnings.warn(f"{name} gave no records.", stacklevel=4)
    return counts


def write_dataset(job: Job) -> dict[str, int]:
    dest, mode = job.output.dest, job.output.mode
    existing = _existing_splits(dest, job.request.options.storage_options)

    def known(replaced: Collection[str]) -> dict[str, Any]:
        kept = (each for name, each in existing.items() if mode == "append" or name not in replaced)
        return {key: value for metadata in kept for key, value in metadata.items()}

    sources = job.plan(replace(job.request, metadata_besides=known))
    for split in sources:
        if "+" in split:
            raise InvalidError(
                f"The selection spans {split}. Use --select, and --split to name it."
            )
        if check_split_name(split) in existing and mode == "create":
            raise refuse_existing(dest, split)
    write = _upload_splits if is_url(dest) else _write_splits
    return _warn_of_empty(job.name, write(job, sources))


def _upload_splits(job: Job, sources: dict[str, Source]) -> dict[str, int]:
    """By way of a local dataset, where the work survives a kill."""
    dest, mode = job.output.dest, cast(Any, job.output.mode)
    digest = hashlib.sha256(repr((dest, list(sources))).encode()).hexdigest()[:16]
    stage = absolute(f"~/.cache/recordio/converting/{digest}")
    with workspace(stage, dest, job.fingerprint(sources)):
        local = replace(job.output, dest=os.path.join(stage, "dataset"), mode="create")
        if not _existing_splits(local.dest, None):
            _write_splits(replace(job, output=local), sources)
        options = job.request.options.storage_options
        recordio.merge(dest, [local.dest], mode=mode, progress=False, storage_options=options)
        return {name: s.num_examples for name, s in recordio.info(local.dest).splits.items()}


def _write_splits(job: Job, sources: dict[str, Source]) -> dict[str, int]:
    dest = job.output.dest
    fingerprint, is_new = job.fingerprint(sources), not os.path.exists(absolute(dest))
    try:
        with ExitStack() as stack:
            for split in sources:
                stack.enter_context(workspace(_scratch(dest, split), dest, fingerprint))
            try:
                ordered = {
                    s: job.ordered(sources[s], _scratch(dest, s), fingerprint) for s in sources
                }
                check = partial(job.check_unchanged, sources, fingerprint)
                counts = importing.write_splits(ordered, job.output, fingerprint, job.run, check)
            except BAD_INPUT:
                with suppress(Error):
                    importing.discard(dest, list(sources))
                raise
    except BAD_INPUT:
        if is_new:
            with suppress(OSError):
                os.rmdir(absolute(dest))
        raise
    return counts


def write_file(job: Job, to: str) -> dict[str, int]:
    dest = job.output.dest
    if is_url(dest):
        raise InvalidError(f"{dest} is one file, and only a dataset can be converted to a URL.")
    if job.output.mode == "append":
        raise InvalidError(f"{dest} is one file, which can't be appended to.")
    path = absolute(dest)

    def refuse_to_replace() -> None:
        if os.path.isdir(path):
            raise ExistsError(f"{dest} is a folder. Name the {to} file to write.")
        if os.path.lexists(path) and job.output.mode != "overwrite":
            raise ExistsError(f"{dest} exists. To replace it, set the mode to 'overwrite'.")

    refuse_to_replace()
    sources = job.plan(job.request)
    source, split = only_split(job.name, sources), next(iter(sources))
    folder, name = os.path.split(path)
    scratch, fingerprint = os.path.join(folder, f".{name}.converting"), job.fingerprint(sources)
    draft = os.path.join(scratch, f"new-{name}")
    with workspace(scratch, dest, fingerprint):
        source = job.ordered(source, scratch, fingerprint)
        if to == "recordio":
            options = job.output.writer_options(source)
            task = partial(importing.write_shard, split, options, source.pieces, draft)
            (count,) = job.run("Writing", [task])
        else:
            count = exporting.write_file(source.pieces, to, draft, job.run)
        job.check_unchanged(sources, fingerprint)
        refuse_to_replace()
        with storage_errors(dest):
            durable.rename(draft, path)
            durable.sync_folder(folder)
    return _warn_of_empty(job.name, {split: count})
