# ruff: noqa: F811
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.remote_fixtures import fail_once_marked, numbered, remote  # noqa: F401
from support.stores import KEY, SECRET

import recordio
from recordio.writing.attempts import Attempts


def assert_tidy(remote):
    """The store holds the index, its shards, and nothing else."""
    index = json.loads(remote.get("index.json"))
    shards = {shard["file"] for split in index["splits"] for shard in split["shards"]}
    assert remote.names() == sorted({"index.json", *shards})


def is_commit(request):
    return request.method == "PUT" and request.path.endswith("index.json")


def once(condition, action):
    """A fault for the first request that meets the condition."""
    pending = [action]
    return lambda request: pending.pop()() if condition(request) and pending else None


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    (folder := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.glob("recordio-*"))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_store_gets_the_same_bytes_as_a_folder(remote, compression):
    steps = [("train", "create"), ("test", "create"), ("train", "append"), ("test", "overwrite")]
    for number, (split, mode) in enumerate(steps):
        records = numbered(25 + number)
        options = {"mode": mode, "shard_records": 10, "compression": compression}
        assert remote.write(records, split, **options) == len(records)
        recordio.write(remote.local, records, split, **options)
    local = {path.name: path.read_bytes() for path in remote.local.iterdir()}
    assert {name: remote.get(name) for name in remote.names()} == local
    with pytest.raises(FileExistsError, match="already has a split"):
        remote.writer()


def test_shards_leave_as_they_finish_and_the_index_last(remote, spool):
    with remote.writer(shard_records=10) as writer:
        writer.write_many(numbered(35))
        writer.flush()
        assert len([name for name in remote.names() if name.endswith(".rio")]) == 3
        assert [path.name for path in spool.glob("*/[0-9]*")] == ["3.open"]
        work = [remote.get(name) for name in remote.names() if name.startswith(".work")]
        with pytest.raises(FileNotFoundError):
            remote.open()
    assert is_commit([seen for seen in remote.proxy.log if seen.method == "PUT"][-1])
    assert list(remote.open()) == numbered(35)
    for text in (*work, remote.get("index.json")):
        assert KEY.encode() not in text
        assert SECRET.encode() not in text


def test_a_commit_that_loses_a_race_keeps_the_winners_records(remote):
    for winner, loser, mode in ("a", "b", "create"), ("a", "a", "append"):
        with remote.writer(loser, mode=mode) as writer:
            writer.write(b"loser")
            overtake = lambda: remote.write([b"winner"], winner, mode=mode) and None  # noqa: B023, E731
            remote.proxy.fault = once(is_commit, overtake)
    assert list(remote.open("a")) == [b"winner", b"winner", b"loser"]
    assert list(remote.open("b")) == [b"loser"]
    assert_tidy(remote)


def test_appenders_of_equal_records_all_count(remote):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: remote.write(numbered(3), mode="append"), range(4)))
    assert list(remote.open()) == numbered(3) * 4
    assert_tidy(remote)


def test_a_commit_whose_reply_is_lost_happens_once(remote):
    remote.write(numbered(3))
    recordio.write(remote.local, [b"merged"])
    remote.proxy.fault = once(is_commit, lambda: "drop")
    remote.write(numbered(2), mode="append")
    remote.proxy.fault = once(is_commit, lambda: "drop")
    recordio.merge(remote.url, [remote.local], mode="append", storage_options=remote.options)
    assert list(remote.open()) == [*numbered(3), *numbered(2), b"merged"]
    assert_tidy(remote)


