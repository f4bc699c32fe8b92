"""Writing a TFRecord file that TensorFlow reads."""

import os
import warnings
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from recordio.errors import InvalidTypeError, storage_errors
from recordio.formats.tfrecord.compression import WINDOW_BITS
from recordio.formats.tfrecord.encoding import ExampleEncoder
from recordio.formats.tfrecord.framing import MAX_SIZE, frame
from recordio.storage import durable


def write_tfrecord(path: str | os.PathLike[str], records: Iterable[Any]) -> int:
    """Write bytes as they are and dicts as Examples, and return the count.

    Nested names are joined with "/", and arrays are flattened. A name that ends in .gz gets GZIP.
    The file appears whole or not at all.
    """
    path = os.fspath(path)
    encoder = ExampleEncoder()
    payloads = (_payload(record, number, encoder) for number, record in enumerate(records))
    count = write_payloads(path, payloads, "gzip" if path.endswith(".gz") else "none")
    if encoder.rounded:
        fields = ", ".join(map(repr, sorted(encoder.rounded)))
        warnings.warn(f"Examples hold only float32, so {fields} lost precision.", stacklevel=2)
    return count


def write_payloads(path: str, payloads: Iterable[bytes], compression: str) -> int:
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    deflater = None if compression == "none" else zlib.compressobj(wbits=WINDOW_BITS[compression])
    count = 0
    with storage_errors(path):
        try:
            with open(draft, "xb", buffering=2**20) as file:
                for payload in payloads:
                    file.write(deflater.compress(frame(payload)) if deflater else frame(payload))
                    count += 1
                file.write(deflater.flush() if deflater else b"")
                file.flush()
                os.fsync(file.fileno())
            durable.rename(draft, path)
            durable.sync_folder(os.path.dirname(os.path.abspath(path)))
        finally:
            durable.remove(draft)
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
