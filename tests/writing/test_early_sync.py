"""The syncs that run beside a long write."""

import errno
import os
import threading

import pytest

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
    assert not [thread for thread in threading.enumerate() if "recordio-sync" in thread.name]
