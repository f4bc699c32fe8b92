"""Writes files/ and expected.json from the spec alone, with none of recordio's code."""

import json
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from support import craft  # noqa: E402

RECORDS = [b"hi", b"", b"third", b"\0" * 20]
# A zstd frame of one compressed block: no literals, and one match that copies this dictionary.
DICTIONARY = b"0123456789abcdef"
FROM_DICTIONARY = craft.Zstd(bytes.fromhex("28b52ffd20103d00000001540004" + "0d13"))


def changed(data, at, new=None):
    new = bytes([data[at] ^ 1]) if new is None else new
    return data[:at] + new + data[at:][len(new) :]


def hexes(records, *bad):
    return [None if n in bad else record.hex() for n, record in enumerate(records)]


def shard_cases():
    """(name, content, expected result)"""
    sound = craft.shard(RECORDS)
    at = craft.offsets_of(sound)
    yield "plain", sound, {"records": hexes(RECORDS)}
    yield "no-records", craft.shard([]), {"records": []}
    later = craft.shard(RECORDS, split="dév", generation=3, part=2, sequence=1, unknown=[1])
    yield "provenance-and-unknown-member", later, {"records": hexes(RECORDS)}
    padded = craft.zstd_frame([b"ab", (b"c", 30)], 32) + b"\x50\x2a\x4d\x18\x01\0\0\0\0"
    zstd = craft.shard([craft.Zstd(padded), b"raw"], lies={"raw_size": 35}, compression="zstd")
    yield "zstd", zstd, {"records": hexes([b"ab" + b"c" * 30, b"raw"])}
    lent = craft.shard([FROM_DICTIONARY], DICTIONARY, lies={"raw_size": 16}, compression="zstd")
    yield "zstd-dictionary", lent, {"records": hexes([DICTIONARY])}
    long = craft.shard(RECORDS, bytes(2**20), compression="zstd")
    yield "digest-of-two-pieces", long, {"records": hexes(RECORDS)}

    damage = {
        "header": (changed(sound, 20), []),
        "length": (changed(sound, at[1]), [1]),
        "payload": (changed(sound, at[2] + 9), [2]),
        "offset": (changed(sound, at[-1] + 8, sound[at[-1] : at[-1] + 4]), [2]),
        "zeros": (changed(sound, at[1], bytes(at[3] - at[1])), [1, 2]),
    }
    for name, (data, bad) in damage.items():
        yield f"bad-{name}", data, {"records": hexes(RECORDS, *bad), "damaged": True}
    frames = {
        "bomb": craft.zstd_frame([(b"x", 2**17)] * 8, 2**20),
        "empty": craft.zstd_frame([b""], 0),
        "wrong-size": craft.zstd_frame([b"abc"], 4),
    }
    for name, frame in frames.items():
        data = craft.shard([frame, b"ok"], compression="zstd")
        yield f"bad-zstd-{name}", data, {"records": [None, b"ok".hex()], "damaged": True}
    refused = {
        "cut": sound[: at[3] + 5],
        "trailer": changed(sound, len(sound) - 70),
        "dictionary": changed(lent, craft.offsets_of(lent)[0] - 1),
        "record-count": craft.shard(RECORDS, lies={"records": 2**40}),
    }
    for name, data in refused.items():
        yield f"bad-{name}", data, {"refused": "damaged"}
    yield "newer-version", craft.shard(RECORDS, lies={"version": 2}), {"refused": "unsupported"}
    for name, value in {"features": ["x"], "codec": "x", "compression": "x"}.items():
        yield f"newer-{name}", craft.shard(RECORDS, **{name: value}), {"refused": "unsupported"}


