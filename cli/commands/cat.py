from itertools import islice
from typing import Annotated

import typer

import recordio

from ..output import PathArgument, show


def run(
    path: PathArgument,
    split: Annotated[str | None, typer.Argument(help="Such as 'train[4:9]'.")] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=0, help="Print at most this many.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--columns", help="Print only this field. May be repeated.")
    ] = None,
) -> None:
    """Print records as JSON Lines.

    Bytes print as text if they are UTF-8, or else as {"base64": ...}.
    """
    from ..json_values import json_line

    show(map(json_line, islice(recordio.open(path, split, columns=columns), limit)))
