"""Plain TFRecord files, opened where they lie."""

import hashlib
import json
import os
import pickle
import random
import struct

import pytest
from support.tfrecords import framed, masked_crc

import recordio
from recordio.errors import ReplacedError

RECORDS = [b"%d " % i * (i % 7) for i in range(30)]
IO = pytest.mark.parametrize("io", ["mmap", "pread"])


@pytest.fixture
def files(tmp_path):
    parts = {1: RECORDS[:6], 2: [], 9: RECORDS[6:20], 10: RECORDS[20:]}
    for number, records in parts.items():
        (tmp_path / f"part-{number}").write_bytes(framed(records))
    return [tmp_path / f"part-{number}" for number in parts]


def damage(path, at, content=b"\xff"):
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(content)


@IO
def test_a_glob_a_list_and_a_folder_give_the_records_in_order(files, tmp_path, io):
    for path in (tmp_path / "part-*", files, tmp_path):
        assert list(recordio.open(path, io=io)) == RECORDS
    assert sorted(tmp_path.iterdir()) == sorted(files)


@IO
def test_splits_positions_and_plans_work_as_on_shards(files, io):
    ds = recordio.open(files, "train[4:9]", io=io)
    assert (len(ds), ds[-1], ds.read([4, 0])) == (5, RECORDS[8], [RECORDS[8], RECORDS[4]])
    assert ds.plan == [(str(files[0]), 4, -1, 2), (str(files[2]), 0, 3, 3)]
    assert recordio.info(files).splits["train"].shard_lengths == [6, 0, 14, 10]


def test_a_shuffle_resumes_from_a_copy_of_the_files(files, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("copy")
    for path in files:
        (elsewhere / path.name).write_bytes(path.read_bytes())
    batches = iter(recordio.open(files).shuffle(1).batch(4))
    first = next(batches)
    resumed = iter(pickle.loads(pickle.dumps(recordio.open(elsewhere))).shuffle(1).batch(4))
    resumed.load_state_dict(batches.state_dict())
    rest = list(resumed)
    assert rest == list(batches)
    assert sorted(record for batch in [first, *rest] for record in batch) == sorted(RECORDS)


@pytest.mark.parametrize("size", [1000, 300_000])
def test_a_change_to_any_one_record_makes_it_other_data(tmp_path, size):
    records = [bytes(size)] * (40 if size == 1000 else 4)
    (tmp_path / "a").write_bytes(framed(records))
    before = recordio.open(tmp_path / "a")
    state, pickled, text = iter(before).state_dict(), pickle.dumps(before), repr(before)
    records[len(records) // 4 - 1] = bytes(size - 1) + b"x"
    (tmp_path / "a").write_bytes(framed(records))
    after = recordio.open(tmp_path / "a")
    assert repr(after) != text  # what Grain compares
    with pytest.raises(recordio.Error, match="state"):
        iter(after).load_state_dict(state)
    with pytest.raises(ReplacedError):
        pickle.loads(pickled)[0]


def test_a_state_still_serves_after_damage_that_moves_no_record(files):
    state = iter(recordio.open(files)).state_dict()
    damage(files[2], 13)
    damage(files[3], 0)
    resumed = iter(recordio.open(files, on_error="skip"))
    resumed.load_state_dict(state)
    with pytest.warns(RuntimeWarning):
        assert list(resumed) == RECORDS[:6] + RECORDS[7:20] + RECORDS[21:]


@IO
def test_large_and_small_records_mix(tmp_path, io):
    sizes = [35615, 3, 300_000, 0, 20_000, 20_000, *[9] * 40_000]
    records = list(map(random.Random(0).randbytes, sizes))
    (tmp_path / "a").write_bytes(framed(records))
    assert list(recordio.open(tmp_path / "a", io=io)) == records


@IO
def test_records_past_four_gibibytes_are_found(tmp_path, io):
    length = struct.pack("<Q", 2**31 - 1)
    with open(tmp_path / "sparse", "wb") as file:
        for _ in range(2):
            file.write(length + masked_crc(length))
            file.seek(2**31 + 3, os.SEEK_CUR)
        file.write(framed([b"far", b"further"]))
    assert list(recordio.open(tmp_path / "sparse", "train[2:]", io=io)) == [b"far", b"further"]


def test_an_empty_file_has_no_records(tmp_path):
    (tmp_path / "a.tfrecord").touch()
    assert list(recordio.open(tmp_path / "a.tfrecord", codec="example")) == []


@IO
@pytest.mark.parametrize("within", [0, 9, 13], ids=["length", "its check", "payload"])
@pytest.mark.parametrize("record", [0, 2])
def test_a_damaged_record_is_named_and_the_others_keep_their_positions(files, io, within, record):
    at = len(framed(RECORDS[6 : 6 + record]))
    damage(files[2], at + within)
    ds = recordio.open(files, io=io)
    with pytest.raises(recordio.CorruptionError, match=f"part-9: record {record} .* at byte {at} "):
        list(ds)
    assert list(ds[7 + record :]) == RECORDS[7 + record :]


@pytest.mark.parametrize("kind", ["cut", "zeroed"])
def test_damage_that_hides_the_count_is_refused_unless_skipped(files, kind):
    if kind == "cut":
        os.truncate(files[2], len(framed(RECORDS[6:10])) + 14)
    else:
        damage(files[2], len(framed(RECORDS[6:10])), bytes(len(framed(RECORDS[10:13]))))
    with pytest.raises(recordio.CorruptionError, match=r"part-9: record 4 .*repair"):
        recordio.open(files)
    with pytest.warns(RuntimeWarning, match="part-9"):
        kept = list(recordio.open(files, on_error="skip"))
    assert kept == RECORDS[:10] + RECORDS[20 if kind == "cut" else 13 :]


def test_a_file_that_changes_after_opening_is_noticed(files):
    copy = pickle.loads(pickle.dumps(recordio.open(files)))
    files[0].write_bytes(framed(RECORDS[5::-1]))
    with pytest.raises(ReplacedError, match="part-1"):
        copy[0]


def test_a_stranger_among_the_files_is_named(files, tmp_path):
    (tmp_path / "notes.txt").write_text("These are the training files.")
    with pytest.raises(recordio.Error, match=r"notes\.txt is not"):
        recordio.open(tmp_path)


def test_a_failed_download_is_not_taken_for_damage(tmp_path):
    (tmp_path / "a.tfrecord").write_text("version https://git-lfs.github.com/spec/v1\n" * 9)
    with pytest.raises(recordio.Error, match="Git LFS"):
        recordio.open(tmp_path / "a.tfrecord")


def test_public_files_give_the_payloads_that_tensorflow_reads(shared_data):
    cases = json.loads((shared_data.parent / "cases" / "tfrecords.json").read_text())
    for pattern, expected in cases.items():
        records = list(recordio.open(shared_data / pattern))
        digest = hashlib.sha256(b"".join(records)).hexdigest()
        assert {"records": len(records), "sha256": digest} == expected
