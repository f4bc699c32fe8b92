"""Random chains of steps against a model made of lists.

A model is a function from epoch to list. It takes the order of a shuffle from a bare shuffle of
range(n), and a mix's draws from a bare mix of names. Their own tests check those, and the model
works out everything else itself.
"""

import math
import pickle
import random

import pytest
from support.chains import assert_resumes_everywhere, listed, our_threads
from support.packing import packed_model

import recordio
from recordio.pipeline.iteration.workers import SKIPPED, is_distributed, worker_steps


def triple(x):
    return 3 * x + 1


def is_odd(x):
    return x % 2


def spread(x):
    return [x] * (x % 3)


def add_up(values):
    return int(sum(values))


def fail_on_fives(x):
    return x // bool(x % 5)


def unmasked_sum(step):
    batch, mask = step
    return int(batch[mask].sum())


def as_episode(x):
    return {"steps": spread(x)}


def weighed(values):
    return int(sum(place * value for place, value in enumerate(values, 1)))


def row_sum(row):
    return weighed(row["tokens"]) + weighed(row["segment_ids"]) + weighed(row["positions"])


def window_sum(window):
    return weighed(window["steps"]) + weighed(window["mask"])


class Counter:
    def __init__(self, n):
        self.n = n

    def __call__(self):
        return iter(range(self.n))


def cut(records, size, drop):
    groups = [records[at : at + size] for at in range(0, len(records), size)]
    return [group for group in groups if len(group) == size or not drop]


NOT_AFTER_DISTRIBUTE = {
    f"step_{name}" for name in ("skip", "filter", "flat_map", "distribute", "pack", "windows")
}


class Chain:
    """`shuffled` is set while later epochs differ from the first."""

    def __init__(self, rng):
        self.rng = rng
        n = rng.choice([0, 1, 2, 7, 12, 20])
        indexed = rng.random() < 0.75
        self.real = recordio.source(range(n)) if indexed else recordio.stream(Counter(n))
        self.model = lambda epoch: list(range(n))
        self.shuffled = False

    @property
    def indexed(self):
        return isinstance(self.real, recordio.Dataset)

    def then(self, real, change):
        before = self.model
        self.real, self.model = real, lambda epoch: change(before(epoch))

    def grow(self, depth):
        for _ in range(depth):
            steps = [name for name in dir(self) if name.startswith("step_")]
            if is_distributed(self.real):
                steps = [name for name in steps if name not in NOT_AFTER_DISTRIBUTE]
            getattr(self, self.rng.choice(steps))(self.rng, self.real)
        return self

    def step_shuffle(self, rng, real):
        seed = rng.randrange(100)
        options = {"buffer": rng.choice([1, 2, 3, 50])}
        if self.indexed and rng.random() < 0.8:
            options = rng.choice([{}, {"blocks": 2, "block_size": 3}])
        before = self.model

        def model(epoch):
            records = before(epoch)
            orders = recordio.source(range(len(records))).shuffle(seed, **options)
            order = list(orders.repeat(epoch + 1))[epoch * len(records) :]
            assert sorted(order) == list(range(len(records)))
            return [records[position] for position in order]

        self.real, self.model, self.shuffled = real.shuffle(seed, **options), model, True

    def step_repeat(self, rng, real):
        count, before = rng.choice([0, 1, 2, 2, 3]), self.model
        self.real = real.repeat(count)
        self.model = lambda epoch: [
            x for turn in range(count) for x in before(epoch * count + turn)
        ]

    def step_slice(self, rng, real):
        if self.indexed and self.shuffled:
            self.step_cache(rng, real)  # Slices of shuffles have their own tests.
            real = self.real
        n, count = rng.randrange(25), rng.randint(1, 3)
        choices = [
            (real.limit(n), slice(n)),
            (real.shard(count, n % count), slice(n % count, None, count)),
        ]
        if self.indexed:
            key = slice(
                rng.choice([None, -5, 2]), rng.choice([None, -1, 9]), rng.choice([1, 2, -1])
            )
            choices.append((real[key], key))
        real, key = rng.choice(choices)
        self.then(real, lambda records: records[key])

    def step_cache(self, rng, real):
        before = self.model
        self.real, self.model, self.shuffled = real.cache(), lambda epoch: before(0), False

    def step_map(self, rng, real):
        mapped = real.map(triple, threads=rng.choice([None, None, 2]))
        self.then(mapped, lambda records: [triple(x) for x in records])

    def step_skip(self, rng, real):
        skipping = real.map(fail_on_fives, on_error="skip", max_errors=None)
        # After a filter, skipped records have no places for a later zip to keep.
        self.then(skipping.filter(math.isfinite), lambda records: [x for x in records if x % 5])

    def step_filter(self, rng, real):
        if rng.random() < 0.5:
            self.then(real.filter(is_odd), lambda records: [x for x in records if x % 2])

    def step_flat_map(self, rng, real):
        if rng.random() < 0.5:
            self.then(
                real.flat_map(spread), lambda records: [y for x in records for y in spread(x)]
            )

    def step_batch(self, rng, real):
        size, drop = rng.randint(1, 4), rng.random() < 0.3
        batches = real.batch(size, drop)
        if rng.random() < 0.3 and not is_distributed(real):
            self.then(
                batches.unbatch().map(int), lambda r: [x for g in cut(r, size, drop) for x in g]
            )
        else:
            self.then(batches.map(add_up), lambda r: [sum(group) for group in cut(r, size, drop)])

    def step_distribute(self, rng, real):
        if self.indexed:
            size, drop = rng.randint(1, 4), rng.random() < 0.3
            steps = real.distribute(size, remainder="drop" if drop else "pad").map(unmasked_sum)
            self.then(steps, lambda r: [sum(group) for group in cut(r, size, drop)])

    def step_prefetch(self, rng, real):
        self.real = real.prefetch(rng.randrange(3))

    def step_mix(self, rng, real):
        other, left = Chain(rng).grow(1), self.model
        weights = rng.choice([None, {"a": 1, "b": 1}, {"a": 5, "b": 2}])
        options = {"seed": rng.randrange(100), "stop": rng.choice(["first", "all"])}

        def model(epoch):
            sides = {"a": left(epoch), "b": other.model(epoch)}
            names = {name: recordio.source([name] * len(side)) for name, side in sides.items()}
            waiting = {name: iter(side) for name, side in sides.items()}
            return [next(waiting[name]) for name in recordio.mix(names, weights, **options)]

        self.real = recordio.mix({"a": real, "b": other.real}, weights, **options)
        self.model, self.shuffled = model, self.shuffled or other.shuffled

    def step_pack(self, rng, real):
        length, method, bins = rng.randint(1, 4), rng.choice(["cut", "fit"]), rng.randint(1, 3)
        self.then(
            real.map(spread).pack(length, method=method, bins=bins).map(row_sum),
            lambda r: list(map(row_sum, packed_model(map(spread, r), length, method, bins))),
        )

    def step_windows(self, rng, real):
        size, stride = rng.randint(1, 3), rng.randint(1, 2)
        if self.indexed and self.shuffled:
            self.step_cache(rng, real)  # Windows keep the first epoch's order of episodes.

        def model(records):
            parts = (s[at:][:size] for s in map(spread, records) for at in range(0, len(s), stride))
            return [weighed(part) + weighed([1] * len(part)) for part in parts]

        self.then(self.real.map(as_episode).windows("steps", size, stride).map(window_sum), model)

    def step_join(self, rng, real):
        other, left = Chain(rng).grow(1), self.model
        self.shuffled |= other.shuffled
        if rng.random() < 0.5:
            self.real = recordio.concat(real, other.real)
            self.model = lambda epoch: left(epoch) + other.model(epoch)
        else:
            self.real = recordio.zip(real, other.real).map(add_up)
            self.model = lambda e: [a + b for a, b in zip(left(e), other.model(e), strict=False)]


