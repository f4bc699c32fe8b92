"""No job takes or removes another's work, and one that is run again is stored once."""

import hashlib
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support.disk import snapshot

import recordio
from recordio.writing.attempts import Attempts
from recordio.writing.local.folder import Folder

pytestmark = pytest.mark.filterwarnings("error")


def stored(path):
    return list(recordio.open(path))


def interrupt(path, records, mode, **options):
    def source():
        yield from records
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recordio.write(path, source(), mode=mode, **options)


@contextmanager
def stopped_after_commit():
    commit = Folder.commit

    def stop(*arguments):
        commit(*arguments)
        raise KeyboardInterrupt

    with mock.patch.object(Folder, "commit", stop), pytest.raises(KeyboardInterrupt):
        yield


def test_an_abandoned_overwrite_is_never_published_by_another_jobs_resume(path):
    recordio.write(path, ["old"])
    interrupt(path, ["draft"], "overwrite")
    with pytest.raises(ValueError, match="not the ones given"):
        recordio.write(path, ["a", "b"], mode="resume")
    recordio.write(path, ["a", "b"], mode="append")
    assert recordio.write(path, ["a", "b"], mode="resume") == 2
    with pytest.raises(ValueError, match="would delete"):
        recordio.Writer(path, mode="resume")
    assert stored(path) == ["old", "a", "b"]
    recordio.write(path, ["draft", "final"], mode="resume")
    assert stored(path) == ["draft", "final"]


@pytest.mark.parametrize("differing", [0, 2000])
def test_other_records_are_pointed_out_before_anything_is_published(path, differing):
    recordio.write(path, ["old"])
    interrupt(path, [*range(differing), "monday"], "append")
    with pytest.raises(RuntimeWarning, match=f"record {differing} is not"):
        recordio.write(path, [*range(differing), "tuesday", "more"], mode="resume")
    assert stored(path) == ["old"]
    recordio.write(path, [*range(differing), "monday", "more"], mode="resume")
    assert stored(path) == ["old", *range(differing), "monday", "more"]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_each_of_several_interrupted_appends_finds_its_own_work(path, compression):
    jobs = [[f"{day} {n}" * 300 for n in range(count)] for day, count in (("a", 1500), ("b", 9))]
    for records in jobs:
        interrupt(path, records[:-2], "append", compression=compression)
    for records in jobs * 2:
        recordio.write(path, records, mode="resume", compression=compression)
    assert stored(path) == jobs[0] + jobs[1]
    assert not (path / ".work").exists()


@pytest.mark.parametrize("later", [0, 40])
def test_a_finished_job_changes_nothing_whatever_happened_since(path, later):
    recordio.write(path, range(5), mode="resume", shard_records=2)
    for number in range(later):
        recordio.write(path, [-1 - number], mode="append")
    interrupt(path, [100, 101], "append")
    before = snapshot(path)
    assert recordio.write(path, range(5), mode="resume", shard_records=2) == 5
    assert snapshot(path) == before


def test_an_append_that_is_run_again_and_then_resumed_is_stored_once(path):
    recordio.write(path, [0])
    interrupt(path, [1, 2], "append")
    recordio.write(path, [1, 2, 3], mode="append")
    recordio.write(path, [1, 2, 3], mode="resume")
    with pytest.raises(RuntimeWarning, match="stored twice"):
        recordio.Writer(path, mode="resume")
    assert stored(path) == [0, 1, 2, 3]


def test_an_append_that_is_repeated_on_purpose_can_be_resumed(path):
    recordio.write(path, [1, 2, 3], mode="append")
    interrupt(path, [1], "append")
    recordio.write(path, [1, 2, 3], mode="resume")
    interrupt(path, [], "append")
    with pytest.warns(RuntimeWarning, match="nothing is written"):
        recordio.write(path, [1, 2, 3], mode="resume")
    assert stored(path) == [1, 2, 3] * 2


def test_looking_ahead_loses_no_record_of_a_source_that_reuses_or_fails(path):
    def source(count, fails):
        buffer = np.zeros(1, int)
        for buffer[0] in range(count):
            yield {"n": buffer}
        if fails:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        recordio.write(path, source(3, fails=True), mode="resume")
    assert recordio.write(path, source(5, fails=False), mode="resume") == 5
    assert [record["n"][0] for record in stored(path)] == [0, 1, 2, 3, 4]


