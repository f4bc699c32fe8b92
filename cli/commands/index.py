from typing import Annotated

import typer

from ..output import JsonOption, show, show_json, table


def run(
    path: Annotated[str, typer.Argument(help="A TFDS folder, a TFRecord file, or a quoted glob.")],
    progress: Annotated[bool, typer.Option(help="Show a bar on a terminal.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Save where TFRecord files' records start, so that opening them needs no scan.

    Each file gets a hidden one beside it, which is ignored once the file changes.
    """
    from recordio.formats.identifying import identify_local
    from recordio.storage.paths import find

    files = identify_local(find(path)).save_offsets(progress)
    if as_json:
        show_json([file._asdict() for file in files])
        return
    rows = [(f.filename, f.num_examples, "saved" if f.written else "up to date") for f in files]
    show(table(["file", "records", "index"], rows))
