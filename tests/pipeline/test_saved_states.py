"""States as users have saved them. A failure here breaks checkpoints: never rewrite saved/."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from support.chains import listed

import recordio

SAVED = Path(__file__).with_name("saved") / "states.json"


def count():
    yield from range(30)


def odd(number):
    return number % 2


def twice(number):
    return number, number


def draw(number, rng):
    return rng.bit_generator.random_raw() % 1000


def numbers():
    return recordio.source(range(30))


CHAINS = {
    "stored": lambda ds: ds,
    "ranks": lambda ds: ds.shuffle(7).repeat().distribute(5, rank=1, world_size=2).prefetch(),
    "views": lambda ds: ds.shuffle(7)[3:].shard(2, 1)[[5, 1, 2, 0]].limit(3).repeat(),
    "blocks": lambda ds: ds.shuffle(7, blocks=2).batch(3),
    "seeded map": lambda ds: ds.map(draw, seed=1).cache(),
    "repeated batches": lambda ds: ds.batch(20).repeat(),
    "zip": lambda ds: recordio.zip(a=ds, b=recordio.concat(numbers(), ds)),
    "arrays": lambda ds: (
        recordio.source({"x": np.arange(9, dtype="f4"), "y": [b"a", "é", 1.5] * 3})
        .rename({"y": None})
        .shuffle(7)
    ),
    "buffer": lambda ds: ds.filter(odd).shuffle(7, buffer=3).batch(2).repeat(),
    "stream": lambda ds: recordio.stream(count).flat_map(twice).shard(2, 0).limit(9).cache(),
    "unbatch": lambda ds: ds.batch(2).unbatch().map(draw, seed=1),
    "joined streams": lambda ds: recordio.zip(ds, recordio.concat(ds[:1], recordio.stream(count))),
    "mix": lambda ds: recordio.mix({"a": ds, "b": numbers()}, {"a": 3, "b": 1}, seed=7),
    "pack": lambda ds: ds.batch(3).pack(4),
    "windows": lambda ds: recordio.zip(x=ds).batch(5).windows("x", 2),
}


def saved_from(pipeline):
    iterator = iter(pipeline)
    list(islice(iterator, 3))
    return {"state": iterator.state_dict(), "next": as_json(islice(iterator, 4))}


def as_json(records):
    return json.loads(json.dumps(listed(records)))


@pytest.fixture(scope="module")
def stored():
    """range(30), in shards of 8. Kept as files, since a later writer may choose other bytes."""
    return recordio.open(SAVED.with_name("numbers"))


@pytest.mark.parametrize("name", CHAINS)
def test_a_state_from_the_first_release_is_still_written_and_resumes(name, stored):
    saved = json.loads(SAVED.read_text())[name]
    assert saved_from(CHAINS[name](stored)) == saved
    with iter(CHAINS[name](stored)) as resumed:
        resumed.load_state_dict(saved["state"])
        assert as_json(islice(resumed, 4)) == saved["next"]


def test_how_numpy_prints_is_no_part_of_a_state():
    def state():
        named = recordio.source([{np.str_("a"): np.float32(0.1)}]).shuffle(np.int64(1))
        return iter(recordio.mix({np.str_("a"): named})).state_dict()

    with np.printoptions(legacy="1.13"):
        old = state()
    assert old == state()


def test_a_function_made_in_a_comprehension_has_the_name_that_any_python_gives_it():
    (inside,) = [recordio.stream(lambda: [1]) for _ in range(1)]
    assert iter(inside).state_dict() == iter(recordio.stream(lambda: [1])).state_dict()


def test_lists_of_paths_are_known_by_their_names_wherever_they_lie():
    here, moved, other = (iter(recordio.source([Path(p)])) for p in ("a/x", "b/x", "a/y"))
    assert here.state_dict() == moved.state_dict() != other.state_dict()


def test_a_dataset_takes_the_state_of_its_time_limit_before_the_first_step():
    resumed = iter(numbers())
    resumed.load_state_dict(iter(numbers().time_limit(60)).state_dict())
    assert list(resumed) == list(range(30))
