import errno
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import craft
from support.damage import (
    cut,
    flip,
    found,
    frames_of,
    overwrite,
    sentences,
    shards_of,
    snapshot,
    without,
)

import recordio
from recordio.errors import ExistsError, InvalidError, StorageError


def behead(path, keep=90, zeroed=100):
    """Destroy both descriptions, and all after the first `keep` records."""
    cut(path, frames_of(path)[keep])
    overwrite(path, 0, bytes(zeroed))


def test_splits_order_codecs_and_metadata_are_kept(plain):
    rows = [{"x": np.float32(n), "pair": (n, "a")} for n in range(5)]
    recordio.write(plain.folder, rows, split="b", metadata={"classes": ["cat"]})
    recordio.write(plain.folder, [], split="a", codec="msgpack")
    before = snapshot(plain.folder)
    report, records = plain.repaired()
    assert (report.ok, report.problems, records) == (True, [], plain.records + rows)
    assert list(report.splits.items()) == [("train", 300), ("b", 5), ("a", 0)]
    assert recordio.info(plain.out).splits == recordio.info(plain.folder).splits
    assert snapshot(plain.folder) == before


def test_payloads_are_copied_as_they_are(compressed):
    compressed.repaired()
    for old, new in zip(compressed.shards, shards_of(compressed.out), strict=True):
        start, end = frames_of(old)[5:7]
        assert old.read_bytes()[start + 8 : end - 4] in new.read_bytes()
    old, new = (
        recordio.info(f).splits["train"].shards for f in (compressed.folder, compressed.out)
    )
    assert [shard.raw_size for shard in old] == [shard.raw_size for shard in new]


@pytest.mark.parametrize("index", [True, False])
def test_a_zeroed_stretch_costs_only_the_records_that_it_touches(compressed, index):
    offsets = frames_of(compressed.shards[1])
    overwrite(compressed.shards[1], offsets[10] + 9, bytes(offsets[40] - offsets[10]))
    cut(compressed.shards[1], offsets[-1] + 20)
    if not index:
        compressed.index.unlink()
    report, records = compressed.repaired()
    assert records == without(compressed.records, range(110, 141))
    assert (report.lost, report.exact) == (31, True)
    assert ("record", 10, 31) in found(report)


def test_the_index_gives_the_count_that_a_cut_shard_lost(plain):
    cut(plain.shards[0], frames_of(plain.shards[0])[60] + 5)
    report, records = plain.repaired()
    assert records == without(plain.records, range(60, 100))
    assert found(report) == [("cut", None, 0), ("record", 60, 40)]
    assert "train[60:100]" in str(report.problems[1])


def test_with_no_index_that_count_is_said_to_be_unknown(plain):
    cut(plain.shards[0], frames_of(plain.shards[0])[60])
    plain.index.unlink()
    report, records = plain.repaired()
    assert records == without(plain.records, range(60, 100))
    assert (report.ok, report.exact, found(report)[-1]) == (False, False, ("record", 60, None))


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("index", [True, False])
def test_a_missing_shard_is_a_loss(plain, number, index):
    plain.shards[number].unlink()
    if not index:
        plain.index.unlink()
    report, records = plain.repaired()
    assert records == without(plain.records, range(100 * number, 100 * number + 100))
    assert (report.ok, report.exact, report.lost) == (False, index, 100 * index)


def test_swapped_and_renamed_shards_go_back_in_their_places(plain):
    plain.shards[0].rename(plain.folder / "renamed.rio")
    plain.shards[1].rename(plain.shards[0])
    report, records = plain.repaired()
    assert (report.ok, records) == (True, plain.records)


@pytest.mark.parametrize("whole", [True, False])
def test_a_stale_shard_does_not_pass_for_the_one_it_replaced(plain, whole):
    old = plain.shards[0].read_bytes()
    new = sentences(200, seed=1)
    recordio.write(plain.folder, new, shard_records=100, mode="overwrite")
    shards_of(plain.folder)[0].write_bytes(old if whole else old[:9000])
    report, records = plain.repaired()
    assert (records, report.lost) == (new[100:], 100)


