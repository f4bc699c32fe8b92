"""Threads that share an iterator get every record once between them."""

import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import recordio

COUNT = 20_000


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    "chain",
    [lambda ds: ds.shuffle(1), lambda ds: ds.map(int).prefetch(), lambda ds: ds.filter(str)],
)
def test_each_record_goes_to_one_thread(chain, tmp_path, frequent_switches):
    recordio.write(tmp_path / "numbers", range(COUNT))
    with iter(chain(recordio.open(tmp_path / "numbers"))) as records, ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(list, [records] * 4))
        assert sorted(n for share in shares for n in share) == list(range(COUNT))
        assert records.exhausted
        assert records.state_dict()["position"] == COUNT


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("chain", [lambda ds: ds, lambda ds: ds.filter(str)])
def test_a_child_can_go_on_with_an_iterator_that_a_thread_was_in_at_the_fork(chain):
    parent, inside, go_on = os.getpid(), threading.Event(), threading.Event()

    def wait(number):
        if os.getpid() == parent:
            inside.set()
            go_on.wait()
        return number

    records = iter(chain(recordio.source(range(3)).map(wait)))
    thread = threading.Thread(target=next, args=(records,))
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        try:
            os._exit(list(records) != [0, 1, 2])
        finally:
            os._exit(2)
    go_on.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_streams_new_iterator_can_be_pickled():
    records = iter(recordio.source(range(3)).filter(bool))
    assert list(pickle.loads(pickle.dumps(records))) == [1, 2]
