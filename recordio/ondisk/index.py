"""index.json: the splits of a dataset, and each one's shards in order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from recordio.engine.kernels import crc32c
from recordio.errors import CorruptionError, ForeignFileError, InvalidError, UnsupportedError
from recordio.ondisk import documents, foreign
from recordio.ondisk.documents import member
from recordio.ondisk.names import is_plain_name, is_split_name
from recordio.ondisk.shard import MAX_RECORDS, Trailer

INDEX_NAME = "index.json"
MAX_INDEX_SIZE = 2**30

_START = b'{"format":"recordio",'
_END = re.compile(rb'"crc32c":"([0-9a-f]{8})"}\n?\Z')
_DIGEST = re.compile(r"[0-9a-f]{64}")
_ADVICE = "`recordio reindex` can rebuild it from the shards."


class ShardEntry(TypedDict):
    file: str
    records: int
    size: int
    raw_size: int
    digest: str


@dataclass
class SplitEntry:
    name: str
    codec: str
    compression: str | None
    generation: int
    base: int
    metadata: dict[str, Any]
    last_write: dict[str, Any] | None
    """The latest writer's options and record count, for resuming one that had already finished."""
    shards: list[ShardEntry]
    """Only `records` is checked up front, to keep a large index quick: see `check_entry`."""


def shard_entry(file: str, size: int, trailer: Trailer) -> ShardEntry:
    return ShardEntry(
        file=file,
        records=trailer.records,
        size=size,
        raw_size=trailer.raw_size,
        digest=trailer.digest,
    )


def pack_index(splits: list[SplitEntry]) -> bytes:
    """A line for each shard, so that the file reads and compares well."""
    blocks = []
    for split in splits:
        opening = documents.dump({**vars(split), "shards": []}).removesuffix("]}")
        blocks.append(f"{opening}\n" + ",\n".join(map(documents.dump, split.shards)) + "\n]}")
    body = ",\n".join(blocks)
    text = _START + f'"version":{documents.VERSION},"features":[],"splits":[\n{body}\n],'.encode()
    text += b'"crc32c":"%08x"}\n' % crc32c(text)
    if len(text) > MAX_INDEX_SIZE:
        raise InvalidError("The index would pass its limit of 1 GiB. Write fewer, larger shards.")
    return text


def starts_as_index(path: str) -> bool:
    """Whether a file is ours, and not just any JSON that is named like an index."""
    try:
        with open(path, "rb") as file:
            return file.read(len(_START)) == _START
    except OSError:
        return False


def parse_index(path: str, text: bytes) -> list[SplitEntry]:
    # Git and file transfers may turn line ends into CRLF, which changes nothing that matters.
    text = text.replace(b"\r", b"")
    end = _END.search(text, max(0, len(text) - 32))
    if not end and not text.startswith(_START):
        seems = foreign.guess(text[:256])
        raise ForeignFileError(
            f"{path} is not a recordio index"
            + (f": it seems to be {seems}." if seems else ".")
            + f" If it was one, {_ADVICE}",
            path,
        )
    if not end or crc32c(memoryview(text)[: end.start()]) != int(end[1], 16):
        raise CorruptionError(
            f"{path} fails its checksum: it was cut, damaged or edited. {_ADVICE}", path
        )
    try:
        document = documents.load(text)
        documents.check_version(path, member(document, "version", int))
        documents.check_supported(path, document)
        splits = [_parse_split(path, split) for split in member(document, "splits", list)]
        if len({split.name for split in splits}) < len(splits):
            raise ValueError("two splits have one name")
    except UnsupportedError:
        raise
    except ValueError as error:
        raise _invalid(path, error) from None
    return splits


def _parse_split(path: str, document: Any) -> SplitEntry:
    split = SplitEntry(
        member(document, "name", str),
        member(document, "codec", str),
        document.get("compression"),
        member(document, "generation", int),
        member(document, "base", int),
        documents.stored_metadata(document),
        None if document.get("last_write") is None else member(document, "last_write", dict),
        member(document, "shards", list),
    )
    documents.check_supported(path, document)
    if not is_split_name(split.name):
        raise ValueError(f"{split.name!r:.200} is no split name")
    if split.last_write is not None:
        member(split.last_write, "records", int)
        member(split.last_write, "options", dict)
    try:
        lengths = [shard["records"] for shard in split.shards]
    except (KeyError, TypeError):
        lengths = []
    if set(map(type, lengths)) != {int} or min(lengths) < 0 or max(lengths) > MAX_RECORDS:
        raise ValueError(f"the shard lengths of {split.name!r} are missing or malformed")
    return split


def check_entry(path: str, entry: ShardEntry) -> ShardEntry:
    """Check the rest of an entry in the index at `path`, before its first use."""
    try:
        if not is_plain_name(member(entry, "file", str)):
            raise ValueError(f"the shard name {entry['file']!r:.200} is not a plain file name")
        member(entry, "size", int)
        member(entry, "raw_size", int)
        if not _DIGEST.fullmatch(member(entry, "digest", str)):
            raise ValueError("'digest' is malformed")
    except ValueError as error:
        raise _invalid(path, error) from None
    return entry


def _invalid(path: str, reason: ValueError) -> CorruptionError:
    return CorruptionError(f"{path} is invalid: {reason}. {_ADVICE}", path)


def named_shards(splits: Iterable[SplitEntry]) -> set[str]:
    return {str(entry.get("file")) for split in splits for entry in split.shards}
