"""From planned sources to the destination: a dataset, or one file. Either appears all at once."""

import hashlib
import os
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from recordio.errors import Error, ExistsError, InvalidError, NotFoundError, storage_errors
from recordio.format.index import INDEX_NAME
from recordio.format.names import check_split_name
from recordio.interop.conversion import exporting, importing, parts
from recordio.interop.conversion.files import SourceError
from recordio.interop.conversion.importing import Output
from recordio.interop.conversion.pieces import Request, Runner, Source
from recordio.interop.conversion.sources import only_split
from recordio.interop.conversion.workspace import BAD_INPUT, holds_dataset, workspace
from recordio.opening import info
from recordio.reading.paths import absolute
from recordio.storage import durable
from recordio.storage.urls import Url, is_url
from recordio.writing.merge import merge
from recordio.writing.parts import discard_parts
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
        return parts.fingerprint(pieces, (self.settings, summary))

    def check_unchanged(self, sources: dict[str, Source], fingerprint: str) -> None:
        if self.fingerprint(sources) != fingerprint:
            raise SourceError(f"{self.name} changed while it was being converted.")

    def ordered(self, source: Source, scratch: str) -> Source:
        if self.request.shuffle is None:
            return source
        return importing.shuffled(source, self.request.shuffle, scratch, self.settings, self.run)


def _existing_splits(dest: str, storage_options: Any) -> dict[str, dict[str, Any]]:
    """The metadata of each."""
    if not is_url(dest):
        if os.path.isfile(absolute(dest)):
            raise ExistsError(f"{dest} is a file. The last path names the dataset to write.")
        if not os.path.exists(os.path.join(absolute(dest), INDEX_NAME)):
            return {}
    try:
        splits = info(dest, storage_options=storage_options).splits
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
            raise InvalidError(f"The selection spans {split}. Use --split to name it.")
        if check_split_name(split) in existing and mode == "create":
            raise refuse_existing(dest, split)
    write = _upload_splits if is_url(dest) else _write_splits
    return _warn_of_empty(job.name, write(job, sources))


def _is_mendable(sources: dict[str, Source]) -> bool:
    """Whether finished parts could outlast the mending of a bad row, which changes one file."""
    pieces = [piece for source in sources.values() for piece in source.pieces]
    has_several_parts = sum(piece.size for piece in pieces) > parts.LEAST_PART_BYTES
    return has_several_parts and len({piece.path for piece in pieces}) > 1


def _stage(url: str, splits: Collection[str]) -> str:
    """Where a result waits to be uploaded. Unlike the temporary folder, this survives a restart."""
    digest = hashlib.sha256(repr((url, list(splits))).encode()).hexdigest()[:16]
    return absolute(f"~/.cache/recordio/converting/{digest}")


def _upload_splits(job: Job, sources: dict[str, Source]) -> dict[str, int]:
    dest, mode = job.output.dest, cast(Any, job.output.mode)
    stage, fingerprint = _stage(dest, sources), job.fingerprint(sources)
    with workspace(stage, dest, fingerprint, _is_mendable(sources)):
        local = replace(job.output, dest=os.path.join(stage, "dataset"), mode="create")
        if not holds_dataset(local.dest, fingerprint):
            _write_splits(replace(job, output=local), sources, dest)
        options = job.request.options.storage_options
        upload = partial(merge, mode=mode, progress=False, storage_options=options)
        job.run("Uploading", [partial(upload, dest, [local.dest])])
        return {name: split.num_examples for name, split in info(local.dest).splits.items()}


def _write_splits(job: Job, sources: dict[str, Source], name: str | None = None) -> dict[str, int]:
    """`name` is what messages call the destination, if not its path."""
    dest, is_mendable = job.output.dest, _is_mendable(sources)
    fingerprint, is_new = job.fingerprint(sources), not os.path.exists(absolute(dest))
    scratch = {split: _scratch(dest, split) for split in sources}
    try:
        with ExitStack() as stack:
            for folder in scratch.values():
                stack.enter_context(workspace(folder, name or dest, fingerprint, is_mendable))
            try:
                ordered = {s: job.ordered(source, scratch[s]) for s, source in sources.items()}
                check = partial(job.check_unchanged, sources, fingerprint)
                return importing.write_splits(ordered, job.output, job.settings, job.run, check)
            except BAD_INPUT:
                with suppress(Error):
                    for split in () if is_mendable else sources:
                        discard_parts(absolute(dest), split)
                raise
    except BAD_INPUT:
        if is_new:
            with suppress(OSError):
                os.rmdir(absolute(dest))
        raise


def _store(job: Job) -> Any:
    from recordio.storage.store import Store

    return Store(job.request.options.storage_options)


def _refuse_to_replace(job: Job, to: str) -> None:
    dest = job.output.dest
    if is_url(dest):
        exists = _store(job).size(Url.parse(dest)) is not None
    elif os.path.isdir(absolute(dest)):
        raise ExistsError(f"{dest} is a folder. Name the {to} file to write.")
    else:
        exists = os.path.lexists(absolute(dest))
    if exists and job.output.mode != "overwrite":
        raise ExistsError(
            f"{dest} exists, and as the last path it is the destination. To replace it, set the "
            "mode to 'overwrite'."
        )


def write_file(job: Job, to: str) -> dict[str, int]:
    dest = job.output.dest
    if job.output.mode == "append":
        raise InvalidError(f"{dest} is one file, which can't be appended to.")
    _refuse_to_replace(job, to)
    sources = job.plan(job.request)
    source, split = only_split(job.name, sources), next(iter(sources))
    folder, name = os.path.split(dest if is_url(dest) else absolute(dest))
    scratch = _stage(dest, ()) if is_url(dest) else os.path.join(folder, f".{name}.converting")
    draft, fingerprint = os.path.join(scratch, f"new-{name}"), job.fingerprint(sources)
    with workspace(scratch, dest, fingerprint, _is_mendable(sources)):
        source = job.ordered(source, scratch)
        if to == "recordio":
            options = job.output.writer_options(source)
            task = partial(importing.write_shard, split, options, source.pieces, draft)
            (count,) = job.run("Writing", [task])
        else:
            count = exporting.write_file(source.pieces, to, draft, job.settings, job.run)
        job.check_unchanged(sources, fingerprint)
        _refuse_to_replace(job, to)
        with storage_errors(dest):
            if is_url(dest):
                _store(job).upload(Url.parse(dest), draft)
            else:
                durable.rename(draft, absolute(dest))
                durable.sync_folder(folder)
    return _warn_of_empty(job.name, {split: count})
