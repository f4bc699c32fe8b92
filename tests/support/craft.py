"""Shards and indexes built from the spec alone, with valid checksums over anything at all."""

import hashlib
import json
import struct
from itertools import accumulate

import crcmod.predefined
from support.spec_reader import digest_of

crc = crcmod.predefined.mkCrcFun("crc-32c")
COMPRESSED = 2**31


class Zstd(bytes):
    """A payload that is marked as compressed."""


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def describe(dictionary=b"", **members):
    return {
        "features": [],
        "codec": "bytes",
        "compression": None,
        "dictionary_size": len(dictionary),
        "dictionary_sha256": hashlib.sha256(dictionary).hexdigest() if dictionary else "",
        "split": "train",
        "generation": 0,
        "base": 0,
        "part": 0,
        "sequence": 0,
        "metadata": {},
    } | members


def salt_of(description):
    numbers = struct.pack("<QQQ", *(description[n] for n in ("generation", "part", "sequence")))
    digest = hashlib.sha256(numbers + description["split"].encode()).digest()
    return int.from_bytes(digest[:4], "little")


def head(offset, word):
    return struct.pack("<II", word, crc(struct.pack("<QI", offset, word)) or 1)


def frame(offset, number, salt, payload):
    word = len(payload) | (COMPRESSED if isinstance(payload, Zstd) else 0)
    tag = (salt + number * 0x9E3779B1) % 2**32
    return head(offset, word) + payload + struct.pack("<I", crc(payload) ^ tag)


def header(text, version=1):
    start = b"\x89RIO\r\n\x1a\n" + struct.pack("<II", version, len(text)) + text
    return start + struct.pack("<I", crc(start))


def footer(offsets, text, **lies):
    """From the offsets, of which the last is where the frames end, up to the digest."""
    table = b"".join(struct.pack("<I", offset % 2**32) for offset in offsets)
    crossings = [
        next(n for n, offset in enumerate(offsets) if offset >> 32 > k)
        for k in range(offsets[-1] >> 32)
    ]
    fields = {
        "frames_end": offsets[-1],
        "records": len(offsets) - 1,
        "raw_size": 0,
        "length": len(text),
        "flags": 1,
        "version": 1,
        "offsets_crc": crc(table),
    } | lies
    tail = struct.pack(f"<{len(crossings)}Q", *crossings) + text
    tail += struct.pack("<QQQIIII", *fields.values())
    return table + tail + struct.pack("<I", crc(tail))


def seal(body):
    return body + digest_of(body) + b"\x89RIO-END"


def shard(payloads, dictionary=b"", text=None, lies=None, move=None, **members):
    """`text` replaces the description, `lies` the trailer's fields; `move` edits the offsets."""
    description = describe(dictionary, **members)
    text = compact(description) if text is None else text
    lies = {"raw_size": sum(map(len, payloads))} | (lies or {})
    start = header(text, lies.get("version", 1)) + dictionary
    offsets = list(accumulate((len(p) + 12 for p in payloads), initial=len(start)))
    salt = salt_of(description)
    frames = b"".join(frame(offsets[n], n, salt, payload) for n, payload in enumerate(payloads))
    if move:
        offsets[:-1] = move(offsets[:-1])
    return seal(start + frames + footer(offsets, text, **lies))


def offsets_of(data):
    """Of a sound shard's frames, and then of their end."""
    frames_end, records = struct.unpack_from("<QQ", data, len(data) - 84)
    return list(struct.unpack_from(f"<{records + 1}I", data, frames_end))


def entry(name, data):
    records, raw_size = struct.unpack_from("<QQ", data, len(data) - 76)
    digest = data[-40:-8].hex()
    return {
        "file": name,
        "records": records,
        "size": len(data),
        "raw_size": raw_size,
        "digest": digest,
    }


def split(entries, **members):
    return {
        "name": "train",
        "codec": "bytes",
        "compression": None,
        "generation": 0,
        "base": 0,
        "metadata": {},
        "last_write": None,
        "shards": entries,
    } | members


def sealed_index(middle):
    """`middle` is the members between the format and the checksum, as text."""
    start = b'{"format":"recordio",' + middle.replace(b"\r", b"") + b","
    return start + b'"crc32c":"%08x"}\n' % crc(start)


def index(splits, **members):
    return sealed_index(compact({"version": 1, "features": [], "splits": splits} | members)[1:-1])


def zstd_frame(blocks, size):
    """A frame that declares `size`. A block is bytes to store raw, or (byte, count) for a run."""
    parts = [b"\x28\xb5\x2f\xfd\xe0" + struct.pack("<Q", size)]
    for number, block in enumerate(blocks, 1):
        kind, length, body = (
            (1, block[1], block[0]) if type(block) is tuple else (0, len(block), block)
        )
        parts.append(
            struct.pack("<I", (number == len(blocks)) | kind << 1 | length << 3)[:3] + body
        )
    return Zstd(b"".join(parts))


def array(dtype, shape, data, code=1):
    """As a msgpack extension."""
    body = bytes([len(dtype)]) + dtype + struct.pack(f"<B{len(shape)}I", len(shape), *shape) + data
    return b"\xc9" + struct.pack(">IB", len(body), code) + body