def test_a_sibling_lends_its_dictionary(compressed):
    flip(compressed.shards[1], frames_of(compressed.shards[1])[0] - 5)
    report, records = compressed.repaired()
    assert (records, found(report)) == (compressed.records, [("dictionary", None, 0)])


def test_nothing_is_decompressed_with_a_damaged_dictionary(compressed):
    for path in compressed.shards:
        flip(path, frames_of(path)[0] - 5)
    report, records = compressed.repaired()
    assert (records, report.lost, report.exact) == ([], 300, True)


@pytest.mark.parametrize("number", range(3))
def test_siblings_stand_in_for_both_descriptions(compressed, number):
    behead(compressed.shards[number], zeroed=400)
    report, records = compressed.repaired()
    assert records == without(compressed.records, range(100 * number + 90, 100 * number + 100))
    assert (found(report)[-1], report.lost) == (("record", 90, 10), 10)


def test_a_salt_alone_does_not_prove_whose_dictionary_it_was(compressed, tmp_path):
    other = [record.upper() for record in compressed.records]
    recordio.write(tmp_path / "other", other, shard_records=100, compression="zstd")
    shutil.copy(shards_of(tmp_path / "other")[1], compressed.shards[1])
    behead(compressed.shards[1], zeroed=frames_of(compressed.shards[1])[0])
    report, records = compressed.repaired()
    assert (records, report.lost) == (without(compressed.records, range(100, 200)), 100)


def test_with_no_description_and_no_sibling_the_index_gives_the_codec(tmp_path):
    rows = [{"n": n} for n in range(100)]
    recordio.write(tmp_path / "data", rows)
    (path,) = shards_of(tmp_path / "data")
    behead(path, zeroed=frames_of(path)[4] - 1)
    report = recordio.repair(tmp_path / "data", tmp_path / "out")
    assert list(recordio.open(tmp_path / "out")) == rows[4:90]
    assert (report.lost, report.exact) == (14, True)


def test_with_nothing_to_go_by_records_are_saved_as_bytes_and_that_is_said(plain):
    behead(plain.shards[0])
    report, records = plain.repaired(plain.shards[0])
    assert (records, report.exact) == (plain.records[:90], False)
    assert any("codec is unknown" in str(problem) for problem in report.problems)


def test_a_lone_record_between_two_gaps_is_saved(plain):
    offsets = frames_of(plain.shards[0])
    for start, end in (10, 20), (21, 30):
        overwrite(plain.shards[0], offsets[start], bytes(offsets[end] - offsets[start]))
    cut(plain.shards[0], offsets[-1])
    assert plain.repaired()[1] == without(plain.records, range(10, 20), range(21, 30))


def test_a_bad_payload_whose_tag_looks_like_a_later_record_is_not_saved(plain):
    path, offsets = plain.shards[0], frames_of(plain.shards[0])
    overwrite(path, offsets[10], bytes(offsets[20] - offsets[10]))
    wrong = plain.records[20].upper()
    overwrite(
        path, offsets[20], craft.frame(offsets[20], 25, craft.salt_of(craft.describe()), wrong)
    )
    assert plain.repaired()[1] == without(plain.records, range(10, 21))


@pytest.mark.parametrize("claim", [5000, 15000])
def test_a_frame_with_a_false_length_hides_nothing(plain, claim):
    at = frames_of(plain.shards[0])[5]
    overwrite(plain.shards[0], at, craft.head(at, claim))
    report, records = plain.repaired()
    assert (records, found(report)) == (without(plain.records, [5]), [("record", 5, 1)])


def test_a_shard_inside_a_record_is_not_taken_for_records(tmp_path):
    inner = craft.shard(sentences(20))
    path = tmp_path / "outer.rio"
    path.write_bytes(craft.shard([b"first", inner, b"last", b"of all"]))
    flip(path, frames_of(path)[1])
    assert recordio.repair(path, tmp_path / "out").lost == 1
    assert list(recordio.open(tmp_path / "out")) == [b"first", b"last", b"of all"]


