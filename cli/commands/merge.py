from enum import StrEnum
from typing import Annotated

import typer

import recordio

from ..output import JsonOption, ProgressOption, show, show_json
from ..storage_options import StorageOptions, parse_storage_options


class Mode(StrEnum):
    create = "create"
    append = "append"
    overwrite = "overwrite"


def run(
    out: Annotated[str, typer.Argument(help="The dataset to write.")],
    inputs: Annotated[list[str], typer.Argument(help="Datasets or shards, in order.")],
    mode: Annotated[Mode, typer.Option(help="What to do with a split that OUT has.")] = Mode.create,
    job: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Name this job, so that running it again adds nothing."),
    ] = None,
    storage_options: StorageOptions = None,
    progress: ProgressOption = True,
    as_json: JsonOption = False,
) -> None:
    """Join datasets by copying their shards, with no record re-encoded."""
    from recordio.storage.urls import redact

    options = parse_storage_options(storage_options)
    records = recordio.merge(
        out, inputs, mode=mode.value, job=job, progress=progress, storage_options=options
    )
    out = redact(out)
    if as_json:
        show_json({"path": out, "records": records})
    else:
        show([f"Merged {records:,} records into {out}."])
