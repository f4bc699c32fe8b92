"""Orders and states that checkpoints rely on: never rewrite frozen.json to pass a test."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from support.chains import listed

import recordio

SAVED = Path(__file__).with_name("frozen.json")
WEIGHTS = {"a": 0.3, "b": 2, "c": 2, "d": 1.1}


def sources():
    sizes = enumerate((2, 9, 30, 5))
    return {"abcd"[k]: recordio.source(range(100 * k, 100 * k + size)) for k, size in sizes}


def streams():
    return {name: source.filter(np.isfinite) for name, source in sources().items()}


def spread(number):
    return [number + 1] * (number % 5 + 1)


def reweighted(inputs):
    before = iter(recordio.mix(inputs, stop="all"))
    before.seek(5)
    after = iter(recordio.mix(inputs, WEIGHTS, stop="all", reweight=True))
    after.load_state_dict(before.state_dict())
    return after


def files():
    for name in ("10.x", "9.x", "é.x", "B.x", "a.x"):
        Path(name).touch()
    return recordio.files({"x": "*.x"}).map(lambda paths: Path(paths["x"]).name)


def configured():
    stored = {"path": Path(__file__).parents[2] / "spec" / "conformance" / "saved" / "numbers"}
    config = {
        "seed": 3,
        "epochs": 1,
        "sources": {"a": stored, "b": stored, "both": {"mix": {"a": 1, "b": 2}}},
        "steps": {"draw": {"random": True}},
        "filters": {"any": {}},
    }
    registry = {"draw": lambda n, rng: {"n": [n, rng.bit_generator.random_raw() % 99]}, "any": len}
    return recordio.from_config(config, registry=registry, rank=1, world_size=2)


def windows():
    episodes = recordio.zip(x=recordio.source(range(5)).map(spread))
    return episodes.shuffle(1).windows("x", 1, 2).map(lambda window: window["x"][0]).repeat(3)


JOBS = {
    "turns": lambda: recordio.mix(sources(), stop="all"),
    "weights": lambda: recordio.mix(sources(), WEIGHTS, seed=5, stop="all"),
    "labelled": lambda: recordio.mix({"a": recordio.zip(**sources())}, source_key="s").repeat(3),
    "far": lambda: recordio.mix({n: s.repeat() for n, s in sources().items()}, WEIGHTS)[2**60 :],
    "streams": lambda: recordio.mix(streams(), WEIGHTS, seed=5, stop="all"),
    "reweighted": lambda: reweighted(sources()),
    "reweighted streams": lambda: reweighted(streams()),
    "cut": lambda: recordio.mix(sources(), WEIGHTS).map(spread).pack(4).limit(6),
    "fit": lambda: sources()["b"].map(spread).pack(5, method="fit", bins=2),
    "windows": windows,
    "files": files,
    "configured": configured,
}


def rest_of(iterator):
    return json.loads(json.dumps(listed(islice(iterator, 45))))


@pytest.mark.parametrize("name", JOBS)
def test_orders_and_states_are_those_of_the_first_release(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = json.loads(SAVED.read_text())[name]
    with iter(JOBS[name]()) as iterator, iter(JOBS[name]()) as resumed:
        assert len(list(islice(iterator, 3))) == 3
        assert iterator.state_dict() == saved["state"]
        resumed.load_state_dict(saved["state"])
        assert rest_of(iterator) == rest_of(resumed) == saved["rest"]
