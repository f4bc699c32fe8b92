"""Work grows in step with the number of fields, and not with its square."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.protos import example
from support.tfrecords import features_dict, tensor, tfds_folder

import recordio
from recordio.formats.planning.sources import read_source
from recordio.records.drafts import Draft


class Name(str):
    """Comparing it is a Python call, so that a search through a list of names is counted too."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return str.__eq__(self, other)


def work_of(call):
    """Lines and calls of Python, and fields that are copied into a new draft of a record."""
    work, before = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal work
        copies = event == "call" and frame.f_code is Draft.__init__.__code__
        work += 1 + (len(frame.f_locals["record"]) if copies else 0)
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return work


def one(names):
    return recordio.source([{name: [1] for name in names}])


def nested(names):
    return [Name(f"in/{name}") for name in names]


def configured(names, folder):
    recordio.write(folder, one(names))
    step = {"function": "same", "keys_out": dict(zip(names, nested(names), strict=True))}
    config = {"sources": {"a": {"path": folder}}, "steps": {"a": step}, "keep": names}
    return lambda: recordio.from_config(config, "eval", registry={"same": lambda r: r})[0]


def converted(file, write, pick=list):
    def prepare(names, folder):
        write(folder / file, names)
        types = dict.fromkeys(pick(names), "str")
        return lambda: list(read_source(folder / file, columns=pick(names), types=types))

    return prepare


def from_tfds(names, folder):
    features = features_dict(**dict.fromkeys(names, tensor("int64")))
    tfds_folder(folder, features, train=[[example(**dict.fromkeys(names, (1,)))]])
    return lambda: recordio.open(folder, columns=names, defaults=dict.fromkeys(names, 0))[0]


def from_examples(names, folder):
    recordio.write(folder, [example(**dict.fromkeys(names, (1,)))])
    options = {"codec": "example", "columns": names, "defaults": dict.fromkeys(names, 0)}
    return lambda: recordio.open(folder, **options).batch(1)[0]


def stored(names, folder):
    recordio.write(folder, one(names))
    return lambda: recordio.open(folder, columns=names).batch(1, pad=dict.fromkeys(names, 0))[0]


JOBS = {
    "rename": lambda n, _: lambda: one(n).rename(dict(zip(n, nested(n), strict=True)))[0],
    "rename a tuple": lambda n, _: lambda: recordio.source([tuple(n)]).rename(n)[0],
    "pack": lambda n, _: lambda: list(one(n).pack(2, n, pad=dict.fromkeys(n, 0))),
    "windows": lambda n, _: lambda: one(n).windows(n, 2)[0],
    "fill": lambda n, _: lambda: recordio.mix({"a": one([])}, fill=dict.fromkeys(n, 0))[0],
    "config": configured,
    "columns": stored,
    "tfds": from_tfds,
    "examples": from_examples,
    "csv": converted("a.csv", lambda p, n: p.write_text(f"{','.join(n)}\n{'1,' * len(n)}\n")),
    "jsonl": converted(
        "a.jsonl", lambda p, n: p.write_text(json.dumps({"in": dict.fromkeys(n, 1)})), nested
    ),
    "parquet": converted("a.parquet", lambda p, n: pq.write_table(pa.table([[1]] * len(n), n), p)),
    "npz": converted("a.npz", lambda p, n: np.savez(p, **dict.fromkeys(n, np.ones(1)))),
}


@pytest.mark.parametrize("job", JOBS)
def test_each_further_field_costs_as_much_as_the_one_before(job, tmp_path):
    def work(count):
        (folder := tmp_path / str(count)).mkdir()
        return work_of(JOBS[job]([Name(f"field {n}") for n in range(count)], folder))

    work(2)  # whatever is done only once
    few, more, most = map(work, (20, 120, 220))
    assert most - more < 1.1 * (more - few)
