"""Writing a TFRecord file that TensorFlow reads."""

import gzip
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from recordio.errors import InvalidTypeError, storage_errors
from recordio.interop.tfrecord.encoding import ExampleEncoder
from recordio.interop.tfrecord.framing import MAX_SIZE, frame


def write_tfrecord(path: str | os.PathLike[str], records: Iterable[Any]) -> int:
    """Write bytes as they are and dicts as Examples, and return the count.

    Nested names are joined with "/", and arrays are flattened. A name that ends in .gz gets GZIP.
    The file appears whole or not at all.
    """
    path = os.fspath(path)
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.tmp")
    encoder = ExampleEncoder()
    count = 0
    try:
        with storage_errors(path):
            with open(draft, "xb", buffering=2**20) as file:
                packed = path.endswith(".gz")
                with gzip.GzipFile("", "wb", 6, file, 0) if packed else nullcontext(file) as out:
                    for record in records:
                        out.write(b"".join(frame(_payload(record, count, encoder))))
                        count += 1
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)
    if encoder.rounded:
        fields = ", ".join(map(repr, sorted(encoder.rounded)))
        warnings.warn(f"Examples hold only float32, so {fields} lost precision.", stacklevel=2)
    return count


def _payload(record: Any, number: int, encoder: ExampleEncoder) -> bytes:
    try:
        if isinstance(record, bytes | bytearray | memoryview):
            payload = bytes(record)
        elif isinstance(record, Mapping):
            payload = encoder.encode(record)
        else:
            raise InvalidTypeError(f"TFRecord holds bytes or dicts, not {type(record).__name__}.")
        if len(payload) > MAX_SIZE:
            raise InvalidTypeError("A record must be under 2 GiB.")
    except InvalidTypeError as error:
        raise InvalidTypeError(f"Record {number}: {error}") from None
    return payload
