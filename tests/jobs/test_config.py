import pickle
import re
from collections import Counter
from itertools import islice, permutations

import pytest
from support.chains import assert_resumes_everywhere, listed

import recordio
from recordio.config import from_config


def scale(record, by=2):
    return {"n": record["n"] * by}


def total(record):
    return {"total": record["left"] + record["right"]}


def noise(record, rng):
    return {"noise": int(rng.integers(2**40))}


def under(record, bound):
    return record["n"] < bound


class Constant:
    made = 0

    def __init__(self, value=0):
        Constant.made += 1
        self.value = value

    def __call__(self, record):
        return {"value": self.value, "saw": len(record)}


REGISTRY = {"scale": scale, "total": total, "noise": noise, "under": under, "constant": Constant}
MAIN = {"main": {"path": "data", "train": {"split": "train"}, "eval": {"split": "test"}}}


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recordio.write("data", [{"n": n} for n in range(20)], "train", shard_records=8)
    recordio.write("data", [{"n": n} for n in range(100, 105)], "test")


def build(mode="eval", rank=None, world_size=None, **config):
    config = {"sources": MAIN, **config}
    return from_config(config, mode, registry=REGISTRY, rank=rank, world_size=world_size)


def numbers(records):
    return [record["n"] for record in listed(records)]


def test_only_training_shuffles_and_repeats_from_one_seed():
    assert numbers(build()) == list(range(100, 105))
    steps = {"noise": {"random": True}}
    first, again, other = (list(build("train", seed=s, steps=steps).limit(40)) for s in (1, 1, 2))
    assert first == again
    assert numbers(first) != numbers(other)
    assert numbers(first[:20]) != numbers(first[20:])
    assert sorted(numbers(first[:20])) == sorted(numbers(first[20:])) == list(range(20))
    assert len({record["noise"] for record in first + other}) == 80


def test_the_stages_equal_the_chain_of_calls_and_resume():
    pipeline = build(
        "train",
        rank=1,
        world_size=2,
        steps={"scale": {}},
        filters={"under": {"params": {"bound": 15}}},
        threads=2,
        cache=True,
        shuffle=False,
        epochs=2,
        batch_size=3,
    )
    expected = [{"n": [2, 6, 10]}, {"n": [14, 2, 6]}, {"n": [10, 14]}]
    assert_resumes_everywhere(pickle.loads(pickle.dumps(pipeline)), expected)


def test_steps_come_in_any_order_and_merge_into_one_record():
    steps = {
        "a": {"function": "scale", "keys_out": {"n": "parts/a"}},
        "b": {"function": "scale", "params": {"by": 3}, "keys_out": {"n": "parts/b"}},
        "total": {"inputs": ["b", "a"], "keys_in": {"parts/a": "left", "parts/b": "right"}},
        "constant": {"inputs": [], "params": {"value": 7}},
    }
    for order in permutations(steps.items()):
        record = build(steps=dict(order))[0]
        parts = {"a": 200, "b": 300}
        assert record == {"n": 100, "parts": parts, "total": 500, "value": 7, "saw": 0}
    assert build(steps=steps, keep=["total", "parts/b"])[0] == {"total": 500, "parts": {"b": 300}}


def test_a_step_replaces_its_inputs_fields_and_one_that_is_off_is_passed_over():
    steps = {
        "scale": {},
        "more": {"function": "scale", "inputs": ["scale"], "only": "train"},
        "last": {"function": "scale", "inputs": ["more"], "eval": {"params": {"by": 5}}},
    }
    assert build(steps=steps)[1] == {"n": 1010}
    assert build("train", steps=steps, shuffle=False)[1] == {"n": 8}


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"scale": {}, "b": {"function": "scale"}}, "'b' and 'scale' give the field 'n'"),
        ({"constant": {"inputs": [], "keys_out": {"value": "n"}}}, "'source' and 'constant'"),
        ({"under": {"params": {"bound": 1}}}, "'under' must return a dict"),
    ],
)
def test_a_clash_or_a_result_that_is_no_dict_names_the_step(steps, message):
    with pytest.raises(recordio.Error, match=message):
        build(steps=steps)[0]