def by_parts(path, **options):
    return recordio.write_parts(path, list, [[1], [2]], processes=1, **options)


def by_convert(path, **options):
    if not (source := path.with_name("in.jsonl")).exists():
        source.write_text("1\n2\n")
    return recordio.convert(source, path, processes=1, **options)["train"]


def by_merge(path, **options):
    if not (source := path.with_name("in")).exists():
        recordio.write(source, [1, 2])
    return recordio.merge(path, [source], **options)


def by_array(path, **options):
    for part in range(2):
        recordio.write(path, [part + 1], part=part, **options)
    return recordio.commit(path, parts=2, **options)


def by_attempts(path, mode, job):
    attempts = Attempts(str(path), "train", mode, {}, job)
    attempts.begin()
    attempts.commit([attempts.write(0, [1]), attempts.write(1, [2])])
    attempts.end()
    return 2


def by_write(path, **options):
    return recordio.write(path, [1, 2], **options)


@pytest.mark.parametrize("run", [by_parts, by_convert, by_merge, by_array])
def test_an_append_is_stored_once_after_a_stop_and_again_after_a_return(path, run):
    run(path)
    with stopped_after_commit():
        run(path, mode="append")
    recordio.write(path, [9], mode="append")
    assert run(path, mode="append") == 2
    assert stored(path) == [1, 2, 1, 2, 9]
    assert not list(path.glob(".*"))
    run(path, mode="append")
    assert stored(path) == [1, 2, 1, 2, 9, 1, 2]


KILLS = """
import itertools, pathlib, sys, recordio
from support.histories import killed_at, without_syncs
from writing import test_job_identity as jobs
without_syncs()
run = getattr(jobs, sys.argv[2])
for number in itertools.count():
    path = pathlib.Path(sys.argv[1], f"data{number}")
    run(path)
    if killed_at(lambda: run(path, mode="append"), path, number, after_commit=True):
        break
    assert run(path, mode="append") == 2
    assert (jobs.stored(path), list(path.glob(".*"))) == ([1, 2, 1, 2], []), number
assert number > 8
"""


@pytest.mark.parametrize("run", ["by_parts", "by_convert", "by_merge"])
def test_no_kill_between_a_commit_and_the_return_doubles_an_append(tmp_path, run):
    settings = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", KILLS, tmp_path, run], env=settings, check=True)


def test_a_commit_that_was_stopped_returns_its_count_and_spares_the_next_array(path):
    for again in True, False:
        with stopped_after_commit():
            by_array(path, mode="append")
        assert not again or recordio.commit(path, parts=2) == 2
    recordio.write(path, [3, 4], mode="append", part=0)
    recordio.commit(path, parts=1)
    assert stored(path) == [1, 2, 1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["csv", "folder", "itself"])
def test_a_conversion_knows_itself_though_its_commit_changed_what_it_reads(tmp_path, path, kind):
    source = path if kind == "itself" else tmp_path / f"in.{kind}"
    if kind == "csv":
        source.write_text("a,b,c\n1,,x\n")
    elif kind == "folder":
        (source / "cat").mkdir(parents=True)
        (source / "cat" / "1.png").write_bytes(b"1")
    recordio.write(path, [{}])
    with stopped_after_commit():
        recordio.convert(source, path, mode="append", processes=1)
    assert recordio.convert(source, path, mode="append", processes=1) == {"train": 1}
    assert len(stored(path)) == 2


def test_a_source_that_was_only_touched_is_known_by_its_records(path):
    with stopped_after_commit():
        by_convert(path, mode="append")
    os.utime(path.with_name("in.jsonl"), (0, 0))
    with pytest.warns(UserWarning, match="have changed"):
        assert by_convert(path, mode="append") == 2
    assert (stored(path), list(path.glob(".*"))) == ([1, 2], [])


def test_inputs_that_pickle_differently_are_known_by_their_records(path):
    with stopped_after_commit():
        by_parts(path, mode="append")
    for expected in [1, 2], [1, 2, 1, 2]:
        recordio.write_parts(path, list, [(1,), (2,)], mode="append", processes=1)
        assert stored(path) == expected


