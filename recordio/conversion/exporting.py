"""Writing one file in another format. Parts are written side by side, and then joined."""

import gzip
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO, Any

from recordio import progress
from recordio.conversion import parts
from recordio.conversion.parts import Part, PartReader
from recordio.errors import InvalidTypeError, import_extra, storage_errors
from recordio.formats.planning.files import SourceError
from recordio.formats.planning.pieces import Piece, Runner
from recordio.records.json_forms import as_json
from recordio.storage import durable

TARGETS = ("jsonl", "parquet", "tfrecord")


@contextmanager
def _whole_file(path: str) -> Iterator[IO[bytes]]:
    """The file gets its name only once it is complete and on the disk."""
    with storage_errors(path):
        with open(f"{path}.new", "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        durable.rename(f"{path}.new", path)


def _write_jsonl(part: Part, path: str) -> int:
    reader = PartReader(part)
    encode = json.JSONEncoder(ensure_ascii=False, default=as_json).encode
    with _whole_file(path) as file, reader.naming_refusals():
        packed = path.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, 0) if packed else nullcontext(file) as out:
            for record in reader:
                try:
                    line = encode(record)
                except (TypeError, ValueError) as error:
                    raise InvalidTypeError(f"JSON can't hold this record: {error}.") from None
                # Half a surrogate pair has no UTF-8, and this spells it as JSON's own escape.
                out.write(f"{line}\n".encode(errors="backslashreplace"))
    return reader.count


def _find_shape(part: Part) -> Any:
    from recordio.records.arrow import Shape

    shape, reader = Shape(), PartReader(part)
    with reader.naming_refusals():
        for record in reader:
            shape.add(record)
    return shape


def _write_arrow(schema: Any, part: Part, path: str) -> int:
    from recordio.records.arrow import to_batches
    from recordio.records.arrow_types import pa

    reader = PartReader(part)
    with _whole_file(path) as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in to_batches(reader, schema):
            writer.write_batch(batch)
    return reader.count


def _write_tfrecord(part: Part, path: str) -> int:
    from recordio.formats.tfrecord.writing import write_tfrecord

    reader = PartReader(part)
    with reader.naming_refusals():
        return write_tfrecord(path, reader)


def _unless_done(write: Any, part: Part, path: str) -> int:
    """A part's count is saved after the part itself, and so also says that it is finished."""
    with storage_errors(path):
        if not os.path.exists(f"{path}.count"):
            durable.remove(path)
            count = write(part, path)
            durable.replace_file(f"{path}.count", b"%d" % count, f"{path}.new")
        with open(f"{path}.count", "rb") as file:
            return int(file.read())


def _concatenate(paths: Sequence[str], joined: str) -> None:
    with _whole_file(joined) as out:
        for number, path in enumerate(paths):
            progress.report(number / len(paths), 0)
            with open(path, "rb") as file:
                shutil.copyfileobj(file, out)


def _join_as_parquet(schema: Any, paths: Sequence[str], joined: str) -> None:
    from recordio.records.arrow_types import pa

    parquet = import_extra("pyarrow.parquet", "arrow")
    options = {"compression": "zstd", "write_page_checksum": True}
    try:
        with _whole_file(joined) as out, parquet.ParquetWriter(out, schema, **options) as writer:
            for number, path in enumerate(paths):
                progress.report(number / len(paths), 0)
                with pa.OSFile(path) as file:
                    for batch in pa.ipc.open_stream(file):
                        writer.write_batch(batch)
    except pa.ArrowNotImplementedError as error:
        raise SourceError(f"Parquet can't hold these records: {error}") from error


def _joint_schema(groups: Sequence[Part], run: Runner) -> Any:
    shape, *others = run("Checking", [partial(_find_shape, part) for part in groups])
    try:
        for other in others:
            shape.merge(other)
        return shape.schema()
    except InvalidTypeError as error:
        raise SourceError(str(error)) from error


def _part_paths(groups: Sequence[Part], path: str, settings: object) -> list[str]:
    """Each is named after what it is made from. Those of other sources are removed."""
    folder, name = os.path.split(path)
    labels = [f"{n}-{parts.fingerprint(part, settings)[:32]}" for n, part in enumerate(groups)]
    wanted = set(labels)
    with storage_errors(folder):
        # In reverse, so that a count goes before the part that it vouches for.
        for found in sorted(os.listdir(folder), reverse=True):
            if (label := re.match(r"\d+-\w+", found)) and label[0] not in wanted:
                durable.remove(os.path.join(folder, found))
    return [os.path.join(folder, f"{label}-{name}") for label in labels]


def write_file(pieces: Sequence[Piece], to: str, path: str, settings: object, run: Runner) -> int:
    """Write `path`, with scratch files beside it, and return the count of records."""
    # An Example's feature must keep the kind that its first value had, which takes one writer.
    groups = [pieces] if to == "tfrecord" else parts.divide(pieces, run)
    write: Any = _write_tfrecord if to == "tfrecord" else _write_jsonl
    join: Any = _concatenate
    if to == "parquet":
        schema = _joint_schema(groups, run)
        write, join = partial(_write_arrow, schema), partial(_join_as_parquet, schema)
        settings = settings, schema.serialize().to_pybytes()
    paths = _part_paths(groups, path, settings)
    tasks = [partial(_unless_done, write, *each) for each in zip(groups, paths, strict=True)]
    count: int = sum(run("Writing", tasks))
    if len(paths) == 1 and to != "parquet":
        with storage_errors(path):
            durable.remove(f"{paths[0]}.count")
            durable.rename(paths[0], path)
    else:
        run("Joining", [partial(join, paths, path)])
    return count
