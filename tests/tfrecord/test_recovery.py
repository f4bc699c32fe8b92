"""`verify` and `repair` on TFRecord."""

import gzip
import random
import zlib

import pytest
from support.protos import example
from support.tfrecords import features_dict, framed, tensor, tfds_folder

import recordio

RECORDS = [example(id=[i], noise=[random.Random(i).randbytes(50)]) for i in range(12)]
STARTS = [len(framed(RECORDS[:i])) for i in range(13)]
PACKINGS = {
    "plain": (bytes, bytes),
    "gzip": (gzip.compress, gzip.decompress),
    "zlib": (zlib.compress, zlib.decompress),
}


def overwritten(data, at, content):
    return data[:at] + content + data[at + len(content) :]


def found(report):
    return [
        (problem.kind, problem.record, problem.offset, problem.count) for problem in report.problems
    ]


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize(
    ("at", "content", "lost", "problem"),
    [
        (0, b"", [], None),
        (STARTS[3] + 20, b"XX", [3], ("record", 3, STARTS[3], 1)),
        (STARTS[3] + 1, b"XX", [], ("record", 3, STARTS[3], 1)),
        (1, b"XX", [], ("record", 0, 0, 1)),
        (STARTS[3], bytes(STARTS[2] + 1), [3, 4, 5], ("record", 3, STARTS[3], None)),
        (STARTS[12], b"half", [], ("cut", 12, STARTS[12], None)),
    ],
    ids=["sound", "payload", "length", "first length", "zeroed", "cut"],
)
def test_damage_is_located_and_every_other_record_is_saved(
    tmp_path, packing, at, content, lost, problem
):
    pack, unpack = PACKINGS[packing]
    path = tmp_path / "a.tfrecord"
    path.write_bytes(before := pack(overwritten(framed(RECORDS), at, content)))
    assert found(recordio.verify(path)) == ([problem] if problem else [])
    report = recordio.repair(path, tmp_path / "out")
    kept = [record for i, record in enumerate(RECORDS) if i not in lost]
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["a.tfrecord"]
    assert unpack((tmp_path / "out" / "a.tfrecord").read_bytes()) == framed(kept)
    assert (report.saved, report.ok) == (len(kept), not lost and content != b"half")
    assert path.read_bytes() == before


def test_a_quick_check_sees_lengths_and_not_payloads(tmp_path):
    (tmp_path / "a").write_bytes(overwritten(framed(RECORDS), 20, b"XX")[:-1])
    assert found(recordio.verify(tmp_path / "a", quick=True)) == [("cut", 11, STARTS[11], None)]


def test_neighbouring_bad_records_make_one_problem(tmp_path):
    data = framed(RECORDS)
    for i in (2, 3, 4, 6):
        data = overwritten(data, STARTS[i] + 20, b"XX")
    (tmp_path / "a").write_bytes(data)
    assert found(recordio.verify(tmp_path / "a")) == [
        ("record", 2, STARTS[2], 3),
        ("record", 6, STARTS[6], 1),
    ]


def test_repair_goes_on_with_the_gzip_member_after_a_damaged_one(tmp_path):
    members = [gzip.compress(framed(RECORDS[i : i + 4])) for i in (0, 4, 8)]
    members[1] = overwritten(members[1], 10, b"\xff" * 20)
    (tmp_path / "a.gz").write_bytes(b"".join(members))
    report = recordio.repair(tmp_path / "a.gz", tmp_path / "out")
    assert list(recordio.open(tmp_path / "out")) == RECORDS[:4] + RECORDS[8:]
    assert not report.exact


def test_a_damaged_gzip_trailer_is_reported_and_costs_nothing(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(framed(RECORDS))[:-8] + bytes(8))
    assert not recordio.verify(tmp_path / "a.gz")
    assert recordio.repair(tmp_path / "a.gz", tmp_path / "out").ok
    assert list(recordio.open(tmp_path / "out")) == RECORDS


def test_files_of_one_name_keep_their_folders(tmp_path):
    for name in "ab":
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "part").write_bytes(framed([name.encode()]))
    recordio.repair(tmp_path / "in" / "*" / "part", tmp_path / "out")
    assert list(recordio.open(tmp_path / "out" / "*" / "part")) == [b"a", b"b"]


def test_a_tfds_folder_has_its_losses_counted_and_its_lengths_corrected(tmp_path):
    shards = [RECORDS[:5], RECORDS[5:7], RECORDS[7:10], RECORDS[10:]]
    folder = tfds_folder(tmp_path / "in", features_dict(id=tensor("int64")), train=shards)
    zeroed, missing, short, _ = sorted(folder.glob("toy-*"))
    zeroed.write_bytes(overwritten(zeroed.read_bytes(), STARTS[1], bytes(STARTS[2])))
    missing.unlink()
    short.write_bytes(framed(RECORDS[7:9]))
    problems = recordio.verify(folder).problems
    assert [(p.kind, p.count, p.position) for p in problems] == [
        ("record", 2, 1),
        ("missing", 2, 5),
        ("cut", 1, None),
    ]
    report = recordio.repair(folder, tmp_path / "out")
    assert (report.splits, report.lost, report.exact) == ({"train": 7}, 5, True)
    assert [record["id"] for record in recordio.open(tmp_path / "out")] == [0, 3, 4, 7, 8, 10, 11]
    assert recordio.verify(tmp_path / "out")
