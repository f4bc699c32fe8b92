"""Opening source files, so that every format treats gzip, text and failures alike."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from recordio.errors import CorruptionError, InvalidError, storage_errors
from recordio.interop.conversion.options import ReadOptions
from recordio.storage import urls

# No record can be larger, so text that runs on for longer without ending one is refused.
LONGEST_RECORD = 2**31 - 1
_GZIP_MAGIC = b"\x1f\x8b\x08"
_TYPICAL_GZIP_RATIO = 3


def refuse_credentials(path: str) -> None:
    """Conversion names its paths in messages and in the notes that it resumes from."""
    if urls.is_url(path) and ((url := urls.Url.parse(path)).user or url.query):
        raise InvalidError(
            f"{url} has a user or a query, which can't be used here. Put credentials in the "
            "storage options, or fetch the dataset first with `recordio merge`."
        )


def is_gzip(path: str) -> bool:
    with storage_errors(path), open(path, "rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def content_size(path: str) -> int:
    """The bytes that reading will give: a guess, for a gzip file."""
    return (_TYPICAL_GZIP_RATIO if is_gzip(path) else 1) * os.path.getsize(path)


@contextmanager
def open_binary(path: str) -> Iterator[IO[bytes]]:
    with storage_errors(path):
        try:
            with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
                yield cast(IO[bytes], file)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            message = f"{path}: the file is damaged or cut short: {error}."
            raise CorruptionError(message, path) from error


@contextmanager
def open_text(path: str, options: ReadOptions) -> Iterator[IO[str]]:
    """The text, less any byte order mark, with its line ends as they are."""
    with open_binary(path) as file, as_text(file, path, options) as text:
        yield text


@contextmanager
def as_text(file: IO[bytes], path: str, options: ReadOptions) -> Iterator[IO[str]]:
    encoding = "utf-8-sig" if options.is_utf8 else options.encoding
    try:
        yield io.TextIOWrapper(file, encoding, newline="")
    except UnicodeDecodeError as error:
        # Text is decoded in blocks, so the error itself doesn't know its line.
        with open_binary(path) as again:
            lines = enumerate(io.TextIOWrapper(again, encoding, "replace"), 1)
            line = next((number for number, text in lines if "\ufffd" in text), 1)
        raise not_text(path, line, options) from error
    except UnicodeError as error:
        raise not_text(path, 1, options) from error


def not_text(path: str, line: int, options: ReadOptions) -> InvalidError:
    return InvalidError(
        f"{path}: line {line} is not {options.encoding} text. Name the file's encoding with "
        "--encoding: Windows programs often save cp1252 or utf-16."
    )


def shorten(value: object) -> str:
    """A value as it may appear in a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
