"""`index`, `inspect`, `plan` and `cat` on TFRecord."""

import gzip
import hashlib
import json
import os
import struct
import sys
import warnings

import crcmod.predefined
import pytest
from support.protos import example
from support.tfrecords import features_dict, framed, masked_crc, tensor, tfds_folder

import recordio
from recordio.formats.tfrecord import offsets, survey
from recordio.storage.files import LocalFile
from recordio_cli.main import main

RECORDS = [example(id=[i], text=[b"x" * i]) for i in range(6)]


@pytest.fixture
def command(monkeypatch, capfd):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["recordio", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ending:
            main()
        out, err = capfd.readouterr()
        assert ending.value.code == status, err
        return err if status else out

    return run


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").write_bytes(framed(RECORDS))
    return tmp_path / "data"


def test_a_saved_index_spares_the_scan_and_stays_out_of_globs(command, path, monkeypatch):
    [saved] = json.loads(command("index", path, "--json"))
    assert (saved["num_examples"], os.path.isfile(saved["index_filename"])) == (6, True)
    monkeypatch.delattr(offsets, "scan")
    assert "up to date" in command("index", path)
    for where in (path.parent, path.parent / "*", list(path.parent.iterdir())):
        assert list(recordio.open(where)) == RECORDS


def test_an_index_is_not_used_once_its_file_has_changed_however_quietly(command, path):
    filler = [bytes(20_000)]
    path.write_bytes(framed([*filler, b"a", b"bcd", *filler * 3]))
    command("index", path)
    status = path.stat()
    path.write_bytes(framed(changed := [*filler, b"abc", b"d", *filler * 3]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # until the file system's clock ticks
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(recordio.open(path)) == changed


def test_a_damaged_index_is_not_used(command, path):
    command("index", path)
    [index] = path.parent.glob(".*")
    sound = index.read_bytes()
    file = LocalFile(str(path))
    stamp = offsets.stamp_of(file)
    assert offsets.load(file, stamp)
    for at in range(len(sound)):
        for content in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            index.write_bytes(content)
            assert offsets.load(file, stamp) is None
    assert list(recordio.open(path)) == RECORDS


def specified_index(path, version=1, starts=None):
    """The saved file of a small `path`, from the table in the manual."""
    data, status, crc = path.read_bytes(), path.stat(), crcmod.predefined.mkCrcFun("crc-32c")
    digest = hashlib.sha256(b"%d " % len(data) + data + data[len(data) // 2 :]).digest()
    starts = starts or [len(framed(RECORDS[:i])) for i in range(7)]
    body = b"RIOX" + struct.pack("<I3q", version, len(data), status.st_mtime_ns, status.st_ctime_ns)
    body += digest + struct.pack(f"<{len(starts)}q", *starts)
    body += struct.pack("<I", crc(b"".join(map(masked_crc, RECORDS))))
    return body + struct.pack("<I", crc(body))


def test_an_index_has_the_specified_bytes_and_keeps_the_fingerprint(command, path):
    scanned = repr(recordio.open(path))
    command("index", path)
    assert path.with_name(".data.rio-offsets").read_bytes() == specified_index(path)
    assert repr(recordio.open(path)) == scanned


@pytest.mark.parametrize(
    ("version", "inner"), [(2, [20]), (1, [3]), (1, [40, 20]), (1, [2**63 - 1, -(2**63) + 20, -9])]
)
def test_an_index_of_another_version_or_of_impossible_offsets_is_not_used(path, version, inner):
    content = specified_index(path, version, [0, *inner, path.stat().st_size])
    path.with_name(".data.rio-offsets").write_bytes(content)
    assert list(recordio.open(path)) == RECORDS


def test_an_index_that_cannot_be_saved_is_named_and_leaves_nothing(command, path):
    path.with_name(".data.rio-offsets").mkdir()
    assert ".data.rio-offsets" in command("index", path, status=1)
    assert sorted(os.listdir(path.parent)) == [".data.rio-offsets", "data"]
    assert list(recordio.open(path)) == RECORDS


def test_what_cannot_be_indexed_says_why(command, path, tmp_path):
    path.write_bytes(framed(RECORDS)[:-1])
    assert "repair" in command("index", path, status=1)
    path.write_bytes(gzip.compress(framed(RECORDS)))
    assert "recordio convert" in command("index", path, status=2)
    recordio.write(tmp_path / "ours", RECORDS)
    assert "reindex" in command("index", tmp_path / "ours", status=2)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_inspect_counts_records_and_suggests_the_codec(command, path, pack):
    path.write_bytes(pack(framed(RECORDS)))
    [split] = json.loads(command("inspect", path, "--json"))["splits"]
    assert (split["num_examples"], split["raw_size"]) == (6, len(b"".join(RECORDS)))
    assert [(f["name"], f["type"]) for f in split["fields"]] == [
        ("id", "int64"),
        ("text", "list[bytes]"),
    ]
    assert 'codec="example"' in command("inspect", path)


def test_inspect_suggests_nothing_for_other_bytes(command, path):
    path.write_bytes(framed([b"some text"]))
    assert "codec=" not in command("inspect", path)


def test_inspect_does_not_expand_large_files_to_count_them(command, path, monkeypatch):
    path.write_bytes(gzip.compress(framed(RECORDS)))
    monkeypatch.setattr(survey, "_MOST_COUNTED_BYTES", 10)
    assert "uncounted records" in command("inspect", path)


def test_a_tfds_folder_is_inspected_planned_and_printed(command, tmp_path):
    folder = tfds_folder(tmp_path, features_dict(id=tensor("int8")), val=[RECORDS[:2], RECORDS[2:]])
    assert "int8" in command("inspect", folder)
    plan = json.loads(command("plan", folder, "val[1:3]", "--json"))
    assert [(step["skip"], step["take"]) for step in plan] == [(1, -1), (0, 1)]
    assert command("cat", folder, "val[1:3]") == '{"id": 1}\n{"id": 2}\n'


def test_compressed_files_print_and_have_no_plan(command, path):
    path.write_bytes(gzip.compress(framed(RECORDS)))
    assert command("cat", path, "--codec", "example", "-n", 1) == '{"id": [0], "text": [""]}\n'
    assert "recordio convert" in command("plan", path, status=2)


def test_cat_samples_a_convertible_source_where_it_lies(command, tmp_path):
    (tmp_path / "a.csv").write_text("id,n\n007,1\n008,2\n")
    assert command("cat", tmp_path / "a.csv", "-n", 1) == '{"id": "007", "n": 1}\n'
    assert os.listdir(tmp_path) == ["a.csv"]