def test_a_changed_source_is_a_new_job(path):
    with stopped_after_commit():
        by_convert(path, mode="append")
    path.with_name("in.jsonl").write_text("3\n4\n5\n")
    with pytest.warns(UserWarning, match="have changed"):
        by_convert(path, mode="append")
    assert stored(path) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.parametrize("run", [by_parts, by_convert, by_merge, by_write])
def test_other_jobs_leave_the_parts_of_arrays_alone(path, run, mode):
    for job in None, "named":
        for part in range(2):
            recordio.write(path, [(job, part)], part=part, mode="append", job=job)
    run(path, mode=mode)
    for job in None, "named":
        recordio.commit(path, parts=2, job=job)
    assert stored(path) == [1, 2, (None, 0), (None, 1), ("named", 0), ("named", 1)]


def once_only(file):
    text = Path(file).read_text()
    Path(file).unlink()
    return [text]


def test_an_append_by_parts_keeps_the_finished_parts_of_another(tmp_path, path):
    a, b, c = (tmp_path / name for name in "abc")
    a.write_text("a")
    c.write_text("c")
    with pytest.raises(FileNotFoundError):
        recordio.write_parts(path, once_only, [a, b], mode="append", processes=1)
    recordio.write_parts(path, once_only, [c], mode="append", processes=1)
    b.write_text("b")
    recordio.write_parts(path, once_only, [a, b], mode="append", processes=1)
    assert stored(path) == ["c", "a", "b"]


@pytest.mark.parametrize("run", [by_parts, by_convert, by_merge, by_array, by_attempts, by_write])
def test_a_named_job_is_stored_once_until_its_records_are_replaced(path, run):
    for job in "monday", "tuesday", "monday":
        assert run(path, mode="append", job=job) == 2
    assert stored(path) == [1, 2, 1, 2]
    recordio.write(path, [0], mode="overwrite")
    for _ in range(2):
        run(path, mode="append", job="monday")
    assert stored(path) == [0, 1, 2]


@pytest.mark.parametrize("job", [None, "copy"])
def test_a_merge_that_brings_the_same_shards_back_still_overwrites(path, job):
    by_merge(path)
    with mock.patch.object(Folder, "commit", side_effect=OSError), pytest.raises(recordio.Error):
        by_merge(path, mode="overwrite", job=job)
    recordio.write(path, [3], mode="append")
    by_merge(path, mode="overwrite", job=job)
    assert stored(path) == [1, 2]


def test_named_work_is_neither_resumed_nor_discarded_by_others(path):
    interrupt(path, ["m1"], "append", job="monday")
    recordio.write(path, ["new"], mode="overwrite")
    with recordio.Writer(path, mode="resume") as writer:
        assert writer.resumed == 1
    with pytest.raises(ValueError, match="in its own mode"):
        recordio.Writer(path, mode="resume", job="tuesday")
    with recordio.Writer(path, mode="resume", job="monday") as writer:
        assert writer.resumed == 1
        writer.write("m2")
    assert stored(path) == ["new", "m1", "m2"]


def test_a_name_is_refused_for_other_records(path):
    by_write(path, job="a")
    by_parts(path, mode="append", job="b")
    for records in [1, 3], [1], [1, 2, 3]:
        with pytest.raises(ValueError, match="resume"):
            recordio.write(path, records, mode="append", job="a")
    with pytest.raises(FileExistsError, match="another name"):
        recordio.write_parts(path, range, [1], mode="append", job="b")
    for job in "", 7, "x" * 201, "a\n":
        with pytest.raises(ValueError, match="job must be"):
            by_write(path, job=job)
    assert stored(path) == [1, 2, 1, 2]
    assert by_write(path, split="test", job="a") == len(recordio.open(path, "test"))


def every_tool(path, **options):
    for run in by_write, by_parts, by_convert, by_merge, by_array:
        run(path, mode="append", **dict.fromkeys(options, run.__name__))
    interrupt(path, [1], "append")
    recordio.write(path, [1, 2], mode="resume")
    files = sorted(file for file in path.iterdir() if file.is_file())
    return hashlib.sha256(b"".join(f.name.encode() + f.read_bytes() for f in files)).hexdigest()


@pytest.mark.parametrize("options", [{}, {"job": True}])
def test_jobs_write_the_bytes_that_the_first_release_wrote(path, options):
    assert (
        every_tool(path, **options)
        == "8567665fcc225ff31d3cce58abbfde509f6e45621ebc2a997853fb8d62ec03e5"
    )
