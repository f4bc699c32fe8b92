"""The output of a repair while it is unfinished, so that a killed repair can be run again.

Before any file moves into the output folder, a list in its work folder names them all, with their
sizes. The list goes last. While it is there, the next repair removes those files and starts again.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from recordio.errors import Error
from recordio.ondisk import documents
from recordio.ondisk.index import MAX_INDEX_SIZE
from recordio.ondisk.names import WORK_FOLDER
from recordio.storage import durable
from recordio.storage.files import LocalFile
from recordio.writing.local.folder import locked, sole_run
from recordio.writing.workspace import Workspace


def _list_path(out: str) -> str:
    return os.path.join(out, WORK_FOLDER, "repaired.json")


def left_by_killed_repair(out: str) -> set[str]:
    """The names in `out` that a new repair may replace. A file of another size is not one."""
    try:
        sizes = documents.load(LocalFile(_list_path(out)).read(0, MAX_INDEX_SIZE))
    except (Error, ValueError):
        sizes = {}
    listed = (name for name in os.listdir(out) if name in sizes)
    return {WORK_FOLDER, *(name for name in listed if size_of(out, name) == sizes[name])}


def size_of(folder: str, name: str) -> int:
    """Of a file, or of all the files in a folder."""
    path = os.path.join(folder, name)
    if os.path.isdir(path) and not os.path.islink(path):
        return sum(size_of(path, inner) for inner in os.listdir(path))
    return os.lstat(path).st_size


@contextmanager
def drafting(out: str) -> Iterator[Workspace]:
    """An empty workspace in `out`, with what a killed repair left cleared away."""
    with sole_run(out, "all", "repair") as workspace:
        for name in left_by_killed_repair(out) - {WORK_FOLDER}:
            durable.remove(os.path.join(out, name))
        yield workspace
    with locked(out), suppress(FileNotFoundError):
        os.unlink(_list_path(out))


def announce(out: str, sizes: Mapping[str, int]) -> None:
    """Call this before the files of these names and sizes move into `out`."""
    durable.replace_file(_list_path(out), documents.dump(sizes).encode(), _list_path(out) + ".new")