def test_mixed_sources_shuffle_apart_and_share_one_instance_of_a_class():
    sources = {
        "a": {"path": "data", "split": "train"},
        "b": {"path": "data", "split": "test"},
        "both": {"mix": {"a": 1, "b": 3}, "source_key": "from"},
    }
    Constant.made = 0
    records = list(build("train", sources=sources, steps={"constant": {}}, threads=2).limit(80))
    assert Constant.made == 1
    assert Counter(record["from"] for record in records) == {"a": 20, "b": 60}
    assert Counter(numbers(records)) == Counter([*range(20), *list(range(100, 105)) * 12])
    assert sorted(numbers(build(sources=sources))) == [*range(20), *range(100, 105)]
    with pytest.raises(ValueError, match="'b' has no records for this rank"):
        build("train", rank=6, world_size=8, sources=sources)


def test_a_state_carries_into_a_configuration_with_other_weights():
    def pipeline(weight):
        mixed = {"mix": {"a": weight, "b": 1}, "reweight": True, "stop": "all"}
        splits = {"a": {"path": "data", "split": "train"}, "b": {"path": "data", "split": "test"}}
        return iter(build("train", sources={**splits, "m": mixed}, epochs=1, batch_size=2))

    before, after = pipeline(1), pipeline(9)
    seen = numbers(islice(before, 3))
    after.load_state_dict(before.state_dict())
    records = [n for batch in seen + numbers(after) for n in batch]
    assert sorted(records) == [*range(20), *range(100, 105)]


def test_caches_are_kept_apart_by_source_mode_and_rank(tmp_path):
    config = {"cache": "kept/here", "steps": {"scale": {}}, "epochs": 1}
    assert sorted(numbers(build("train", **config))) == list(range(0, 40, 2))
    assert numbers(build(**config)) == [200, 202, 204, 206, 208]
    assert numbers(build(rank=1, world_size=2, **config)) == [202, 206]
    names = {path.name for path in (tmp_path / "kept/here").iterdir()}
    assert names == {"main.train", "main.eval", "main.eval.1-of-2"}
    with pytest.warns(RuntimeWarning, match="other steps"):
        stale = numbers(build(cache="kept/here", steps={"scale": {"params": {"by": 3}}}))
    assert stale[0] == 200


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_finds_shards_and_file_lists_from_its_own_folder(tmp_path, encoding, newline):
    folder = tmp_path / "job [1]"
    folder.mkdir()
    for n in range(2):
        recordio.write(folder / f"{n}.rio", [b"%d" % n])
        (folder / f"note_{n}.txt").touch()
    text = """
        sources.raw.path = "*.rio"
        sources.notes.files.path = "note_*.txt"
        sources.both.zip = { payload = "raw", note = "notes" }
    """
    (folder / "job.toml").write_text(text, encoding, newline=newline)
    assert list(from_config(folder / "job.toml", "eval")) == [
        {"payload": b"%d" % n, "note": {"path": str(folder / f"note_{n}.txt")}} for n in range(2)
    ]


def test_a_reader_gets_a_record_that_is_no_dict():
    recordio.write("raw", [b"abc"])
    config = {"sources": {"raw": {"path": "raw"}}, "steps": {"read": {}}}
    read = from_config(config, "eval", registry={"read": lambda data: {"size": len(data)}})
    assert list(read) == [{"size": 3}]


