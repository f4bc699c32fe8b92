import shutil
import tracemalloc

import numpy as np
import pytest
from support import craft
from support.damage import cut, flip, found, frames_of, overwrite, sentences, shards_of

import recordio
from recordio.errors import NotFoundError, UnsupportedError


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_sound_dataset_passes(compressed, threads):
    recordio.write(compressed.folder, [{"x": np.arange(n)} for n in range(9)], split="test")
    recordio.write(compressed.folder, [], split="empty")
    report = recordio.verify(compressed.folder, threads=threads)
    assert report
    assert (report.shards, report.records, report.problems, report.notes) == (5, 309, [], [])


def test_a_bad_record_is_named_by_file_number_position_and_byte(plain):
    at = frames_of(plain.shards[1])[17]
    flip(plain.shards[1], at + 20)
    report = recordio.verify(plain.folder)
    (problem,) = report.problems
    assert not report
    assert (problem.filename, problem.record, problem.offset) == (str(plain.shards[1]), 17, at)
    assert (problem.split, problem.position, problem.count) == ("train", 117, 1)
    assert "record 17 (train[117])" in str(problem)
    assert recordio.verify(plain.folder, quick=True).ok


def test_a_zeroed_stretch_is_one_problem(plain):
    offsets = frames_of(plain.shards[0])
    overwrite(plain.shards[0], offsets[10] + 30, bytes(offsets[20] - offsets[10]))
    assert found(recordio.verify(plain.folder)) == [("record", 10, 11)]


@pytest.mark.parametrize("quick", [False, True])
class TestWholeShards:
    def test_missing(self, plain, quick):
        plain.shards[1].unlink()
        report = recordio.verify(plain.folder, quick=quick)
        assert found(report) == [("missing", 0, 100)]
        assert "train[100:200]" in str(report.problems[0])

    def test_cut(self, plain, quick):
        cut(plain.shards[2], 5000)
        assert found(recordio.verify(plain.folder, quick=quick)) == [("cut", 0, 100)]

    def test_grown(self, plain, quick):
        plain.shards[2].write_bytes(plain.shards[2].read_bytes() + b"\n")
        assert found(recordio.verify(plain.folder, quick=quick)) == [("footer", 0, 100)]

    def test_swapped(self, plain, quick):
        first, second = (path.read_bytes() for path in plain.shards[:2])
        plain.shards[0].write_bytes(second)
        plain.shards[1].write_bytes(first)
        report = recordio.verify(plain.folder, quick=quick)
        assert found(report) == [("swapped", 0, 100)] * 2
        assert plain.shards[1].name in str(report.problems[0])

    def test_stale(self, plain, quick):
        old = plain.shards[0].read_bytes()
        recordio.write(plain.folder, plain.records, shard_records=100, mode="overwrite")
        shards_of(plain.folder)[0].write_bytes(old)
        assert found(recordio.verify(plain.folder, quick=quick)) == [("stale", 0, 100)]

    def test_damaged_offsets(self, plain, quick):
        flip(plain.shards[0], frames_of(plain.shards[0])[-1] + 4 * 7)
        expected = [("footer", None, 0)] + ([] if quick else [("record", 7, 1)])
        assert found(recordio.verify(plain.folder, quick=quick)) == expected

    def test_a_folder_in_a_shards_place(self, plain, quick):
        plain.shards[0].unlink()
        plain.shards[0].mkdir()
        assert found(recordio.verify(plain.folder, quick=quick)) == [("missing", 0, 100)]


def test_a_damaged_header_is_found_though_it_costs_no_record(plain):
    flip(plain.shards[0], 30)
    assert found(recordio.verify(plain.folder)) == [("header", None, 0)]
    assert list(recordio.open(plain.folder)) == plain.records


def test_a_damaged_dictionary_costs_its_shard(compressed):
    flip(compressed.shards[1], frames_of(compressed.shards[1])[0] - 5)
    assert found(recordio.verify(compressed.folder)) == [("dictionary", 0, 100)]


