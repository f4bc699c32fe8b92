"""WebDataset: in a tar, neighbours whose names agree up to the first dot form one record."""

import json
import posixpath
import tarfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, Self

import msgpack

from recordio.errors import CorruptionError
from recordio.formats import numpy
from recordio.formats.planning import files
from recordio.formats.planning.files import SourceError
from recordio.formats.planning.pieces import Piece, Source, SourceRequest
from recordio.records.field_path import path_of

# Everything else stays as bytes: images stay encoded, and pickles are never loaded.
_DECODERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("txt", "text", "transcript"), bytes.decode),
    **dict.fromkeys(("cls", "cls2", "index", "inx"), int),
    **dict.fromkeys(("json", "jsn"), json.loads),
    **dict.fromkeys(("mp", "msg"), lambda data: msgpack.unpackb(data, strict_map_key=False)),
    "npy": numpy.load,
}
_EXTENDED_HEADERS = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)
_LONGEST_HEADER = 16 << 20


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

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read a name of any length that is claimed."""
        if self.type in _EXTENDED_HEADERS and self.size > _LONGEST_HEADER:
            raise tarfile.ReadError(f"the header at byte {self.offset} claims {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


@dataclass(frozen=True)
class _Tar(Piece):
    undecoded: Collection[str]
    columns: Sequence[str] | None

    def records(self) -> Iterator[Any]:
        record: dict[str, Any] = {}
        for name, key, field, data in self._members():
            if record.get("__key__") != key:
                if record:
                    yield record
                record = {"__key__": key}
            if field in record:
                raise SourceError(f"{self.path}: {name!r} is there twice.")
            record[field] = None if data is None else self._decode(name, field, data)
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

    def _members(self) -> Iterator[tuple[str, str, str, bytes | None]]:
        """Each one's name, key, field and content. A field that `columns` drops is not read."""
        wanted = {field for name in self.columns or () for field in (name, path_of(name)[0])}
        last_key, size = None, 0
        try:
            with files.open_binary(self.path) as file:
                for member, content in self._fields_in(file):
                    folder, base = posixpath.split(member.name)
                    stem, _, field = base.partition(".")
                    key, field = posixpath.join(folder, stem), field.lower()
                    is_wanted = not wanted or field in wanted
                    last_key, size = key, size * (key == last_key) + member.size * is_wanted
                    files.check_size(f"{self.path}: the record {key!r}", size)
                    yield member.name, key, field, content.read() if is_wanted else None
        except tarfile.TarError as error:
            message = f"{self.path} is damaged, cut short or no tar file: {error}."
            raise CorruptionError(message, self.path) from error

    def _fields_in(self, file: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
        with tarfile.open(fileobj=file, mode="r:", tarinfo=_StrictHeader) as archive:
            while member := archive.next():
                # tarfile would otherwise remember every member.
                archive.members.clear()  # type: ignore[attr-defined]
                if self._is_field(member) and (content := archive.extractfile(member)):
                    yield member, content
        # Reading on also brings gzip to its checksum.
        while rest := file.read(1 << 20):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("data follows its end, as when tars are joined")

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


def plan(paths: Sequence[str], request: SourceRequest) -> Source:
    undecoded = sorted(name for name, kind in request.options.types.items() if kind != "json")
    columns = request.options.columns
    return Source(
        [_Tar(path, files.content_size(path), None, undecoded, columns) for path in paths]
    )
