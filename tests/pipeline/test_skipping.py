"""Records that are skipped, and errors that must not be."""

import logging
import os
from itertools import count, islice

import pytest
from support.chains import assert_resumes_everywhere

import recordio
from recordio.pipeline.iteration.workers import SKIPPED, worker_steps
from recordio.pipeline.steps import streams


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "recordio")


def without(ds, bad, **options):
    return ds.map(lambda x: x // (x not in bad), on_error="skip", max_errors=None, **options)


def counting(n):
    return recordio.stream(lambda: range(n))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", [lambda n: recordio.source(range(n)), counting])
@pytest.mark.parametrize(
    "then",
    [
        lambda ds: ds,
        lambda ds: ds.time_limit(1e6).map(abs, threads=2).prefetch().limit(99),
        lambda ds: recordio.zip(ds, counting(9)).map(min),
    ],
)
@pytest.mark.parametrize("bad", [{0, 3, 4, 8}, set(range(9))])
def test_a_skipped_record_takes_its_row_of_a_zip_with_a_stream(start, then, bad):
    pairs = recordio.zip(then(without(start(9), bad)), without(counting(9), {4, 6}), strict=True)
    assert_resumes_everywhere(pairs, [(x, x) for x in range(9) if x not in bad | {6}])


def test_a_zip_stays_in_step_across_epochs_concats_and_several_skipping_maps():
    twice = without(without(counting(4), {3}), {0}, threads=2).repeat(2)
    left = recordio.concat(twice, without(recordio.source(range(3)), {0}))
    expected = [(1, 1), (2, 2), (1, 5), (2, 6), (1, 9), (2, 10)]
    assert_resumes_everywhere(recordio.zip(left, counting(99)), expected)


def test_a_zip_warns_where_the_place_of_a_skipped_record_is_lost():
    pairs = recordio.zip(without(counting(4), {1}).filter(lambda x: True), counting(4))
    with pytest.warns(RuntimeWarning, match="no longer line up") as said:
        assert list(pairs) == [(0, 0), (2, 1), (3, 2)]
    assert len(said) == 1


@pytest.mark.parametrize(
    "endless",
    [
        lambda ds: ds.repeat(),
        lambda ds: ds.shuffle(0).repeat().batch(2).prefetch(),
        lambda ds: ds.repeat().batch(2, drop_remainder=True),
        lambda ds: ds.batch(2).repeat(),
        lambda ds: ds.repeat().map(abs, threads=2).filter(bool),
        lambda ds: recordio.mix({"a": ds.repeat(), "b": ds.repeat()}),
    ],
)
def test_repeating_only_skipped_records_raises(endless):
    with pytest.raises(recordio.Error, match=r"all skipped.*ZeroDivisionError"):
        next(iter(endless(without(recordio.source(range(5)), range(5)))))


def test_it_raises_too_if_two_steps_skip_half_each():
    halves = without(without(recordio.source(range(4)), {0, 2}).repeat(), {1, 3})
    with pytest.raises(recordio.Error, match="all skipped"):
        next(iter(halves))


@pytest.mark.filterwarnings("ignore:Skipped a damaged")
def test_repeating_a_destroyed_shard_raises(tmp_path):
    recordio.write(tmp_path, range(5))
    os.truncate(next(tmp_path.glob("*.rio")), 100)
    with pytest.raises(recordio.Error, match="all skipped") as caught:
        next(iter(recordio.open(tmp_path, on_error="skip").repeat()))
    assert isinstance(caught.value.__cause__, recordio.CorruptionError)


def test_one_sound_record_in_each_epoch_is_enough():
    sparse = without(recordio.source(range(1100)), range(1, 1100)).shuffle(0).repeat()
    assert list(islice(sparse, 3)) == [0, 0, 0]


@pytest.mark.parametrize("then", [lambda ds: ds, lambda ds: ds.map(abs), lambda ds: ds.batch(1)])
def test_a_worker_whose_every_step_is_skipped_keeps_its_turns(then):
    endless = then(without(recordio.source(range(2)), {1}).repeat())
    assert [step for step, _ in islice(worker_steps(endless, None, 1, 2), 1100)] == [SKIPPED] * 1100
    hopeless = then(without(recordio.source(range(2)), {0, 1}).repeat())
    with pytest.raises(recordio.Error, match="all skipped"):
        list(worker_steps(hopeless, None, 1, 2))


@pytest.mark.parametrize(
    "dropping",
    [
        lambda keep: recordio.source(range(9)).repeat().filter(keep),
        lambda keep: counting(9).repeat().filter(keep),
        lambda keep: counting(9).repeat().flat_map(lambda x: [x] * keep(x)),
    ],
)
def test_a_long_run_of_dropped_records_in_an_endless_loop_is_warned_of(dropping, monkeypatch):
    monkeypatch.setattr(streams, "MANY_DROPPED", 100)
    calls = count()
    with pytest.warns(RuntimeWarning, match="never end") as said:
        assert next(iter(dropping(lambda x: next(calls) == 9001))) == 1
    assert len(said) == 1


class Falsy(Exception):
    def __len__(self):
        return 0


def fail_on_three(x):
    if x == 3:
        raise Falsy
    return x


def fail_at_once():
    raise Falsy


@pytest.mark.parametrize(
    "then",
    [
        lambda ds: ds.prefetch(),
        lambda ds: ds.map(abs, threads=2),
        lambda ds: ds.filter(lambda x: True).map(abs, threads=2).prefetch(),
    ],
)
def test_an_error_whose_truth_value_is_false_reaches_the_loop(then):
    seen = []
    with pytest.raises(Falsy):
        seen.extend(then(recordio.source(range(9)).map(fail_on_three)))
    assert seen == [0, 1, 2]


def test_so_does_one_from_setup():
    with pytest.raises(Falsy):
        list(recordio.source([1]).map(abs, threads=1, setup=fail_at_once))


def test_functions_whose_truth_value_is_false_are_called():
    class Calls(list):
        def __call__(self, *arguments):
            self.append(arguments)

    collate, setup, teardown = Calls(), Calls(), Calls()
    list(recordio.source([1]).map(abs, setup=setup, teardown=teardown).batch(1, collate=collate))
    assert (collate, setup, teardown) == ([([1],)], [()], [()])
