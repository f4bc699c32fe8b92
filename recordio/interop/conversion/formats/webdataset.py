"""WebDataset: in a tar, neighbours whose names agree up to the first dot form one record."""

import json
import posixpath
import tarfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgpack

from recordio.errors import CorruptionError
from recordio.interop.conversion import files
from recordio.interop.conversion.files import SourceError
from recordio.interop.conversion.formats import numpy
from recordio.interop.conversion.pieces import Piece, Request, Source

# Everything else stays as bytes: images stay encoded, and pickles are never loaded.
_DECODERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("txt", "text", "transcript"), bytes.decode),
    **dict.fromkeys(("cls", "cls2", "index", "inx"), int),
    **dict.fromkeys(("json", "jsn"), json.loads),
    **dict.fromkeys(("mp", "msg"), lambda data: msgpack.unpackb(data, strict_map_key=False)),
    "npy": numpy.load,
}


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and drops the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"{error} at byte {archive.offset}") from None


@dataclass(frozen=True)
class _Tar(Piece):
    undecoded: Collection[str]

    def records(self) -> Iterator[Any]:
        record: dict[str, Any] = {}
        for name, data in self._members():
            folder, base = posixpath.split(name)
            stem, _, field = base.partition(".")
            key, field = posixpath.join(folder, stem), field.lower()
            if record.get("__key__") != key:
                if record:
                    yield record
                record = {"__key__": key}
            if field in record:
                raise SourceError(f"{self.path}: {name!r} is there twice.")
            record[field] = self._decode(name, field, data)
        if record:
            yield record

    def _decode(self, name: str, field: str, data: bytes) -> Any:
        decoder = _DECODERS.get(field.rpartition(".")[2])
        if decoder is None or field in self.undecoded:
            return data
        try:
            return decoder(data)
        except (ValueError, TypeError, EOFError, RecursionError) as error:
            raise SourceError(
                f"{self.path}: {name!r} can't be decoded: {error}. "
                f"To keep such members as they are, use --types {field}=bytes."
            ) from None

    def _members(self) -> Iterator[tuple[str, bytes]]:
        try:
            with files.open_binary(self.path) as file:
                with tarfile.open(fileobj=file, mode="r:", tarinfo=_StrictHeader) as archive:
                    while member := archive.next():
                        # tarfile would otherwise remember every member.
                        archive.members.clear()  # type: ignore[attr-defined]
                        if self._is_field(member) and (content := archive.extractfile(member)):
                            yield member.name, content.read()
                # Reading on also brings gzip to its checksum.
                while rest := file.read(1 << 20):
                    if rest.strip(b"\0"):
                        raise tarfile.ReadError("data follows its end, as when tars are joined")
        except tarfile.TarError as error:
            message = f"{self.path} is damaged, cut short or no tar file: {error}."
            raise CorruptionError(message, self.path) from error

    def _is_field(self, member: tarfile.TarInfo) -> bool:
        base = posixpath.basename(member.name)
        if base.startswith(".") or "." not in base:
            return False
        if member.islnk() or member.issym():
            raise SourceError(
                f"{self.path}: {member.name!r} is a link, with no content of its own. "
                "Make the tar with --dereference and --hard-dereference."
            )
        return member.isreg()


def plan(paths: Sequence[str], request: Request) -> Source:
    undecoded = sorted(name for name, kind in request.options.types.items() if kind != "json")
    return Source([_Tar(path, files.content_size(path), None, undecoded) for path in paths])
