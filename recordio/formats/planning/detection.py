"""From what the user typed to files, and from files to their format."""

import os
import re
from collections.abc import Sequence

from recordio.errors import CorruptionError, InvalidError, NotFoundError, storage_errors
from recordio.formats import folder, mxnet
from recordio.formats.planning import dataset, files, partitions
from recordio.formats.tfrecord import offsets, tfds
from recordio.ondisk import shard
from recordio.ondisk.index import INDEX_NAME
from recordio.ondisk.names import SHARD_SUFFIX
from recordio.storage.paths import dataset_path, matches, natural_order, plain_path
from recordio.storage.urls import is_url

# The module in `formats` that reads each.
MODULES = {
    "jsonl": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "csv",
    "parquet": "arrow",
    "arrow": "arrow",
    "npy": "numpy",
    "npz": "numpy",
    "folder": "folder",
    "webdataset": "webdataset",
    "mxnet": "mxnet",
    "mxnet-image": "mxnet",
    "array-record": "array_record",
    "tfrecord": "dataset",
    "recordio": "dataset",
}
_ENDINGS = {
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "npy": "npy",
    "npz": "npz",
    "parquet": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "feather": "arrow",
    "tar": "webdataset",
    "tgz": "webdataset",
    "rec": "mxnet",
    "array_record": "array-record",
    "arrayrecord": "array-record",
    "rio": "recordio",
    "tfrecord": "tfrecord",
    "tfrecords": "tfrecord",
    "tfrec": "tfrecord",
}
_MAGICS = {
    shard.MAGIC: "recordio",
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\x93NUMPY": "npy",
    mxnet.MAGIC: "mxnet",
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "array-record",
}
_OTHER_COMPRESSION = (".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip", ".7z")
_ENDING = re.compile(r"\.(\w+)(-\d+(-of-\d+)?)?(\.gz|\.gzip)?$")
_COMPANIONS = re.compile(r"(?i)_.*|(state|dataset_info|readme|licen[cs]e)\.json|.*\.(idx|lst|md)")
_NOTICES = ("readme", "license", "licence")


def format_by_name(path: str) -> str | None:
    match = _ENDING.search(path.lower())
    return _ENDINGS.get(match[1]) if match else None


def _file_format(path: str) -> str | None:
    """Content comes first, but text has no magic, and a column may well be named PAR1."""
    named = format_by_name(path)
    if named in ("csv", "tsv"):
        return named
    try:
        with files.open_binary(path) as file:
            head = file.read(512)
    except CorruptionError:
        # The format's own reader says more about the damage, and how to repair it.
        if named or dataset.recognises(path):
            return named or "tfrecord"
        raise
    for magic, name in _MAGICS.items():
        if head.startswith(magic):
            return name
    return "webdataset" if head[257:262] == b"ustar" and not named else named


def is_dataset_folder(path: str) -> bool:
    """Ours, or TFDS's."""
    if tfds.is_tfds_folder(path):
        return True
    with storage_errors(path):
        names = set(os.listdir(path))
    return INDEX_NAME in names or any(name.endswith(SHARD_SUFFIX) for name in names)


def _is_companion(name: str) -> bool:
    if partitions.FOLDER_NAME.fullmatch(name):
        return False
    is_notice = name.lower().startswith(_NOTICES) and not format_by_name(name)
    return is_notice or _COMPANIONS.fullmatch(name) is not None


def _data_entries(path: str) -> list[os.DirEntry[str]]:
    return [entry for entry in folder.entries(path) if not _is_companion(entry.name)]


def _folder_content(path: str, named: str | None) -> list[str]:
    """The data files in a folder that merely holds some. Empty, if each file is to be a record."""
    entries = _data_entries(path)
    if tables := _partitioned(entries, named):
        return tables
    if any(entry.is_dir() for entry in entries):
        # Small files in class folders are common; whole tables as single records never are.
        inner = (n for _, _, names in os.walk(path) for n in names[:20] if not n.startswith("."))
        found = {format_by_name(name) for _, name in zip(range(200), inner, strict=False)}
        if named or found & {"parquet", "arrow", "jsonl", "tfrecord", "webdataset", "recordio"}:
            raise InvalidError(
                f"{path} has data files in subfolders. Name those to convert, as with "
                f"'{os.path.join(path, '**', '*.parquet')}', or make each file one record with "
                "--format folder."
            )
        return []
    paths = [entry.path for entry in entries if not _is_index(entry.path)]
    if named or all(map(format_by_name, paths)):
        return paths
    # Shards are often named by number alone.
    is_shard = (
        os.path.isfile(paths[0]) and os.path.getsize(paths[0]) and not format_by_name(paths[0])
    )
    return paths if is_shard and (_file_format(paths[0]) or dataset.recognises(paths[0])) else []


