"""A reader that follows spec/FORMAT.md and nothing else. It imports nothing from the package."""

import datetime
import decimal
import hashlib
import json
import struct
from pathlib import Path

import crcmod.predefined
import msgpack
import numpy as np
import zstandard

crc = crcmod.predefined.mkCrcFun("crc-32c")
TUPLE_MARK = object()


def read_dataset(folder):
    """Each split's records, by name."""
    text = Path(folder, "index.json").read_bytes().replace(b"\r", b"")
    assert text.startswith(b'{"format":"recordio",')
    index = json.loads(text)
    assert int(index["crc32c"], 16) == crc(text[: text.rindex(b'"crc32c"')])
    assert (index["version"], index["features"]) == (1, [])
    splits = {}
    for split in index["splits"]:
        splits[split["name"]] = []
        for entry in split["shards"]:
            data = Path(folder, entry["file"]).read_bytes()
            records = read_shard(data)
            assert (entry["records"], entry["size"]) == (len(records), len(data))
            assert entry["digest"] == data[-40:-8].hex()
            assert (entry["raw_size"],) == struct.unpack_from("<Q", data, len(data) - 84 + 16)
            splits[split["name"]] += records
    return splits


def digest_of(content):
    pieces = [content[start : start + 2**20] for start in range(0, len(content), 2**20)]
    return hashlib.sha256(b"".join(hashlib.sha256(piece).digest() for piece in pieces)).digest()


def read_shard(data):
    magic, version, size = struct.unpack_from("<8sII", data)
    assert (magic, version) == (bytes.fromhex("8952494F0D0A1A0A"), 1)
    assert struct.unpack_from("<I", data, 16 + size) == (crc(data[: 16 + size]),)
    trailer = struct.unpack("<QQQIIIII32s8s", data[-84:])
    frames_end, count, raw_size, size_again, _, version, offsets_crc, trailer_crc = trailer[:8]
    assert trailer[8:] == (digest_of(data[:-40]), bytes.fromhex("8952494F2D454E44"))
    assert (version, size_again) == (1, size)
    crossings_at = frames_end + 4 * (count + 1)
    assert len(data) == crossings_at + 8 * (frames_end >> 32) + size + 84
    assert offsets_crc == crc(data[frames_end:crossings_at])
    assert trailer_crc == crc(data[crossings_at:-44])
    assert data[-84 - size : -84] == data[16 : 16 + size]

    description = json.loads(data[16 : 16 + size])
    assert description["features"] == []
    provenance = struct.pack("<QQQ", *(description[k] for k in ("generation", "part", "sequence")))
    digest = hashlib.sha256(provenance + description["split"].encode()).digest()
    salt = int.from_bytes(digest[:4], "little")
    dictionary = data[20 + size :][: description["dictionary_size"]]
    expected_digest = hashlib.sha256(dictionary).hexdigest() if dictionary else ""
    assert description["dictionary_sha256"] == expected_digest
    zstd = zstandard.ZstdDecompressor(
        zstandard.ZstdCompressionDict(dictionary) if dictionary else None
    )

    crossings = struct.unpack_from(f"<{frames_end >> 32}Q", data, crossings_at)
    payloads, expected_offset = [], 20 + size + len(dictionary)
    for number, low in enumerate(struct.unpack_from(f"<{count + 1}I", data, frames_end)):
        offset = sum(crossing <= number for crossing in crossings) << 32 | low
        assert offset == expected_offset
        if number == count:
            assert offset == frames_end
            break
        word, length_check = struct.unpack_from("<II", data, offset)
        assert length_check == (crc(struct.pack("<QI", offset, word)) or 1)
        length = word & 0x7FFFFFFF
        payload = data[offset + 8 : offset + 8 + length]
        tag = (salt + number * 0x9E3779B1) % 2**32
        assert struct.unpack_from("<I", data, offset + 8 + length) == (crc(payload) ^ tag,)
        if word >> 31:
            assert description["compression"] == "zstd"
            assert 0 < zstandard.frame_content_size(payload) <= 65536 + 1024 * length
            payload = zstd.decompress(payload)
        payloads.append(payload)
        expected_offset = offset + 12 + length
    assert raw_size == sum(map(len, payloads))
    return payloads if description["codec"] == "bytes" else list(map(unpack, payloads))


def unpack(payload):
    def as_tuple(items):
        return tuple(items[1:]) if items and items[0] is TUPLE_MARK else items

    return msgpack.unpackb(payload, ext_hook=extension, list_hook=as_tuple, strict_map_key=False)


def extension(code, data):
    if code in (1, 2):
        name, axes = data[1 : 1 + data[0]].decode(), data[1 + data[0]]
        shape = struct.unpack_from(f"<{axes}I", data, 2 + data[0])
        array = np.frombuffer(data[2 + data[0] + 4 * axes :], name).reshape(shape)
        return array if code == 1 else array[()]
    return {
        3: lambda: TUPLE_MARK,
        4: lambda: int.from_bytes(data, "little", signed=True),
        5: lambda: decimal.Decimal(data.decode()),
        6: lambda: datetime.date.fromisoformat(data.decode()),
        7: lambda: datetime.time.fromisoformat(data.decode()),
        8: lambda: datetime.datetime.fromisoformat(data.decode()),
        9: lambda: datetime.timedelta(*struct.unpack("<iII", data)),
    }[code]()