def random_chain(seed):
    rng = random.Random(seed)
    chain = Chain(rng).grow(rng.randint(1, 6))
    return chain.real, chain.model(0)


pytestmark = pytest.mark.filterwarnings("ignore:A record was skipped in one input of zip")


@pytest.mark.parametrize("group", range(10))
def test_chains_match_the_model_and_resume_from_every_step(group, patient_close):
    for seed in range(60 * group, 60 * group + 60):
        pipeline, expected = random_chain(seed)
        copy = pickle.loads(pickle.dumps(pipeline))
        assert listed(copy) == expected, (seed, pipeline)
        assert repr(copy) == repr(pipeline)
        assert iter(copy).state_dict() == iter(pipeline).state_dict()
        assert_resumes_everywhere(pipeline, expected)
        iterator = iter(pipeline)
        iterator.seek(len(expected) // 2)
        assert listed(iterator) == expected[len(expected) // 2 :]
        if isinstance(pipeline, recordio.Dataset):
            assert len(pipeline) == len(expected)
            assert listed(pipeline.read(range(len(expected))[::-1])) == expected[::-1]
            pipeline.close()
        assert not our_threads(), (seed, pipeline)


@pytest.mark.parametrize("workers", [1, 3])
def test_workers_in_turn_give_what_one_iterator_gives(workers):
    for seed in range(150):
        pipeline, expected = random_chain(seed)
        iterator, start = iter(pipeline), len(expected) // 3
        iterator.seek(start)
        state = iterator.state_dict()
        wanted = [(record, iterator.state_dict()) for record in iterator]
        for worker in range(workers):
            assert list(worker_steps(pipeline, state, worker, workers)) == wanted[worker::workers]


def test_a_worker_computes_only_its_own_steps_and_keeps_the_turn_of_a_skipped_one():
    mapped = []
    batches = recordio.source(range(12)).map(lambda x: mapped.append(x) or x).batch(2)
    pipeline = batches.map(lambda batch: fail_on_fives(add_up(batch)), on_error="skip")
    steps = [(step, state["position"]) for step, state in worker_steps(pipeline, None, 1, 2)]
    assert steps == [(SKIPPED, 4), (13, 8), (21, 12)]
    assert mapped == [2, 3, 6, 7, 10, 11]
