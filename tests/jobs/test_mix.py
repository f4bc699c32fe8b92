import json
import pickle
import random
from collections import Counter
from functools import partial
from itertools import islice

import numpy as np
import pytest
from support.chains import assert_resumes_everywhere, listed

import recordio

SPAN = 10**6


def numbered(*sizes, streams=False):
    """Source k holds k * SPAN, k * SPAN + 1, ... A size of None repeats for ever."""
    sources = {}
    for k, size in enumerate(sizes):
        numbers = range(k * SPAN, k * SPAN + (SPAN if size is None else size))
        made = recordio.stream(partial(iter, numbers)) if streams else recordio.source(numbers)
        sources[f"s{k}"] = made.repeat() if size is None else made
    return sources


def odd(number):
    return number % 2


def weighted(*weights):
    return {f"s{k}": weight for k, weight in enumerate(weights)}


def assert_each_source_in_order(records):
    for k in {record // SPAN for record in records}:
        own = [record % SPAN for record in records if record // SPAN == k]
        assert own == list(range(len(own)))


def saved_after(pipeline, steps):
    iterator = iter(pipeline)
    return listed(islice(iterator, steps)), json.loads(json.dumps(iterator.state_dict()))


def resumed(pipeline, state):
    iterator = iter(pipeline)
    iterator.load_state_dict(state)
    return iterator


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(("stop", "expected"), [("first", "axpb"), ("all", "axpbqcd")])
def test_without_weights_sources_take_turns(streams, stop, expected):
    sources = {text: recordio.source(list(text)) for text in ("abcd", "x", "pq")}
    if streams:
        sources["x"] = sources["x"].filter(bool)
    assert_resumes_everywhere(recordio.mix(sources, stop=stop), list(expected))


@pytest.mark.parametrize("seed", range(40))
def test_datasets_and_streams_mix_alike_and_lose_nothing(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 1, 5, 12, 20]) for _ in range(rng.randint(1, 5))]
    weights = weighted(*(rng.choice([1, 1, 2, 0.3, 17, 1e-12]) for _ in sizes))
    options = {"seed": seed, "stop": rng.choice(["first", "all"])}
    dataset = recordio.mix(numbered(*sizes), weights, **options)
    stream = recordio.mix(numbered(*sizes, streams=True), weights, **options)
    records = list(stream)
    assert_each_source_in_order(records)
    counts = Counter(record // SPAN for record in records)
    ended = [counts[k] == size for k, size in enumerate(sizes)]
    assert all(ended) if options["stop"] == "all" else any(ended)
    assert len(dataset) == len(records)
    assert [dataset[i] for i in range(len(records))] == records
    assert_resumes_everywhere(pickle.loads(pickle.dumps(dataset)), records)
    assert_resumes_everywhere(stream, records)


@pytest.mark.parametrize("weights", [(1, 1), (0.7, 0.2, 0.1), (1000, 1), tuple(range(1, 40))])
@pytest.mark.parametrize("start", [0, 2**61])
def test_proportions_hold_over_every_stretch(weights, start):
    mixed = recordio.mix(numbered(*[None] * len(weights)), weighted(*weights), seed=3)
    sources = np.array(mixed.read(np.arange(start, start + 5000))) // SPAN
    for k, weight in enumerate(weights):
        excess = np.cumsum(np.append(0, (sources == k) - weight / sum(weights)))
        assert np.ptp(excess) < (2 if len(weights) == 2 else 5)


def test_the_rest_keep_their_proportions_when_one_ends():
    records = list(recordio.mix(numbered(10, 3000, 3000), weighted(1, 1, 3), stop="all"))
    assert Counter(r // SPAN for r in records[100:2100]) == pytest.approx({1: 500, 2: 1500}, abs=2)


def test_the_seed_fixes_the_draws_and_the_scale_of_weights_does_not():
    def draws(seed, *weights):
        mixed = recordio.mix(numbered(None, None, None), weighted(*weights), seed=seed)
        return "".join(str(record // SPAN) for record in mixed.limit(24))

    assert draws(0, 1, 2, 3) == draws(0, 0.1, 0.2, 0.3) != draws(1, 1, 2, 3)
    # Saved states depend on this order.
    assert draws(0, 1, 2, 3) == "122102211220022112210221"


def test_repeated_sources_reshuffle_each_on_its_own():
    sources = {name: ds.shuffle(1).repeat() for name, ds in numbered(7, 20).items()}
    records = list(recordio.mix(sources, weighted(1, 1)).limit(120))
    for k, source in enumerate(sources.values()):
        assert [r for r in records if r // SPAN == k] == list(source.limit(60))
    small = [r for r in records if r < SPAN]
    assert small[:7] != small[7:14]


def test_ranks_share_a_mix():
    mixed = recordio.mix(numbered(11, 20), weighted(1, 2), stop="all")
    steps = zip(*(mixed.distribute(8, rank=r, world_size=3) for r in range(3)), strict=True)
    assert [x for step in steps for batch, mask in step for x in batch[mask]] == list(mixed)


def test_resuming_far_in_reads_nothing_before():
    read = []
    sources = {n: ds.map(lambda x: read.append(x) or x) for n, ds in numbered(None, None).items()}
    mixed = recordio.mix(sources, weighted(1, 3))
    iterator = iter(mixed)
    iterator.seek(10**15)
    assert next(resumed(mixed, iterator.state_dict())) == mixed[10**15]
    assert len(read) < 100


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("batched", [False, True])
def test_changed_weights_carry_each_position_on_request(streams, batched):
    def build(weights, **options):
        mixed = recordio.mix(numbered(None, None, None, streams=streams), weights, **options)
        return mixed.map(int).batch(4).prefetch() if batched else mixed

    seen, state = saved_after(build(weighted(3, 1, 0)), 52)
    with pytest.raises(ValueError, match="reweight=True"):
        next(resumed(build(weighted(1, 1, 1)), state))
    for weights in [(0, 1, 3), (1, 1, 2), None]:
        iterator = resumed(build(weights and weighted(*weights), reweight=True), state)
        more = listed(islice(iterator, 60))
        shares = np.bincount(np.ravel(more) // SPAN) / np.size(more)
        assert shares == pytest.approx(np.divide(weights or 1, sum(weights or [3])), abs=0.03)
        seen, state = seen + more, json.loads(json.dumps(iterator.state_dict()))
        again = resumed(build(weights and weighted(*weights)), state)
        assert listed(islice(again, 9)) == listed(islice(iterator, 9))
    assert_each_source_in_order(np.ravel(seen).tolist())


@pytest.mark.parametrize("streams", [False, True])
def test_a_finite_mix_reweighted_at_any_step_gives_each_record_once(streams):
    sources = numbered(3, 9, 14, streams=streams)
    for steps in range(27):
        seen, state = saved_after(recordio.mix(sources, weighted(5, 1, 1), stop="all"), steps)
        later = recordio.mix(sources, weighted(1, 1, 9), stop="all", reweight=True)
        records = seen + list(resumed(later, state))
        assert len(records) == 26
        assert_each_source_in_order(records)


@pytest.mark.parametrize("streams", [False, True])
def test_a_reweighted_state_passes_through_filter_and_limit(streams):
    def build(*weights):
        sources = numbered(None, None, streams=streams)
        return recordio.mix(sources, weighted(*weights), reweight=True).filter(odd).limit(50)

    seen, state = saved_after(build(3, 1), 10)
    rest = list(resumed(build(1, 3), state))
    assert len(rest) == 40
    assert sum(record >= SPAN for record in rest) == pytest.approx(30, abs=2)
    assert_each_source_in_order([r // SPAN * SPAN + r % SPAN // 2 for r in seen + rest])


def test_a_reweighted_state_resumes_on_another_world_size():
    def build(weights, rank, world_size):
        mixed = recordio.mix(numbered(None, None), weighted(*weights), reweight=True).limit(101)
        return mixed.distribute(8, rank=rank, world_size=world_size).map(lambda s: s[0][s[1]])

    (first, state), (second, _) = (saved_after(build((3, 1), rank, 2), 4) for rank in (0, 1))
    seen = np.hstack([first, second]).ravel().tolist()
    steps = zip(*(resumed(build((1, 3), rank, 3), state) for rank in range(3)), strict=True)
    rest = [int(record) for step in steps for batch in step for record in batch]
    assert len(rest) == 69
    assert sum(record >= SPAN for record in rest) == pytest.approx(69 * 3 / 4, abs=2)
    assert_each_source_in_order(seen + rest)


def test_a_source_that_is_no_dataset_is_named():
    with pytest.raises(TypeError, match="'b' is a list"):
        recordio.mix({**numbered(1), "b": [1, 2]})


def test_reweighting_still_refuses_other_data():
    _, state = saved_after(recordio.mix(numbered(5, 5), weighted(1, 2)), 3)
    with pytest.raises(ValueError, match="other data"):
        resumed(recordio.mix(numbered(5, 6), weighted(1, 1), reweight=True), state)


@pytest.mark.parametrize("stored", [False, True])
def test_records_get_their_source_and_missing_fields(tmp_path, stored):
    data = {"a": [{"x": 1, "m": {"y": 5}}, {"x": 2, "m": {"y": 6}}], "b": [{"x": 3}, {"x": 4}]}
    sources = {name: recordio.source(records) for name, records in data.items()}
    for name in data if stored else ():
        sources[name] = sources[name].cache(tmp_path / name)
    mixed = recordio.mix(sources, source_key="from", fill={"m/y": -1})
    assert mixed[1] == {"x": 3, "from": "b", "m": {"y": -1}}
    assert listed(mixed.batch(4)) == [
        {"x": [1, 3, 2, 4], "m": {"y": [5, -1, 6, -1]}, "from": ["a", "b", "a", "b"]}
    ]
    assert data["b"][0] == {"x": 3}
    with pytest.raises(ValueError, match="'a' already has a field 'x'"):
        recordio.mix(sources, source_key="x")[0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"s0": 1}, "weights name"),
        ([1, 2], "dict of names"),
        (weighted(0, 0), "above 0"),
        (weighted(1, -1), "'s1' must be finite"),
        (weighted(1, float("nan")), "'s1' must be finite"),
        (weighted(1, "2"), "'s1' must be a number"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(recordio.Error, match=message):
        recordio.mix(numbered(1, 1), weights)