def msgpack_case():
    def extension(code, data):
        return bytes([0xC7, len(data), code]) + data

    values = [
        (b"\x82\xa1a\x01\x02\x92\xc0\xc4\x01x", "{'a': 1, 2: [None, b'x']}"),
        (craft.array(b"<i2", (1, 2), b"\x01\0\xff\xff"), "int16 [[1, -1]]"),
        (craft.array(b"<f4", (), b"\0\0\xc0\x3f", code=2), "float32 1.5"),
        (craft.array(b">u2", (1,), b"\x01\0"), ">u2 [256]"),
        (craft.array(b"|b1", (2,), b"\0\x01"), "bool [False, True]"),
        (craft.array(b"<c8", (), b"\0\0\xc0\x3f" + bytes(4)), "complex64 (1.5+0j)"),
        (craft.array(b"bfloat16", (1,), b"\xc0\x3f"), "bfloat16 [1.5]"),
        (craft.array(b"<m8[10s]", (), b"\x06" + bytes(7), code=2), "timedelta64[10s] 0:01:00"),
        (craft.array(b"|S2", (2,), b"aba\0"), "|S2 [b'ab', b'a']"),
        (craft.array(b"<U2", (1,), b"a" + bytes(7)), "<U2 ['a']"),
        (b"\x92" + extension(3, b"") + b"\x07", "(7,)"),
        (extension(4, bytes(8) + b"\x01"), "18446744073709551616"),
        (extension(5, b"-1.50"), "-1.50"),
        (extension(6, b"2024-02-29"), "2024-02-29"),
        (extension(7, b"12:30:00+01:00"), "12:30:00+01:00"),
        (extension(8, b"2024-02-29T12:30:00"), "2024-02-29 12:30:00"),
        (extension(9, b"\x01\0\0\0\x02\0\0\0\0\0\0\0"), "1 day, 0:00:02"),
    ]
    invalid = [
        craft.array(b"|O", (1,), bytes(8)),
        craft.array(b"<i2", (3,), bytes(4)),
        b"\x91" * 101 + b"\x01",
        b"\x01\x02",
        b"\xa1\xff",
        extension(10, b""),
    ]
    payloads, texts = zip(*values, strict=True)
    yield "msgpack", craft.shard(payloads, codec="msgpack"), {"values": list(texts)}
    expected = {"values": [None] * len(invalid), "damaged": True}
    yield "bad-msgpack", craft.shard(invalid, codec="msgpack"), expected


def dataset_cases():
    a, b = craft.shard(RECORDS[:2], lies={"flags": 0}), craft.shard(RECORDS[2:], sequence=1)
    entries = [craft.entry("a.rio", a), craft.entry("b.rio", b)]
    index = craft.index([craft.split(entries)])
    outside = craft.index([craft.split([entries[0] | {"file": "../plain.rio"}])])
    newer = craft.index([craft.split(entries)], features=["x"])
    half = {"records": hexes(RECORDS, 2, 3), "damaged": True}
    changes = {
        "dataset": ({}, {"records": hexes(RECORDS)}),
        "dataset-crlf": (
            {"index.json": index.replace(b"\n", b"\r\n")},
            {"records": hexes(RECORDS)},
        ),
        "dataset-missing-shard": ({"b.rio": None}, half),
        "dataset-swapped-shard": ({"b.rio": a}, half),
        "dataset-bad-index": ({"index.json": changed(index, 80)}, {"refused": "damaged"}),
        "dataset-path-outside": ({"index.json": outside}, {"refused": "damaged"}),
        "dataset-newer": ({"index.json": newer}, {"refused": "unsupported"}),
    }
    for name, (change, expected) in changes.items():
        yield name, {"a.rio": a, "b.rio": b, "index.json": index} | change, expected


def generate():
    """Each file's content by its path."""
    files, results = {}, {}
    for name, data, expected in [*shard_cases(), *msgpack_case()]:
        files[f"files/{name}.rio"], results[f"{name}.rio"] = data, expected
    for name, contents, expected in dataset_cases():
        files |= {f"files/{name}/{file}": data for file, data in contents.items() if data}
        results[name] = expected
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(r)}" for name, r in results.items())
    return files | {"expected.json": f"{{\n{lines}\n}}\n".encode()}


if __name__ == "__main__":
    shutil.rmtree(HERE / "files", ignore_errors=True)
    for path, content in generate().items():
        (HERE / path).parent.mkdir(parents=True, exist_ok=True)
        (HERE / path).write_bytes(content)
