"""The syncs that run beside a long write."""

import errno
import os
import threading
import warnings

import pytest
from support.isolation import new_threads

import recordio
from recordio.storage import durable

RECORDS = [b"%05d" % n * 2000 for n in range(3000)]


@pytest.mark.parametrize("count", [1000, len(RECORDS)])
def test_one_that_fails_publishes_nothing_and_spares_what_was_flushed(path, monkeypatch, count):
    def sync(descriptor):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch:
        patch.setattr(durable, "_sync", sync)
        writer = recordio.Writer(path)
        writer.write_many(RECORDS[:50])
        writer.flush()
        with pytest.raises(OSError, match="Input/output"), writer:
            writer.write_many(RECORDS[50:count])
    with pytest.raises(FileNotFoundError, match='mode="resume"'):
        recordio.open(path)
    with recordio.Writer(path, mode="resume") as writer:
        assert writer.resumed == 50
        writer.write_many(RECORDS[50:])
    assert list(recordio.open(path)) == RECORDS
    assert not [thread for thread in new_threads() if "recordio-sync" in thread.name]


def test_one_that_fails_after_its_writer_was_dropped_spares_the_resumed_writer(path, monkeypatch):
    resumed, helpers = threading.Event(), []

    def sync(descriptor):
        if threading.current_thread() is not threading.main_thread() and not helpers:
            helpers.append(threading.current_thread())
            resumed.wait(0.5)  # in vain, if the resume waits as it should
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(durable, "_sync", sync)
    writer = recordio.Writer(path)
    writer.write_many(RECORDS[:50])
    writer.flush()
    writer.write_many(RECORDS[50:1000])
    with warnings.catch_warnings(action="ignore"):
        del writer
    with recordio.Writer(path, mode="resume") as writer:
        resumed.set()
        durable.await_early_syncs()
        writer.write_many(RECORDS[writer.resumed :])
    assert list(recordio.open(path)) == RECORDS


def test_a_file_that_another_process_has_cut_is_not_continued_over_zeros(tmp_path):
    (tmp_path / "cut").write_bytes(b"abc")
    with pytest.raises(OSError, match="was cut"):
        durable.Appender(str(tmp_path / "cut"), keep=4)
    assert (tmp_path / "cut").read_bytes() == b"abc"
