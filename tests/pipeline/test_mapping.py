import os
import pickle
import threading
import time
from functools import partial

import pytest
from support.chains import listed, our_threads
from support.isolation import new_children

import recordio

WORKERS = [{}, {"threads": 3}, {"processes": 2}]


@pytest.fixture(params=["dataset", "stream"])
def numbers(request):
    if request.param == "dataset":
        return lambda n: recordio.source(range(n))
    return lambda n: recordio.stream(partial(range, n))


@pytest.fixture(autouse=True)
def nothing_is_left_running(patient_close):
    yield
    assert not our_threads()
    assert not new_children()


def unevenly_slow(x):
    time.sleep(0.002 * (x % 3 == 0))
    return -x


def draw(x, rng):
    return x, int(rng.integers(2**60))


def fail_on_sevens(x):
    return x // bool(x % 10 != 7)


def worker_name():
    return f"{os.getpid()}-{threading.get_ident()}"


def set_up(folder):
    (folder / f"up-{worker_name()}").touch(exist_ok=False)
    return worker_name()


def tear_down(folder, name):
    (folder / f"down-{name}").touch(exist_ok=False)


def runs_on(x, name):
    return name == worker_name()


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_awkward(*arguments):
    raise Awkward("salt", "pepper")


@pytest.mark.parametrize("workers", WORKERS)
class TestOnAnyWorkers:
    def test_order_is_kept(self, numbers, workers):
        mapped = numbers(40).map(unevenly_slow, **workers)
        assert list(mapped) == list(mapped.batch(16).unbatch()) == [-x for x in range(40)]

    def test_draws_depend_only_on_seed_epoch_and_position(self, numbers, workers):
        expected = list(recordio.source(range(20)).map(draw, seed=1).repeat(2))
        assert len(set(expected)) == 40
        drawn = numbers(20).map(draw, seed=1, **workers).repeat(2)
        assert list(drawn) == listed(drawn.batch(7).unbatch()) == expected
        assert not set(numbers(20).map(draw, seed=2, **workers)) & set(expected)

    def test_hooks_run_once_per_worker(self, numbers, workers, tmp_path):
        hooks = {"setup": partial(set_up, tmp_path), "teardown": partial(tear_down, tmp_path)}
        assert all(numbers(30).map(runs_on, **hooks, **workers).repeat(2))
        ups, downs = ({p.name.split("-", 1)[1] for p in tmp_path.glob(g)} for g in ("up*", "down*"))
        assert ups == downs
        assert len(ups) == max(workers.values(), default=1)

    def test_an_error_comes_in_its_turn_with_the_position(self, numbers, workers):
        iterator = iter(numbers(30).map(fail_on_sevens, **workers).prefetch())
        assert [next(iterator) for _ in range(7)] == list(range(7))
        for _ in range(2):
            with pytest.raises(ZeroDivisionError, match=r"fail_on_sevens.*position 7"):
                next(iterator)

    def test_an_error_upstream_waits_for_the_records_before_it(self, numbers, workers):
        seen = []
        with pytest.raises(ZeroDivisionError):
            seen.extend(numbers(30).map(fail_on_sevens).map(abs, **workers))
        assert seen == list(range(7))

    def test_skipping_logs_and_counts_each_record_once(self, numbers, workers, caplog):
        skipping = numbers(30).map(fail_on_sevens, on_error="skip", max_errors=3, **workers)
        good = [x for x in range(30) if x % 10 != 7]
        assert list(skipping.repeat(2)) == good * 2
        assert list(skipping.batch(4).unbatch()) == good
        assert [type(error) for error in skipping.skipped] == [ZeroDivisionError] * 3
        assert len(caplog.records) == 3
        assert "position 27" in caplog.text

    def test_skipping_stops_at_the_cap(self, numbers, workers):
        with pytest.raises(ZeroDivisionError, match=r"(?s)position 27.*max_errors=2"):
            list(numbers(30).map(fail_on_sevens, on_error="skip", max_errors=2, **workers))

    @pytest.mark.parametrize("hook", ["setup", "teardown"])
    def test_an_error_in_a_hook_is_never_skipped(self, workers, hook):
        mapped = recordio.source([1]).map(abs, on_error="skip", **{hook: raise_awkward}, **workers)
        with pytest.raises(Exception, match="salt and pepper"):
            list(mapped)

    def test_stop_iteration_does_not_pass_for_the_end(self, numbers, workers):
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(numbers(3).map(lambda x: []).map(first_of, **workers))


def first_of(values):
    return next(iter(values))


def test_threads_really_overlap(numbers):
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(numbers(3).map(lambda x: barrier.wait(), threads=3)) == [0, 1, 2]


def test_indexing_sets_up_once_until_closed():
    events = []
    hooks = {"setup": lambda: events.append("up"), "teardown": lambda: events.append("down")}
    with recordio.source(range(9)).map(lambda x: -x, threads=1, **hooks) as mapped:
        assert (mapped[3], mapped.read([5, 1]), events) == (-3, [-5, -1], ["up"])
    assert events == ["up", "down"]


def test_a_process_that_dies_or_returns_what_cannot_be_sent_is_an_error():
    with pytest.raises(recordio.Error, match="exit code 3"):
        list(recordio.source([3]).map(os._exit, processes=2))
    with pytest.raises(TypeError, match="pickle"):
        list(recordio.source([b""]).map(memoryview, processes=1))


def test_what_was_skipped_does_not_hinder_pickling():
    skipping = recordio.source([1]).map(raise_awkward, on_error="skip")
    assert (list(skipping), len(skipping.skipped)) == ([], 1)
    assert pickle.loads(pickle.dumps(skipping)).skipped == []


def test_a_bad_record_counts_once_even_when_the_map_follows_the_repeat():
    epochs = recordio.source(range(10)).shuffle(0).repeat(5)
    assert len(list(epochs.map(fail_on_sevens, on_error="skip", max_errors=1))) == 45