def test_a_writer_that_was_taken_over_publishes_nothing(remote):
    first = remote.writer(shard_records=2)
    first.write_many([b"old"] * 5)
    first.flush()
    remote.write([b"new"], mode="overwrite")
    assert_tidy(remote)
    with pytest.raises(OSError, match="published"):
        first.close()
    assert list(remote.open()) == [b"new"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_after_a_failure_at_any_request_the_data_is_old_or_new_and_resumes(remote, mode):
    old, new = numbered(2), numbered(5)[::-1]
    expected = old + new if mode == "append" else new
    for survivors in range(1, 100):
        remote.proxy.reset()
        remote.write(old, mode="overwrite")
        changes = iter(range(survivors))
        remote.proxy.fault = lambda request, changes=changes: (
            403 if request.method in ("PUT", "DELETE") and next(changes, None) is None else None
        )
        try:
            remote.write(new, mode=mode, shard_records=3)
        except PermissionError:
            assert list(remote.open()) == old
        if next(changes, None) is not None:
            break
        remote.proxy.reset()
        assert remote.write(new, mode="resume", shard_records=3) == 5
        assert list(remote.open()) == expected
    assert survivors > 6
    assert_tidy(remote)


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_killed_writer_resumes_to_the_same_bytes(remote, compression):
    options = {"shard_records": 300, "compression": compression}
    records = [b"%d " % n * 3000 for n in range(1400)]
    program = f"""
import os, recordio
writer = recordio.Writer({remote.url!r}, storage_options={remote.options!r}, **{options!r})
writer.write_many(b"%d " % n * 3000 for n in range(1250))
writer.flush()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    with remote.writer(mode="resume", **options) as writer:
        assert writer.resumed == 1200
        writer.write_many(records[1200:])
    recordio.write(remote.local, records, **options)
    assert remote.names() == sorted(os.listdir(remote.local))
    assert remote.get("index.json") == (remote.local / "index.json").read_bytes()


def test_parts_are_published_in_order_once_all_are_finished(remote):
    records = numbered(30)

    def commit(parts):
        return recordio.commit(remote.url, parts=parts, storage_options=remote.options)

    remote.write([b"an earlier try"], part=0)
    remote.write(records[20:], part=2, shard_records=4)
    remote.write(records[:20], part=0, shard_records=8)
    with pytest.raises(ValueError, match=r"not finished: \[1\]"):
        commit(3)
    with pytest.raises(ValueError, match=r"also has the parts \[2\]"):
        commit(1)
    remote.write([], part=1)
    assert remote.write(records[20:], part=2, shard_records=4, mode="resume") == 10
    assert commit(3) == 30
    assert list(remote.open()) == records
    assert list(recordio.open(f"{remote.url}/*.rio", storage_options=remote.options)) == records
    assert_tidy(remote)


def test_write_parts_reruns_only_what_was_not_finished(remote, tmp_path):
    inputs = [tmp_path / name for name in "abc"]
    inputs[2].write_text("fail")
    options = {"storage_options": remote.options, "progress": False}
    with pytest.raises(RuntimeError):
        recordio.write_parts(remote.url, fail_once_marked, inputs, processes=1, **options)
    inputs[0].write_text("fail")
    inputs[2].unlink()
    assert recordio.write_parts(remote.url, fail_once_marked, inputs, processes=2, **options) == 3
    assert list(remote.open()) == ["a", "b", "c"]
    assert_tidy(remote)


def test_only_the_attempts_that_were_returned_are_committed(remote):
    attempts = Attempts(remote.url, "train", "create", {"storage_options": remote.options})
    attempts.begin()
    receipts = [attempts.write(1, [b"c"]), attempts.write(0, [b"a", b"b"])]
    attempts.write(0, [b"a", b"b"])
    attempts.write(1, [b"other"])
    attempts.commit(receipts)
    attempts.end()
    assert list(remote.open()) == [b"a", b"b", b"c"]
    assert_tidy(remote)


def test_merge_uploads_and_downloads(remote, tmp_path):
    recordio.write(remote.local, numbered(25), shard_records=10)
    recordio.write(remote.local, [{"a": 1}], "test", metadata={"from": "here"})
    options = {"storage_options": remote.options, "progress": False}
    assert recordio.merge(remote.url, [remote.local, remote.local], **options) == 52
    assert_tidy(remote)
    recordio.merge(tmp_path / "back", [remote.url], **options)
    assert list(recordio.open(tmp_path / "back", "all")) == numbered(25) * 2 + [{"a": 1}] * 2
    assert recordio.info(tmp_path / "back").metadata == {"from": "here"}


def test_a_lone_shard_and_a_store_without_conditional_writes(remote):
    url = f"{remote.url}/one.rio"
    recordio.write(url, numbered(3), storage_options=remote.options)
    assert list(recordio.open(url, storage_options=remote.options)) == numbered(3)
    with pytest.raises(FileExistsError):
        recordio.Writer(url, storage_options=remote.options)
    memory = remote.url.replace("s3", "memory", 1)
    for mode in ("create", "overwrite", "append"):
        recordio.write(memory, numbered(5), mode=mode, shard_records=2)
    assert list(recordio.open(memory)) == numbered(5) * 2


def test_what_cant_be_written_is_refused(remote):
    with pytest.raises(ValueError, match="can only be read"):
        recordio.Writer(remote.web)
    with pytest.raises(FileNotFoundError, match="No such bucket"):
        recordio.Writer("s3://mistyped/data", storage_options=remote.options)
    remote.write(numbered(3))
    remote.delete("index.json")
    with pytest.raises(FileExistsError, match="shards but no index"):
        remote.write(numbered(1), "test")
