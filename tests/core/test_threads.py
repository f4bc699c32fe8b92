import threading

from recordio.runtime.threads import SpareThreads


def test_a_call_that_got_no_thread_never_runs_later(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    threads, calls = SpareThreads(1, "test"), []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert threads.submit(calls.append, 1) is None
    assert threads.submit(calls.append, 2) is None
    threads.stop()
    assert not calls