def _partitioned(entries: list[os.DirEntry[str]], named: str | None) -> list[str]:
    """The files of a table that is divided among folders such as year=2020, if this is one."""
    folders = [entry for entry in entries if entry.is_dir()]
    if not folders or not all(partitions.FOLDER_NAME.fullmatch(entry.name) for entry in folders):
        return []
    found = [entry.path for entry in entries if not entry.is_dir()]
    for entry in folders:
        inner = _folder_content(entry.path, named)
        if not inner and _data_entries(entry.path):
            return []
        found += inner
    return found


def _is_index(path: str) -> bool:
    return path.endswith(offsets.SUFFIX) or os.path.basename(path) == INDEX_NAME


def _expand(source: str) -> list[str]:
    files.refuse_credentials(source)
    found = [source] if is_url(source) else matches(source)
    if not found or (found == [source] and os.path.islink(source) and not os.path.exists(source)):
        raise NotFoundError(f"No file or folder matches {source}.")
    return found


def _resolve_indexes(paths: list[str], named: str | None) -> list[str]:
    """A dataset's index stands for the dataset, unless it comes with the files that it indexes."""
    shards = [path for path in paths if path.endswith((SHARD_SUFFIX, offsets.SUFFIX))]
    listed = set(map(os.path.dirname, shards))
    if named in (None, "recordio"):
        paths = [path if os.path.dirname(path) in listed else dataset_path(path) for path in paths]
    return ([path for path in paths if not _is_index(path)] or paths) if shards else paths


def _identify(path: str, named: str | None) -> list[tuple[str, str]]:
    if is_url(path):
        if MODULES[named or format_by_name(path) or "recordio"] != "dataset":
            raise InvalidError(f"{path}: only datasets are read from a URL. Download this first.")
        return [(path, "recordio")]
    if os.path.isdir(path):
        if named in (None, "recordio", "tfrecord") and is_dataset_folder(path):
            return [(path, "recordio")]
        inner = [] if named == "folder" else _folder_content(path, named)
        inner.sort(key=natural_order)
        return [found for each in inner for found in _identify(each, named)] or [(path, "folder")]
    if not os.path.isfile(path):
        raise InvalidError(f"{path} is a pipe or a device. Save its content as a file first.")
    if path.lower().endswith(_OTHER_COMPRESSION) and not named:
        raise InvalidError(f"{path}: unpack it first. Only gzip is read as it is.")
    found = named or _file_format(path) or _by_trial(path)
    if MODULES[found] in ("arrow", "numpy", "mxnet", "array_record") and files.is_gzip(path):
        raise InvalidError(f"{path}: a {found} file can't be read while gzipped. Unpack it first.")
    return [(path, found)]


def _by_trial(path: str) -> str:
    if dataset.recognises(path):
        return "tfrecord"
    raise InvalidError(
        f"{path}: the format is unknown. Name it with --format: {', '.join(MODULES)}. "
        "To make each file one record, as for images, give their folder."
    )


def formats_of(sources: Sequence[str], named: str | None) -> list[tuple[str, str]]:
    """Each path to read, in order, with its format."""
    given = [path for source in sources for path in _expand(plain_path(source))]
    return [each for path in _resolve_indexes(given, named) for each in _identify(path, named)]


def identify(sources: Sequence[str], named: str | None) -> tuple[list[str], str]:
    """The paths to read, in order, and the module that reads them all."""
    found = formats_of(sources, named)
    first_path, first = found[0]
    for path, name in found:
        if MODULES[name] != MODULES[first] and {name, first} != {"json", "jsonl"}:
            raise InvalidError(
                f"Sources must share one format, but {first_path} is {first} and {path} is {name}."
            )
    has_json = any(name == "json" for _, name in found)
    return [path for path, _ in found], "json" if has_json else MODULES[first]
