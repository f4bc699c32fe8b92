"""From what a user names to a folder or a list of files."""

import errno
import glob
import os
import re
from collections.abc import Iterable

from recordio.errors import InvalidError, InvalidTypeError, NotFoundError
from recordio.format.index import INDEX_NAME
from recordio.storage.urls import Url, is_url

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def absolute(path: Path) -> str:
    """Absolute, so that it holds after a change of directory and in another process."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"A path must be text or a Path, not {path!r:.200}.")
    if not os.fspath(path):
        raise InvalidError("The path is empty.")
    if is_url(path):
        raise InvalidError(f"{Url.parse(path)} is a URL, and this works only on local files.")
    if isinstance(path, str):
        path = path.removeprefix("file://")
    refuse_folded_url(path)
    return os.path.abspath(os.path.expanduser(path))


def refuse_folded_url(path: Path) -> None:
    """pathlib makes one slash of a URL's two, which would send a store's data to a local folder."""
    start = re.match(r"[a-z][a-z0-9+]+:/(?!/)", os.fspath(path))
    if start and not os.path.isdir(start[0]):
        raise InvalidError(f"A Path can't hold a URL such as {start[0]}/... Pass it as text.")


def find(paths: Paths) -> str | list[str]:
    """A dataset's folder; or files, in the order given and with each glob's matches sorted."""
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        path = absolute(paths)
        if os.path.isdir(path):
            return path
        if os.path.basename(path) == INDEX_NAME and os.path.isfile(path):
            return os.path.dirname(path)
        paths = [paths]
    files = [file for path in paths for file in _expand(path)]
    if not files:
        raise InvalidError("The list of files is empty.")
    for file in files:
        if os.path.isdir(file):
            raise InvalidError(
                f"{file} is a folder, and a list or glob holds only files. "
                "Join datasets with recordio.concat or `recordio merge`."
            )
    return files


def _expand(path: Path) -> list[str]:
    if os.path.lexists(absolute(path)):
        return [absolute(path)]
    pattern = os.path.expanduser(path).removeprefix("file://")
    matches = [absolute(match) for match in glob.glob(pattern, recursive=True)]
    # A glob such as "data/*" means the shards, not their index.
    matches = [match for match in matches if os.path.basename(match) != INDEX_NAME]
    if not matches:
        reason = "No file matches" if glob.has_magic(pattern) else "No such dataset or file"
        raise NotFoundError(errno.ENOENT, reason, pattern)
    return sorted(matches, key=natural_order)


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts part-9 before part-10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], name
