"""The rescue of a set of numbered files, from the first error to a converted dataset."""

import gzip
import runpy
from pathlib import Path

import pytest
from support.tfrecords import framed

import recordio


def numbered(folder, names, pack=bytes):
    folder.mkdir()
    for name in names:
        (folder / name).write_bytes(pack(framed([name.encode()])))
    return folder


def test_the_example_saves_all_but_what_it_destroyed(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "rescue_tfrecord.py")["main"]()
    output = capsys.readouterr().out
    left = 600 - 1 - 10 - 5 - 100
    assert "train-00004-of-00006 is missing" in output
    assert f"Read {left - 1} records" in output
    assert f"All {left} records are as they were written" in output


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("names", "absent"),
    [
        (["a-00000-of-00003", "a-00002-of-00003"], "a-00001-of-00003"),
        (["a-00-of-03.x", "a-01-of-03.x", "b-0-of-1"], "a-02-of-03.x"),
        (["1-of-3", "3-of-3"], "2-of-3"),
    ],
)
def test_a_gap_in_numbered_files_is_noticed_and_repaired(tmp_path, names, absent, pack):
    folder = numbered(tmp_path / "in", names, pack)
    with pytest.warns(RuntimeWarning, match=f"{absent} is missing"):
        recordio.open(folder)
    [problem] = recordio.verify(folder).problems
    assert (problem.kind, problem.filename) == ("missing", str(folder / absent))
    assert not recordio.repair(folder, tmp_path / "out").exact
    assert recordio.verify(tmp_path / "out").ok
    assert list(recordio.open(tmp_path / "out")) == [name.encode() for name in names]


def test_choosing_some_numbered_files_is_no_damage(tmp_path):
    folder = numbered(tmp_path / "in", [f"a-{n}-of-12" for n in range(1, 13)])
    assert recordio.verify(folder).ok
    assert recordio.verify(folder / "a-[12]-of-12").ok
    assert recordio.verify(numbered(tmp_path / "one", ["a-0-of-9"])).ok


@pytest.mark.parametrize(("pack", "kept"), [(bytes, 0), (gzip.compress, 10)])
def test_a_file_with_its_start_destroyed_does_not_block_the_rescue(tmp_path, pack, kept):
    folder = numbered(tmp_path / "in", ["part-0", "part-1"], pack)
    (folder / "part-0").write_bytes((folder / "part-0").read_bytes()[:kept] + b"\xff" * 30)
    assert {p.filename for p in recordio.verify(folder).problems} == {str(folder / "part-0")}
    recordio.repair(folder, tmp_path / "out")
    assert list(recordio.open(tmp_path / "out")) == [b"part-1"]