def test_a_block_from_a_like_shard_is_caught_by_the_digest(tmp_path):
    for name in "ab":
        recordio.write(tmp_path / name, [name.encode() * 50] * 10)
    (ours,), (theirs,) = shards_of(tmp_path / "a"), shards_of(tmp_path / "b")
    start, end = frames_of(ours)[3:5]
    overwrite(ours, start, theirs.read_bytes()[start:end])
    assert found(recordio.verify(tmp_path / "a")) == [("digest", None, 0)]
    assert found(recordio.repair(tmp_path / "a", tmp_path / "out")) == [("digest", None, 0)]


def test_shards_that_the_index_does_not_name_are_noted(plain):
    old = plain.shards[0].read_bytes()
    recordio.write(plain.folder, [b"new"], mode="overwrite")
    plain.shards[0].write_bytes(old)
    earlier_index = plain.index.read_bytes()
    recordio.write(plain.folder, [b"newer"], mode="append")
    plain.index.write_bytes(earlier_index)
    report = recordio.verify(plain.folder)
    assert report.ok
    assert [note.kind for note in report.notes] == ["stale", "stray"]
    assert "newer than the index" in str(report.notes[1])


def test_shards_are_still_checked_with_no_index(plain):
    flip(plain.shards[0], frames_of(plain.shards[0])[3] + 9)
    plain.index.unlink()
    plain.shards[1].unlink()
    expected = [("index", None, 0), ("record", 3, 1), ("missing", None, None)]
    assert found(recordio.verify(plain.folder)) == expected


def test_loose_shards_need_no_index(plain, tmp_path):
    shutil.copy(plain.shards[1], tmp_path / "one.rio")
    assert recordio.verify(tmp_path / "one.rio").records == 100
    assert recordio.verify(plain.folder / "*.rio").ok


def test_a_folder_with_nothing_of_ours_is_an_error(tmp_path):
    with pytest.raises(NotFoundError, match="neither an index nor shards"):
        recordio.verify(tmp_path)


FOREIGN = {
    "empty": b"",
    "HTML page": b"\n<!DOCTYPE html>\n<html><body>403 Forbidden</body></html>" * 5,
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n",
    "zeros": bytes(5000),
}


@pytest.mark.parametrize("words", FOREIGN)
@pytest.mark.parametrize("victim", ["shard", "lone shard", "index"])
def test_another_kind_of_file_is_called_what_it_seems(plain, words, victim):
    (plain.index if victim == "index" else plain.shards[0]).write_bytes(FOREIGN[words])
    path = plain.shards[0] if victim == "lone shard" else plain.folder
    with pytest.raises(recordio.CorruptionError, match=f"seems to be .*{words}"):
        recordio.open(path)[0]
    assert words in str(recordio.verify(path).problems[0])


def test_a_newer_version_is_not_called_damage(plain):
    plain.shards[0].write_bytes(craft.shard([b"x"], lies={"version": 2}))
    with pytest.raises(UnsupportedError, match=r"version 2.*newer recordio"):
        recordio.open(plain.folder)[0]
    assert found(recordio.verify(plain.folder)) == [("unsupported", 0, 100)]
    plain.index.write_bytes(craft.index([], version=2))
    for call in (recordio.open, recordio.verify, recordio.reindex):
        with pytest.raises(UnsupportedError, match="newer recordio"):
            call(plain.folder)


@pytest.mark.parametrize("threads", [1, 2])
def test_records_across_and_beyond_the_blocks_that_are_read(tmp_path, threads):
    records = [
        bytes([n]) * size for n, size in enumerate([900_000] * 3 + [5_000_000, 9, 3_000_000])
    ]
    recordio.write(tmp_path, records)
    assert recordio.verify(tmp_path, threads=threads).ok
    (path,) = shards_of(tmp_path)
    flip(path, frames_of(path)[2] + 1)
    flip(path, frames_of(path)[5] + 2_500_000)
    assert found(recordio.verify(tmp_path, threads=threads)) == [("record", 2, 1), ("record", 5, 1)]


def test_memory_does_not_grow_with_the_shard(tmp_path):
    recordio.write(tmp_path, [sentences(1, words=3000)[0]] * 3000)
    assert shards_of(tmp_path)[0].stat().st_size > 55e6
    tracemalloc.start()
    try:
        assert recordio.verify(tmp_path, threads=2).ok
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