def doubling(depth):
    zips = {f"z{n + 1}": {"zip": {"a": f"z{n}", "b": f"z{n}"}} for n in range(depth)}
    return {"z0": {"path": "data"}, **zips}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"Batch_Size": 1}, "at Batch_Size: unknown key. Did you mean 'batch_size'?"),
        ({"train": {"epoch": 1}}, "at train.epoch: unknown key"),
        ({"eval": {"shuffle": True}}, "at eval.shuffle: evaluation never"),
        ({"shuffle": {"block": 1}}, "at shuffle.block: unknown key"),
        ({"batch_size": "8"}, "at batch_size: expected a whole number"),
        ({"batch_size": True}, "at batch_size: expected a whole number"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"pad": 0}, "at pad: it needs a batch_size"),
        ({"source": "man"}, "at source: there is no source 'man'"),
        ({"sources": {}}, "there are no sources"),
        ({"sources": {"a": {"pth": "x"}}}, "at sources.a.pth: unknown key"),
        ({"sources": {"a": {"path": "x", "epochs": 2}}}, "a.epochs: this key belongs at the top"),
        ({"sources": {"a": "data"}}, "at sources.a: expected a table"),
        ({"sources": {"a": {"path": "x", "zip": []}}}, "this has path and zip"),
        ({"sources": {"a": {"train": {"path": "x"}}}}, "no path in the mode 'eval'"),
        ({"sources": {"../a": {"path": "data"}}}, "at sources.'../a': a name is"),
        ({"sources": {"a": {"path": "x"}, "b": {"path": "x"}}}, "say which of ['a', 'b']"),
        ({"sources": {"a": {"zip": ["b"]}, "b": {"mix": ["a"]}}}, "cycle: a -> b -> a"),
        ({"sources": {**MAIN, "m": {"mix": {"main": -1}}}}, "at sources.m: The weight of 'main'"),
        ({"sources": doubling(40)}, "sources may nest 16 deep"),
        ({"steps": {"scale": {"input": []}}}, "at steps.scale.input: unknown key"),
        ({"steps": {"scale": {"inputs": ["x"]}}}, "at steps.scale.inputs: there is no step 'x'"),
        ({"steps": {"scale": {"inputs": ["scale"]}}}, "at steps.scale: it is part of a cycle"),
        ({"steps": {"a": {"function": "os.getcwd"}}}, "at steps.a.function: 'os.getcwd' is not in"),
        ({"steps": {"scale": {"params": {"bye": 1}}}}, "unexpected keyword argument 'bye'"),
        ({"steps": {"noise": {}}}, "missing a required argument: 'rng'"),
        ({"steps": {"scale": {"only": "test"}}}, "at steps.scale.only: there is no mode"),
        (
            {"steps": {"scale": {"keys_in": {"a": "n", "b": "n"}}}},
            "at steps.scale.keys_in.b: 'n' is mapped in two places",
        ),
        (
            {"steps": {"scale": {"keys_out": {"a": "x", "a/b": "y"}}}},
            "at steps.scale.keys_out.'a/b': it is mapped in two places",
        ),
        ({"filters": {"under": {"inputs": []}}}, "at filters.under.inputs: unknown key"),
    ],
)
def test_a_mistake_says_where(config, message):
    with pytest.raises(recordio.Error, match=re.escape(message)):
        build(**config)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed = 1\nseed = 2\n", "not valid TOML.*line 2"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        (b"a = " + b"[" * 5000, "nests too deeply"),
        (b"#" * (2**20 + 1), "over 1,048,576 bytes"),
    ],
    ids=["twice", "latin", "deep", "long"],
)
def test_an_unreadable_file_is_named(tmp_path, content, message):
    (tmp_path / "job.toml").write_bytes(content)
    with pytest.raises(recordio.Error, match=rf"job\.toml.*{message}"):
        from_config("job.toml")


def test_tfrecord_files_are_a_source():
    recordio.convert("data", "old.tfrecord", split="test")
    sources = {"old": {"path": "*.tfrecord", "codec": "example"}}
    assert [int(record["n"][0]) for record in build(sources=sources)] == [*range(100, 105)]


def test_random_steps_draw_by_depth_and_then_by_name():
    def step(name, *inputs):
        return {
            "function": "noise",
            "random": True,
            "inputs": [*inputs],
            "keys_out": {"noise": name},
        }

    steps = {"z": step("z", "a"), "y": step("y", "b"), "b": step("b"), "a": step("a")}
    assert list(build(steps=steps)[0]) == ["n", "a", "b", "y", "z"]
