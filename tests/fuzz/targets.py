"""What the fuzzers check. Each takes any bytes, and puts valid checksums around them."""

import atexit
import json
import shutil
import struct
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from support import craft

import recordio
from recordio.engine.native import frames as native_frames
from recordio.engine.native.payloads import Payloads
from recordio.engine.portable import frames as portable_frames
from recordio.engine.portable.values import Unpacker as PortableUnpacker
from recordio.format.arrays import make_array
from recordio.format.index import pack_index, parse_index
from recordio.format.values import Packer, make_other
from recordio.reading.decoders import MsgpackDecoder
from recordio.reading.options import ReadOptions
from recordio.storage import durable

warnings.simplefilter("ignore")
durable._sync = lambda descriptor: None
SCRATCH = Path(tempfile.mkdtemp(prefix="recordio-fuzz-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
CUT = b"\xc1\xc1"
"""Divides an input into payloads. msgpack never starts a value with this byte."""

_pack = Packer().pack
_VALUES = [
    {"x": np.arange(6, dtype="<i2").reshape(2, 3), "y": 3, "s": "é", "b": b"\0", "n": None},
    {"t": (1.5, True, np.float32(2)), "l": [1, 2, 300], "in": {"f": [0.5]}},
    [2**70, np.datetime64("2020-01-01"), np.array(["ab"]), {1: ()}],
]
_PAYLOADS = CUT.join(map(_pack, _VALUES))
_SHARD = craft.shard([b"one", b"two"])


def _exact(data):
    """It ends where its allocation does, so that a sanitizer sees a read of one byte too many."""
    return memoryview(np.frombuffer(data, np.uint8).copy())


def _put(name, data):
    path = SCRATCH / name
    path.touch()
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
    return path


def _read(path, **options):
    """How many records a reader gives."""
    try:
        dataset = recordio.open(path, "all", on_error="skip", **options)[:200]
        with suppress(recordio.Error):
            list(dataset.batch(3))
        return len(list(dataset))
    except recordio.Error:
        return 0


def _crafted_shard(kind, data):
    payloads = data.split(CUT)[:50]
    match kind % 7:
        case 0:
            return data
        case 1:
            return craft.shard([b"one", b"two"], text=data)
        case 2:
            return craft.shard(payloads, codec="msgpack")
        case 3:
            return craft.shard(list(map(craft.Zstd, payloads[1:])), payloads[0], compression="zstd")
        case 4:
            numbers = struct.unpack_from("<4I", data.ljust(16, b"\0"))
            return craft.shard([b"one", b"two", b"", b"four"], move=lambda offsets: numbers)
        case 5:  # a true size, with any division of it among frames, offsets and records
            moved = struct.unpack_from("<b", data + b"\0")[0] % 40 - 3
            end = craft.offsets_of(craft.shard([b"a" * 200] * 3))[-1]
            lies = {"records": 3 + moved, "frames_end": end - 4 * moved}
            return craft.shard([b"a" * 200] * 3, lies=lies)
    body = craft.header(craft.compact(craft.describe()))
    for piece in payloads:  # heads that claim anything, amid true frames with any number
        first, salt = piece[0] if piece else 0, craft.salt_of(craft.describe())
        at = len(body)
        body += (
            craft.head(at, first) + piece if first % 2 else craft.frame(at, first // 2, salt, piece)
        )
    return body


def shard(data):
    if not data:
        return
    content = _crafted_shard(data[0], data[1:])
    for start in (0, len(content) // 2):
        place = portable_frames.find_frame(content, start, 0, len(content))
        assert native_frames.find_frame(_exact(content), start, 0, len(content)) == place
        rows = portable_frames.scan_frames(content, place or 0, 99).tolist()
        assert native_frames.scan_frames(_exact(content), place or 0, 99).tolist() == rows
    path = _put("a.rio", content)
    count = _read(path)
    assert _read(path, io="pread") == count
    report = recordio.verify(path, threads=1)
    assert not report.ok or count == min(report.records, 200)
    if data[0] >= 128:
        shutil.rmtree(SCRATCH / "out", ignore_errors=True)
        saved = recordio.repair(path, SCRATCH / "out").saved
        result = recordio.verify(SCRATCH / "out", threads=1)
        assert (result.ok, result.records) == (True, saved)
        assert saved >= count


def index(data):
    _put("a.rio", _SHARD)
    text = craft.sealed_index(data)
    with suppress(recordio.Error):
        pack_index(parse_index("index.json", text))
    for content in (data, text):
        _put("index.json", content)
        _read(SCRATCH)
        with suppress(recordio.Error):
            recordio.verify(SCRATCH, threads=1)


def _outcome(decode, payload):
    try:
        return repr(_plain(decode(payload)))
    except (ValueError, TypeError):
        return None


def _plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return type(value).__name__, value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {"items": [(_plain(key), _plain(item)) for key, item in value.items()]}
    return type(value)(map(_plain, value)) if isinstance(value, list | tuple) else value


def values(data):
    """Both engines decode alike, and the engine collates only what decodes, to the same values."""
    views = [_exact(payload) for payload in data.split(CUT)[:4]]
    decoder = MsgpackDecoder(ReadOptions())
    twin = PortableUnpacker(make_array, make_other, None, 0, True)
    outcomes = [_outcome(decoder.decode, view) for view in views]
    assert outcomes == [_outcome(twin.unpack, view) for view in views]
    narrow = MsgpackDecoder(ReadOptions(columns=("y",), zero_copy=True))
    _outcome(narrow.decode, views[0])
    with suppress(recordio.Error):
        narrow.collate(Payloads.of(views), None, 1)
    decoder.collate(Payloads.of(views), 0, 1)
    batch = decoder.collate(Payloads.of(views), None, 1)
    if batch is not None:
        assert None not in outcomes
        for row, view in enumerate(views):
            _assert_row(batch, row, decoder.decode(view))


def _assert_row(batch, row, record):
    if isinstance(record, dict | tuple):
        assert len(batch) == len(record)
        for key in record if isinstance(record, dict) else range(len(record)):
            _assert_row(batch[key], row, record[key])
    elif isinstance(batch, np.ndarray):
        np.testing.assert_array_equal(batch[row], np.asarray(record, batch.dtype))
    else:
        assert batch[row] == record


_INDEX = json.loads(
    craft.index([craft.split([craft.entry("a.rio", _SHARD)], metadata={"a": [1.5]})])
)
_BODIES = [
    _SHARD,
    craft.compact(craft.describe(metadata={"a": [1.5]})),
    _PAYLOADS,
    CUT + craft.zstd_frame([b"abc", (b"x", 900)], 903),
    struct.pack("<4I", 189, 204, 219, 231),
    b"\x05",
    CUT.join([b"\0a", b"\x21b", b"\x04c", b"\x06d"]),
]
SEEDS = {
    "shard": [
        bytes([kind + more]) + body for kind, body in enumerate(_BODIES) for more in (0, 133)
    ],
    "index": [craft.compact({key: _INDEX[key] for key in ("version", "features", "splits")})[1:-1]],
    "values": [_PAYLOADS, *(_pack(value) + CUT + _pack(value) for value in _VALUES)],
}
