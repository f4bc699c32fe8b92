"""Finding frames, in sound files and past each kind of damage."""

import importlib
import random

import numpy as np
import pytest
from support.tfrecords import framed, masked_crc

from recordio import engine
from recordio.formats.tfrecord import framing

RECORDS = [bytes([i]) * (i * 7 % 40) for i in range(12)]
STARTS = [len(framed(RECORDS[:i])) for i in range(13)]


@pytest.fixture(autouse=True, params=[29, 2**16])
def block_size(request, monkeypatch):
    """The small one puts the edge of a block at every kind of place."""
    monkeypatch.setattr(framing, "_BLOCK", request.param)


def salvage(data):
    """The payloads whose checksums hold, and the gaps."""
    records, gaps = [], []
    for piece in framing.walk(framing.Blocks("", len(data), lambda at, n: data[at : at + n])):
        if isinstance(piece, framing.Gap):
            gaps.append(piece)
            records += [data[piece.start + 12 : piece.end - 4]] if piece.one_record else []
        else:
            payloads, intact = framing.tfrecords.check(data, piece)
            records += [bytes(p) for p, holds in zip(payloads, intact, strict=True) if holds]
    return records, gaps


def flipped(data, *places):
    data = bytearray(data)
    for at in places:
        data[at] ^= 0x10
    return bytes(data)


@pytest.mark.parametrize("half", ["native", "portable"] if engine.COMPILED else ["portable"])
def test_each_engine_finds_and_checks_frames(half):
    kernel = importlib.import_module(f"recordio.engine.{half}.tfrecords")
    data = flipped(framed(RECORDS), STARTS[2] + 12, STARTS[5])
    assert kernel.scan(data, 0, 3).tolist() == STARTS[:4]
    assert kernel.scan(data, 0, 99).tolist() == STARTS[:6]
    assert kernel.scan(data[:-1], STARTS[6], 99).tolist() == STARTS[6:-1]
    assert kernel.scan(b"", 0, 9).tolist() == [0]
    ends = np.array([0, 3, *STARTS[1:3], len(data) + 1, -1])
    expected = [bytes(4), *map(masked_crc, RECORDS[:2]), bytes(8)]
    assert kernel.stored_checksums(data, ends) == b"".join(expected)
    assert kernel.find_header(data, STARTS[5]) == STARTS[6]
    assert kernel.find_header(data, STARTS[11] + 1) == len(data)
    payloads, intact = kernel.check(data, kernel.scan(data, 0, 4))
    assert intact.tolist() == [True, True, False, True]
    assert bytes(payloads[3]) == RECORDS[3]


def test_a_flipped_bit_costs_at_most_its_own_record_and_none_in_a_header():
    data = framed(RECORDS)
    for i in range(12):
        for at in range(STARTS[i], STARTS[i + 1]):
            expected = RECORDS if at < STARTS[i] + 12 else RECORDS[:i] + RECORDS[i + 1 :]
            assert salvage(flipped(data, at))[0] == expected


def test_a_cut_file_keeps_its_whole_records():
    data = framed(RECORDS)
    for size in range(len(data)):
        whole = sum(end <= size for end in STARTS[1:])
        records, gaps = salvage(data[:size])
        assert records == RECORDS[:whole]
        assert [gap.cut for gap in gaps] == ([] if size in STARTS else [True])


@pytest.mark.parametrize("filler", [b"\0", b"\xff", b""], ids=["zeroed", "overwritten", "removed"])
def test_a_stretch_of_damage_costs_only_the_records_that_it_touches(filler):
    chance = random.Random(0)
    records = [chance.randbytes(chance.randrange(1, 90)) for _ in range(20)]
    data = framed(records)
    ends = [len(framed(records[:i])) for i in range(21)]
    for _ in range(150):
        start = chance.randrange(len(data))
        end = min(start + chance.randrange(1, 200), len(data))
        found, _ = salvage(data[:start] + filler * (end - start) + data[end:])
        untouched = {r for i, r in enumerate(records) if ends[i + 1] <= start or ends[i] >= end}
        assert untouched <= set(found)
        assert found == [record for record in records if record in found]


def test_a_file_inside_a_record_is_not_taken_for_records():
    inner = b"prefix" + framed([b"inner"] * 3) + b"suffix"
    data = framed([b"a", inner, b"b"])
    assert salvage(flipped(data, 17, 27))[0] == [b"a", inner, b"b"]
    assert salvage(data[:-25])[0] == [b"a"]
    assert salvage(flipped(data, 30, len(data) - 17))[0] == [b"a", b"b"]


def test_a_cut_file_with_another_appended_keeps_the_records_of_both():
    data = framed([b"a", b"x" * 5000])[:100] + framed(RECORDS)
    assert salvage(data)[0] == [b"a", *RECORDS]


def test_headers_that_claim_long_payloads_do_not_multiply_the_work(monkeypatch):
    summed = []
    check = framing.tfrecords.check

    def counting(data, offsets):
        summed.append(offsets[-1] - offsets[0])
        return check(data, offsets)

    monkeypatch.setattr(framing.tfrecords, "check", counting)
    data = framed([bytes(6001)])[:12] * 1000
    assert salvage(data)[0] == []
    assert sum(summed) < 4 * len(data)
