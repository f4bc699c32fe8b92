"""A damaged file that changes or shrinks while its sound records are being picked out."""

import gzip
import os
from functools import cache

import pytest
from support.tfrecords import framed

import recordio
from recordio.formats.tfrecord.sequential import RecordRun, read_through

RECORDS = [b"%04d" % n * 500 for n in range(1200)]


@cache
def with_a_bad_length():
    data = bytearray(framed(RECORDS))
    data[len(framed(RECORDS[:3]))] ^= 1
    return bytes(data)


def past_the_damage(path):
    path.write_bytes(with_a_bad_length())
    items = read_through(str(path), persist=True)
    return items, next(item for item in items if isinstance(item, RecordRun) and item.record == 4)


def test_salvaged_records_keep_the_bytes_that_were_checked(tmp_path):
    _, run = past_the_damage(tmp_path / "a")
    with open(tmp_path / "a", "r+b") as file:
        file.write(bytes(10**6))
    assert list(map(bytes, run.payloads)) == RECORDS[4 : 4 + len(run.payloads)]


def test_a_file_that_is_cut_during_salvage_is_an_error(tmp_path):
    items, _ = past_the_damage(tmp_path / "a")
    os.truncate(tmp_path / "a", 100)
    with pytest.raises(recordio.CorruptionError, match="a was cut short"):
        list(items)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_salvage_goes_through_many_blocks(tmp_path, pack):
    (tmp_path / "a.tfrecord").write_bytes(pack(with_a_bad_length()))
    with pytest.warns(RuntimeWarning, match="record 3 "):
        assert list(recordio.open(tmp_path / "a.tfrecord", on_error="skip")) == [
            *RECORDS[:3],
            *RECORDS[4:],
        ]
