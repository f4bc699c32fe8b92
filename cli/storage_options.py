"""`--storage-options`, for every command that takes a URL."""

import json
from typing import Annotated, Any

import typer

StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-options",
        metavar="KEY=VALUE",
        help="For a URL: an argument for fsspec, such as anon=true. May be repeated.",
    ),
]

# A key made only of digits is still text.
_TEXTS = ("key", "secret", "token", "username", "password", "project", "profile")


def parse_storage_options(pairs: list[str] | None) -> dict[str, Any] | None:
    """A value is JSON if it reads as that, and otherwise text."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (equals and name.isidentifier()):
            # It isn't quoted, as it may be a secret.
            raise typer.BadParameter("write each as KEY=VALUE", param_hint="--storage-options")
        try:
            value = json.loads({"True": "true", "False": "false"}.get(text, text))
        except (ValueError, RecursionError):
            value = text
        options[name] = text if name in _TEXTS and not isinstance(value, dict) else value
    return options or None
