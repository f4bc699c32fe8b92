import json
from itertools import islice, product

import numpy as np
import pytest
from support.chains import assert_resumes_everywhere, listed
from support.fake_source import FakeSource

import recordio
from recordio.pipeline.iteration.workers import on_rank
from recordio.pipeline.sources.stored_dataset import stored_dataset

pytestmark = pytest.mark.filterwarnings("ignore:Skipped a damaged record")


def numbers(n):
    return recordio.source(range(n))


def ranks(dataset, size, world_size, state=None, **options):
    iterators = [
        iter(dataset.distribute(size, rank=rank, world_size=world_size, **options))
        for rank in range(world_size)
    ]
    for iterator in iterators if state else []:
        iterator.load_state_dict(json.loads(json.dumps(state)))
    return iterators


def unmasked(iterators, steps=None):
    """Each step's rows, joined in rank order. The ranks must have equally many steps."""
    together = islice(zip(*iterators, strict=True), steps)
    return [[x for batch, mask in step for x in batch[mask].tolist()] for step in together]


def flat(steps):
    return [x for step in steps for x in step]


@pytest.mark.parametrize("source", [range, np.arange])
def test_ranks_stay_in_step_and_see_each_position_once(source):
    for n, size, world_size in product([0, 1, 3, 8, 21], [1, 4, 7], [1, 2, 3, 8]):
        dataset = recordio.source(source(1, n + 1)).shuffle(0).repeat(2)
        expected = listed(dataset.batch(size))
        assert unmasked(ranks(dataset, size, world_size)) == expected
        dropped = unmasked(ranks(dataset, size, world_size, remainder="drop"))
        assert dropped == [step for step in expected if len(step) == size]
        for batch, mask in flat(ranks(dataset, size, world_size)):
            assert batch.shape == mask.shape == (-(-size // world_size),)
            assert mask.dtype == bool
            assert set(batch.tolist()) <= set(range(1, n + 1))


def test_a_rank_maps_only_its_own_rows_and_draws_as_one_rank_would():
    mapped = []
    noisy = numbers(24).map(lambda x, rng: mapped.append(x) or rng.random(), seed=0)
    list(noisy.distribute(8, rank=1, world_size=4))
    assert mapped == [2, 3, 10, 11, 18, 19]
    assert flat(unmasked(ranks(noisy, 8, 3))) == list(noisy)


def test_maps_after_distribute_draw_apart_on_each_rank():
    steps = (numbers(4).distribute(4, rank=rank, world_size=2) for rank in range(2))
    first, second = (list(s.map(lambda step, rng: rng.random(), seed=0).prefetch()) for s in steps)
    assert first != second


def test_distribute_takes_the_options_of_batch():
    ragged = recordio.source([[1], [2, 3], [4]])
    assert listed(ragged.distribute(2, pad=0)) == [
        ([[1, 0], [2, 3]], [True, True]),
        ([[4], [4]], [True, False]),
    ]
    assert listed(ragged.distribute(2, collate=len, remainder="drop")) == [(2, [True, True])]


@pytest.mark.parametrize(
    "step",
    [
        lambda steps: steps.filter(bool),
        lambda steps: steps.where(bool),
        lambda steps: steps.flat_map(list),
        lambda steps: steps.unbatch(),
        lambda steps: steps.pack(4),
        lambda steps: steps.windows("x", 2),
        lambda steps: steps.time_limit(5),
        lambda steps: steps.map(len, on_error="skip"),
        lambda steps: steps.cache("shared"),
        lambda steps: steps.distribute(2),
    ],
)
def test_a_step_that_could_put_ranks_out_of_step_is_refused_after_distribute(step):
    steps = numbers(9).distribute(4)
    for later in steps, steps.map(tuple).prefetch(), recordio.zip(numbers(3), steps):
        with pytest.raises(ValueError, match=r"after distribute\(\) could .* step\. [A-Z]"):
            step(later)


def test_steps_that_keep_the_counts_equal_may_follow_distribute():
    for rank in range(3):
        steps = numbers(9).distribute(4, rank=rank, world_size=3).time_limit(None).cache()
        assert len(list(steps.shuffle(0).repeat(3).limit(8).batch(2).prefetch())) == 4


@pytest.mark.parametrize("world_size", [1, 2, 5])
def test_skipped_records_are_masked(world_size):
    damaged = stored_dataset(FakeSource([20], damaged=[0, 1, 2, 3, 4, 9, 19]), "skip")
    dataset = damaged.map(lambda x: x // bool(x != 11), on_error="skip")
    expected = [[], [5, 6, 7], [8, 10], [12, 13, 14, 15], [16, 17, 18]]
    assert unmasked(ranks(dataset, 4, world_size)) == expected
    assert len(dataset.skipped) == 8
    rows = {x for batch, _ in flat(ranks(dataset, 4, world_size)) for x in batch.tolist()}
    assert rows == set(flat(expected))


def test_a_rank_with_nothing_to_pad_with_raises():
    with pytest.raises(recordio.CorruptionError, match="No record could be read"):
        list(stored_dataset(FakeSource([2], damaged=[0, 1]), "skip").distribute(2))


@pytest.mark.parametrize("options", [{}, {"blocks": 4}])
@pytest.mark.parametrize(("size", "world_size"), [(8, 3), (5, 1), (13, 4)])
def test_any_ranks_state_resumes_on_another_world_and_batch_size(size, world_size, options):
    dataset = stored_dataset(FakeSource([9] * 5)).shuffle(1, **options).repeat(2)
    assert unmasked(ranks(dataset, size, world_size)) == unmasked(ranks(dataset, size, 1))
    for steps in range(13):
        before = ranks(dataset, 8, 2)
        seen = flat(unmasked(before, steps))
        assert before[0].state_dict() == before[1].state_dict()
        rest = flat(unmasked(ranks(dataset, size, world_size, before[1].state_dict())))
        assert sorted(seen + rest) == sorted(list(range(45)) * 2)
        assert options or seen + rest == list(dataset)


@pytest.mark.parametrize(
    "chain",
    [
        lambda ds, n: ds.repeat(3).batch(n).map(np.copy).prefetch().limit(1000),
        lambda ds, n: ds.batch(n).repeat(3).prefetch(),
        lambda ds, n: ds.repeat(3).batch(n).time_limit(1e6),
        lambda ds, n: ds.filter(lambda x: True).repeat(3).batch(n),
    ],
)
def test_the_batch_size_can_change_again_and_again(chain):
    shuffled = numbers(23).shuffle(0)
    seen, state = [], None
    for size in [4, 7, 3, 10, 1, 5, 30, 2]:
        iterator = iter(chain(shuffled, size))
        if state:
            iterator.load_state_dict(state)
        seen += flat(listed(islice(iterator, 2)))
        state = json.loads(json.dumps(iterator.state_dict()))
    assert seen + flat(listed(iterator)) == list(shuffled.repeat(3))


def test_a_state_is_a_small_position_that_loads_without_reading():
    source = FakeSource([10**10])
    batches = stored_dataset(source).shuffle(0).repeat().batch(4).prefetch(8)
    iterator, resumed = iter(batches), iter(batches)
    iterator.seek(10**12)
    next(iterator)
    state = iterator.state_dict()
    iterator.close()
    assert state["position"] == 4 * 10**12 + 4
    assert len(json.dumps(state)) < 200
    source.started.clear()
    resumed.load_state_dict(state)
    assert source.started == []
    assert next(resumed).tolist() == next(iterator).tolist() == batches[10**12 + 1].tolist()


def test_a_state_from_other_data_or_another_seed_is_refused():
    def chain(data=range(9), seed=0, map_seed=0):
        return recordio.source(data).shuffle(seed).map(max, seed=map_seed)

    others = [chain(range(1, 10)), chain(range(8)), chain(seed=1), chain(map_seed=1), chain()[1:]]
    for tail in (lambda ds: ds.batch(2), lambda ds: ds.flat_map(range), lambda ds: ds.repeat()):
        state = iter(tail(chain())).state_dict()
        iter(tail(chain(list(range(9))))).load_state_dict(state)
        for other in others:
            with pytest.raises(ValueError, match="other data, another seed"):
                iter(tail(other)).load_state_dict(state)


def test_a_malformed_state_is_refused_and_leaves_the_iterator_where_it_was():
    iterator = iter(numbers(5))
    next(iterator)
    good = iterator.state_dict()
    positions = [{**good, "position": position} for position in (-1, 6, 1.5, "2", None, [1])]
    for state in [None, {}, {"version": 1}, {**good, "version": 2}, *positions]:
        with pytest.raises(recordio.Error):
            iterator.load_state_dict(state)
    with pytest.raises(IndexError):
        iterator.seek(6)
    assert list(iterator) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "pipeline",
    [
        recordio.stream(lambda: range(9)),
        numbers(9).filter(bool),
        numbers(9).shuffle(0, buffer=3).batch(2),
        numbers(9).batch(2).repeat(2),
        recordio.mix({"a": numbers(9), "b": numbers(5)}),
    ],
)
def test_an_edited_position_is_refused_when_it_is_loaded(pipeline):
    expected = listed(pipeline)
    iterator = iter(pipeline)
    next(iterator)
    good = iterator.state_dict()
    next(iterator)
    later = iterator.state_dict()["position"]
    for position in later, -1, 0, True, "1", None, [], [1, 2, 3], {"a": 1}, {1}, 1.0:
        with pytest.raises(recordio.Error, match=r"changed after it was saved.*seek"):
            iterator.load_state_dict({**good, "position": position})
    assert listed(iterator) == expected[2:]


def test_a_state_whose_numbers_come_back_from_numpy_still_loads():
    iterator = iter(numbers(5))
    next(iterator)
    state = {k: np.int64(v) if type(v) is int else v for k, v in iterator.state_dict().items()}
    resumed = iter(numbers(5))
    resumed.load_state_dict(state)
    assert list(resumed) == [1, 2, 3, 4]


@pytest.mark.parametrize("pipeline", [numbers(3), recordio.stream(lambda: range(3))])
def test_an_exhausted_iterator_can_be_rewound(pipeline):
    iterator = iter(pipeline)
    start = iterator.state_dict()
    assert (list(iterator), list(iterator), iterator.exhausted) == ([0, 1, 2], [], True)
    iterator.load_state_dict(start)
    assert (iterator.exhausted, list(iterator)) == (False, [0, 1, 2])


def test_a_stream_that_has_shrunk_cannot_resume():
    records = [1, 2, 3]
    iterator = iter(recordio.stream(lambda: records))
    iterator.seek(3)
    iterator.load_state_dict(iterator.state_dict())
    records.pop()
    with pytest.raises(ValueError, match="now only 2"):
        next(iterator)


@pytest.mark.parametrize("then", [lambda ds: ds, lambda ds: ds.shuffle(0, buffer=3).prefetch()])
def test_no_record_is_lost_to_a_passing_error(then):
    failing = {4, 10, 17}

    def flaky(x):
        if x in failing:
            failing.remove(x)
            raise TimeoutError
        return x

    iterator, seen = iter(then(numbers(20).map(flaky).batch(3))), []
    for _ in range(3):
        with pytest.raises(TimeoutError):
            seen.extend(iterator)
    assert listed([*seen, *iterator]) == listed(then(numbers(20).batch(3)))


def test_good_records_come_before_the_error_of_a_damaged_one():
    seen = []
    with pytest.raises(recordio.CorruptionError, match="record 50 "):
        seen.extend(stored_dataset(FakeSource([99], damaged=[50, 51])))
    assert seen == list(range(50))


def test_skipping_loses_only_the_bad_records_and_indexing_still_raises():
    bad = [0, 4, 5, 6, 7, 29]
    good = [x for x in range(30) if x not in bad]
    dataset = stored_dataset(FakeSource([30], damaged=bad), "skip")
    with pytest.warns(RuntimeWarning, match="Skipped") as warnings:
        assert list(dataset.repeat(2)) == good * 2
    assert len(warnings) == 6
    assert_resumes_everywhere(dataset, good)
    assert flat(listed(dataset.batch(4))) == good
    assert_resumes_everywhere(dataset.batch(5, True), [good[i : i + 5] for i in range(0, 20, 5)])
    assert [error.record for error in dataset.skipped] == bad
    for read in (lambda: dataset[4], lambda: dataset.read([3, 4]), lambda: dataset[1:][3]):
        with pytest.raises(recordio.CorruptionError):
            read()


def test_a_zip_skips_whole_rows_and_only_where_every_failure_may_be_skipped():
    def damaged(positions, on_error="skip"):
        return stored_dataset(FakeSource([4], damaged=positions), on_error)

    pairs = recordio.zip(damaged([1]), damaged([1, 2]))
    assert (list(pairs), len(pairs.skipped)) == ([(0, 0), (3, 3)], 3)
    with pytest.raises(recordio.CorruptionError):
        list(recordio.zip(damaged([1], "raise"), damaged([1])))


@pytest.mark.parametrize("drop", [False, True])
def test_a_run_that_met_damage_goes_on_with_skipping(drop):
    source = FakeSource([9], damaged=[5])
    strict, lenient = (
        iter(stored_dataset(source, how).batch(4, drop)) for how in ("raise", "skip")
    )
    with pytest.raises(recordio.CorruptionError):
        list(strict)
    lenient.load_state_dict(strict.state_dict())
    assert flat(listed(lenient)) == [4, 6, 7, 8]


def test_locate_names_the_records_of_any_step_without_reading():
    source = FakeSource([10, 5, 10])
    dataset = stored_dataset(source)[3:].shuffle(0).repeat(2).map(int)
    steps = dataset.distribute(6, rank=1, world_size=2).prefetch()
    places = [steps.locate(step) for step in range(len(steps))]
    pair = recordio.zip(a=dataset, b=recordio.concat(dataset[:2], dataset)).locate(5)
    assert source.started == []
    assert [[place.position for place in step] for step in places] == unmasked([steps])
    assert (pair["a"].position, pair["b"].position) == (dataset[5], dataset[3])
    assert stored_dataset(source).locate(12) == recordio.Location("1.rio", 2, "train", 12)


def test_a_distribute_with_no_rank_can_be_placed_later():
    steps = numbers(9).distribute(4).map(tuple).cache().prefetch()
    assert len(list(steps)) == 3
    placed = numbers(9).distribute(4, rank=1, world_size=2)
    assert listed(on_rank(steps, 1, 2)) == listed(on_rank(placed, 0, 3)) == listed(placed)
