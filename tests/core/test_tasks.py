import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from recordio.runtime.background import BackgroundCall


def at_once(function):
    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda _: (barrier.wait(30), function())[1], range(8)))


def test_threads_that_want_one_task_start_it_once():
    tasks, calls = {}, []
    for key in range(20):
        at_once(lambda key=key: BackgroundCall.shared(tasks, key, calls.append, key).result())
    assert calls == list(range(20))


def test_threads_of_a_forked_child_restart_a_task_once():
    for _ in range(20):
        task, calls, go = BackgroundCall(int), [], threading.Event()
        task.wait()
        # As a child finds it: unfinished, and started by another process.
        task._call, task._process = lambda calls=calls, go=go: calls.append(go.wait(30)), -1
        assert at_once(lambda task=task: task.done) == [False] * 8
        go.set()
        task.wait()
        assert calls == [True]


def test_a_remembered_error_does_not_grow_with_each_raise():
    task, depths = BackgroundCall(int, "x"), set()
    for _ in range(3):
        with pytest.raises(ValueError, match="invalid literal") as caught:
            task.result()
        depths.add(len(traceback.extract_tb(caught.tb)))
    assert len(depths) == 1