def test_a_block_from_a_sibling_is_not_saved(tmp_path):
    records = [b"%099d" % n for n in range(40)]
    recordio.write(tmp_path / "data", records, shard_records=20)
    first, second = shards_of(tmp_path / "data")
    start, end = frames_of(first)[5], frames_of(first)[9]
    overwrite(first, start, second.read_bytes()[start:end])
    assert found(recordio.repair(tmp_path / "data", tmp_path / "out")) == [("record", 5, 4)]
    assert list(recordio.open(tmp_path / "out")) == without(records, range(5, 9))


def test_an_unreadable_sector_costs_only_its_records(plain, monkeypatch):
    offsets, inode, pread = frames_of(plain.shards[0]), plain.shards[0].stat().st_ino, os.pread

    def failing(descriptor, size, offset):
        if os.fstat(descriptor).st_ino == inode and offset < 12288 and offset + size > 8192:
            raise OSError(errno.EIO, "Input/output error")
        return pread(descriptor, size, offset)

    monkeypatch.setattr(os, "pread", failing)
    lost = [n for n in range(100) if offsets[n] < 12288 and offsets[n + 1] > 8192]
    assert found(recordio.verify(plain.folder)) == [("record", lost[0], len(lost))]
    assert plain.repaired()[1] == without(plain.records, lost)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([0, 1, 40, 300, 9000]), min_size=1, max_size=30),
    st.lists(st.tuples(st.floats(0, 1), st.integers(1, 2000), st.booleans()), max_size=4),
    st.floats(0, 2),
)
def test_exactly_the_untouched_frames_are_saved(tmp_path_factory, sizes, blows, kept):
    folder = tmp_path_factory.mktemp("blows")
    chance = np.random.default_rng(0)
    records = [chance.bytes(size) for size in sizes]
    sound = craft.shard(records)
    offsets, data = craft.offsets_of(sound), bytearray(sound)
    for share, size, zeros in blows:
        at = offsets[0] + int(share * (len(data) - offsets[0]))
        size = min(size, len(data) - at)
        data[at : at + size] = bytes(size) if zeros else chance.bytes(size)
    del data[offsets[0] + int(kept * len(data)) :]
    (folder / "a.rio").write_bytes(data)
    report = recordio.repair(folder / "a.rio", folder / "out")
    spans = [slice(*offsets[n : n + 2]) for n in range(len(records))]
    intact = [r for r, span in zip(records, spans, strict=True) if data[span] == sound[span]]
    assert list(recordio.open(folder / "out")) == intact
    assert report.lost == len(records) - len(intact) or not report.exact


def test_an_output_that_overlaps_the_input_is_refused(plain, tmp_path):
    (tmp_path / "link").symlink_to(plain.folder)
    before = snapshot(tmp_path)
    for out in (plain.folder, plain.folder / "new", tmp_path, tmp_path / "link" / "new"):
        with pytest.raises(InvalidError, match="overlaps"):
            recordio.repair(plain.folder, out)
    with pytest.raises(InvalidError, match="overlaps"):
        recordio.repair(plain.shards[0], plain.folder)
    assert snapshot(tmp_path) == before


def test_an_output_that_holds_anything_is_refused(plain):
    recordio.write(plain.out, [b"mine"], split="other")
    with pytest.raises(ExistsError, match="not an empty folder"):
        recordio.repair(plain.folder, plain.out)


def test_a_full_disk_publishes_nothing_and_a_second_try_works(plain, monkeypatch):
    pwrite = os.pwrite

    def full(descriptor, data, offset):
        if offset > 1000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(descriptor, data, offset)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space"):  # noqa: PT012
        patch.setattr(os, "pwrite", full)
        recordio.repair(plain.folder, plain.out)
    assert list(plain.out.iterdir()) == []
    assert plain.repaired()[1] == plain.records


def test_a_damaged_note_of_a_commit_costs_no_record(plain):
    plain.index.unlink()
    (plain.folder / ".work").mkdir()
    (plain.folder / ".work" / "commit.json").write_text("{")
    report, records = plain.repaired()
    assert records == plain.records
    assert "unfinished commit" in str(report.problems[1])
