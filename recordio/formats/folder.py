"""A folder of files, each a record. Its subfolders, if it has any, are the classes."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recordio.errors import storage_errors
from recordio.formats.planning import files, pieces
from recordio.formats.planning.files import SourceError
from recordio.formats.planning.pieces import Piece, Source, SourceRequest

CLASSES_KEY = "class_names"
"""In the metadata: for each field of labels, the names that they number."""
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "_success"}
_IMAGE_ENDINGS = (
    *(".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".avif", ".heic"),
)


class _FolderFile(NamedTuple):
    name: str
    size: int
    modified: int


def entries(folder: str) -> list[os.DirEntry[str]]:
    """In sorted order, without hidden files and what operating systems leave behind."""
    with storage_errors(folder), os.scandir(folder) as found:
        kept = [e for e in found if not e.name.startswith(".") and e.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def split_folders(folder: str) -> dict[str, str]:
    """The subfolders by name, if each is named as splits are, with train first."""
    inner = [entry for entry in entries(folder) if entry.is_dir()]
    found = {entry.name.lower(): entry.path for entry in inner}
    if not found or not found.keys() <= _SPLIT_NAMES:
        return {}
    if len(found) < len(inner):
        raise SourceError(f"{folder} has two splits whose names differ only by case. Rename one.")
    _warn_of_loose_files(folder, "split's")
    return _train_first(found)


def split_files(paths: Sequence[str]) -> dict[str, list[str]]:
    """The files by split, with train first, if each one's name has a word that names a split."""
    found: dict[str, list[str]] = {}
    for path in paths:
        words = _SPLIT_NAMES.intersection(re.findall("[a-z]+", os.path.basename(path).lower()))
        if len(words) != 1:
            return {}
        found.setdefault(words.pop(), []).append(path)
    return _train_first(found)


def _train_first(splits: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(splits.items(), key=lambda item: not item[0].startswith("train")))


def class_names(folders: Sequence[str]) -> list[str]:
    return sorted({entry.name for folder in folders for entry in entries(folder) if entry.is_dir()})


def _walk(folder: str, prefix: str, parents: tuple[str, ...] = ()) -> Iterator[_FolderFile]:
    if (real := os.path.realpath(folder)) in parents:
        raise SourceError(f"{folder} is a link to a folder that contains it.")
    for entry in entries(folder):
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*parents, real))
            continue
        with storage_errors(entry.path):
            status = entry.stat()
        if not entry.is_file() or status.st_size > files.LONGEST_RECORD:
            raise SourceError(f"{entry.path} must be a regular file of under 2 GiB.")
        yield _FolderFile(prefix + entry.name, status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class _Files(Piece):
    members: Sequence[_FolderFile]
    field: str
    label: int | None

    @property
    def is_indexed(self) -> bool:
        return True

    def records(self) -> Iterator[Any]:
        label = {} if self.label is None else {"label": self.label}
        for number, member in enumerate(self.members):
            with storage_errors(self.place(number)), open(self.place(number), "rb") as file:
                yield {self.field: file.read(), **label, "path": member.name}

    def place(self, number: int) -> str:
        return os.path.join(self.path, self.members[number].name)

    def cut(self, start: int, stop: int) -> Piece:
        members = self.members[start:stop]
        size = sum(member.size for member in members)
        return dataclasses.replace(self, size=size, count=len(members), members=members)


def _divide(whole: _Files) -> Iterator[Piece]:
    start = size = 0
    for stop, member in enumerate(whole.members, 1):
        size += member.size
        if size >= pieces.PIECE_BYTES or stop == len(whole.members):
            yield whole.cut(start, stop)
            start, size = stop, 0


def _is_image(member: _FolderFile) -> bool:
    return member.name.lower().endswith(_IMAGE_ENDINGS)


def plan(paths: Sequence[str], request: SourceRequest) -> Source:
    found = class_names(paths)
    classes = list(request.known.get(CLASSES_KEY, {}).get("label") or found)
    if unknown := sorted(set(found) - set(classes)):
        raise SourceError(
            f"{paths[0]} has classes that the other splits lack: {files.shorten(unknown)}. "
            "Labels must mean the same in every split: convert the split that has every class "
            "first, or convert the folder that holds all the splits."
        )
    labels = {name: label for label, name in enumerate(classes)}
    groups: list[tuple[str, int | None, list[_FolderFile]]] = []
    for path in paths:
        inner = [entry for entry in entries(path) if entry.is_dir()]
        groups += [(path, labels[e.name], list(_walk(e.path, f"{e.name}/"))) for e in inner]
        if not inner:
            groups.append((path, None, list(_walk(path, ""))))
        else:
            _warn_of_loose_files(path, "class")
    members = [member for _, _, group in groups for member in group]
    others = [member.name for member in members if not _is_image(member)]
    field = "image" if 2 * len(others) < len(members) else "data"
    if field == "image" and others and request.options.format is None:
        _warn_of("not images (--format folder keeps them)", others)
        groups = [(path, label, list(filter(_is_image, group))) for path, label, group in groups]
    wholes = [_Files(path, 0, len(group), group, field, label) for path, label, group in groups]
    metadata = {CLASSES_KEY: {"label": classes}} if classes else {}
    return Source([piece for whole in wholes for piece in _divide(whole)], metadata)


def _warn_of_loose_files(folder: str, kind: str) -> None:
    if loose := [entry.name for entry in entries(folder) if not entry.is_dir()]:
        _warn_of(f"in {folder} but in no {kind} folder", loose)


def _warn_of(reason: str, names: list[str]) -> None:
    message = f"Left out {len(names)} of the files, which are {reason}: {files.shorten(names)}"
    warnings.warn(message, stacklevel=2)
