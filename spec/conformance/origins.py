"""The pipelines behind origins/: one for each way that a function or a source gets its name.

Running this with the first release adds what origins/ lacks, and changes nothing.
"""

import array
import json
import operator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import recordio

ORIGINS = Path(__file__).resolve().with_name("origins")
NUMBERS = ORIGINS.with_name("saved") / "numbers"


def times(factor, number):
    return factor * number


def count(stop):
    return range(stop)


def adder(amount):
    def add(number):
        return number + amount

    return add


def keep(record):
    return len(json.dumps(record, default=as_json)) % 5 != 0


class Scale:
    def __init__(self, by):
        self.by = by

    def __call__(self, number):
        return self.by * number

    def shift(self, number):
        return self.by + number


class ScaleField(Scale):
    def __call__(self, record):
        return {"scaled": self.by * record["n"]}


class Squares:
    def __len__(self):
        return 12

    def __getitem__(self, position):
        return position**2


def rows(ds):
    return recordio.zip(n=ds)


def mixed(ds, weights=None, **options):
    sources = {"a": rows(ds[:20]), "b": recordio.zip(n=ds[20:], m=ds)}
    return recordio.mix(sources, weights, seed=3, stop="all", **options)


def mixed_streams(ds, weights=None, **options):
    sources = {"a": rows(ds[:20]).filter(bool), "b": rows(ds[20:])}
    return recordio.mix(sources, weights, seed=3, stop="all", **options)


def configured(**more):
    config = {
        "seed": 5,
        "epochs": 1,
        "sources": {"numbers": {"path": NUMBERS}, "rows": {"zip": {"n": "numbers"}}},
        "steps": {
            "scale": {"params": {"by": 3}},
            "shift": {"inputs": ["scale"], "params": {"by": 1}, "keys_in": {"scaled": "x"}},
        },
        "keep": ["n", "shifted"],
        **more,
    }
    registry = {
        "scale": ScaleField,
        "shift": lambda record, by: {"shifted": record["x"] + by},
        "above": lambda record, least: record["n"] >= least,
        "odd": lambda record: record["n"] % 2,
    }
    return recordio.from_config(config, registry=registry)


FILTERS = {"above": {"params": {"least": 3}}, "odd": {}}

CHAINS = {
    "source_key": lambda ds: mixed(ds, source_key="from"),
    "fill": lambda ds: mixed(ds, {"a": 2, "b": 1}, fill={"m": -1}),
    "labelled_streams": lambda ds: mixed_streams(ds, source_key="from", fill={"m": -1}),
    "rename": lambda ds: rows(ds).rename({"n": "meta/number"}),
    "rename_tuples": lambda ds: recordio.zip(ds, ds).rename(["x", None]),
    "with_spec": lambda ds: rows(ds).with_spec({"n": recordio.Field("int64")}),
    "config_steps": lambda ds: configured(),
    "config_filters": lambda ds: configured(filters=FILTERS).shard(1, 0),
    "lambda": lambda ds: ds.map(lambda n: n + 1),
    "partial": lambda ds: ds.map(partial(times, 2)),
    "closure": lambda ds: ds.map(adder(4)),
    "object": lambda ds: ds.map(Scale(3)),
    "method": lambda ds: ds.map(Scale(3).shift),
    "built_ins": lambda ds: rows(ds).map(operator.itemgetter("n")).map(np.negative).map(int),
    "setup": lambda ds: ds.map(times, setup=lambda: 5),
    "collate": lambda ds: ds.batch(2, collate=sum),
    "stream_functions": lambda ds: (
        recordio.stream(partial(count, 20))
        .filter(lambda n: n % 3)
        .flat_map(lambda n: [n, -n])
        .map(Scale(2))
    ),
    "list": lambda ds: recordio.source([{"n": n, "text": "é" * n} for n in range(12)]),
    "tuple": lambda ds: recordio.source(tuple(n / 2 for n in range(12))),
    "range": lambda ds: recordio.source(range(5, 41, 3)),
    "array": lambda ds: recordio.source(np.arange(600, dtype=np.uint16).reshape(300, 2)),
    "columns": lambda ds: recordio.source({"x": np.arange(12.0), "y": {"z": list("abcdefghijkl")}}),
    "paths": lambda ds: recordio.source([Path(f"in/{n}.png") for n in range(12)]).map(str),
    "sequence": lambda ds: recordio.source(Squares()),
    "library_sequence": lambda ds: recordio.source(array.array("i", range(12))),
    "dataset": lambda ds: recordio.source(ds),
}

PREDICATES = {
    "lambda": lambda n: n >= 5,
    "partial": partial(operator.le, 5),
    "closure": adder(-4),
    "object": Scale(1),
    "method": Scale(-2).shift,
}

# Each is given its weights. A run takes four steps under each of WEIGHTS in turn.
REWEIGHTED = {
    "mix": lambda ds, weights: mixed(ds, weights, reweight=True, source_key="from"),
    "batches": lambda ds, weights: mixed(ds, weights, reweight=True, fill={"m": -1}).distribute(2),
    "streams": lambda ds, weights: mixed_streams(ds, weights, reweight=True),
}
WEIGHTS = [{"a": 3, "b": 1}, {"a": 1, "b": 2}, {"a": 1, "b": 1}]


def as_json(value):
    return value.tolist()


def plain(records):
    return json.loads(json.dumps(list(records), default=as_json))


def stored(name, folder):
    """What the pipeline of this name keeps in `folder`: a cache, and a view if it can have one."""
    pipeline = CHAINS[name](recordio.open(NUMBERS))
    kept = {"cache": pipeline.cache(folder / f"{name}.cache")}
    if isinstance(pipeline, recordio.Dataset):
        kept["view"] = pipeline.where(keep, folder / f"{name}.view")
    return kept


def view_by(name, folder):
    return recordio.open(NUMBERS).where(PREDICATES[name], folder / f"{name}.predicate")


def configured_cache(folder):
    return configured(cache=folder / "config", filters=FILTERS)


def saved_from(iterator, steps=3):
    """The state after some steps, and the next four."""
    with iterator:
        list(islice(iterator, steps))
        return {"state": iterator.state_dict(), "next": plain(islice(iterator, 4))}


def reweighted_run(name):
    """What is saved at the end of each stage."""
    stages = []
    for weights in WEIGHTS:
        iterator = iter(REWEIGHTED[name](recordio.open(NUMBERS), weights))
        if stages:
            iterator.load_state_dict(stages[-1]["state"])
        stages.append(saved_from(iterator, 4))
    return stages


def everything(folder):
    found = {}
    for name, chain in CHAINS.items():
        kept = stored(name, folder)
        found[name] = {
            **saved_from(iter(chain(recordio.open(NUMBERS)))),
            **{kind: plain(islice(records, 6)) for kind, records in kept.items()},
            "over the cache": saved_from(iter(kept["cache"])),
        }
    found |= {f"where {name}": list(view_by(name, folder)) for name in PREDICATES}
    found |= {f"reweighted {name}": reweighted_run(name) for name in REWEIGHTED}
    return found | {"config cache": saved_from(iter(configured_cache(folder)))}


if __name__ == "__main__":
    ORIGINS.mkdir(exist_ok=True)
    path = ORIGINS / "expected.json"
    expected = everything(ORIGINS) | (json.loads(path.read_text()) if path.exists() else {})
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(e)}" for name, e in expected.items())
    path.write_text(f"{{\n{lines}\n}}\n")
