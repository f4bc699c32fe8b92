"""Every option that names a field takes "a/b" and ("a", "b") alike."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.chains import listed
from support.protos import example

import recordio

pytestmark = pytest.mark.parametrize("name", ["text/ids", ("text", "ids")], ids=["text", "tuple"])
RECORDS = [{"text": {"ids": [1, 2], "n": 2}}, {"text": {"ids": [3], "n": 1}}]


@pytest.fixture(params=["memory", "stored"])
def dataset(request, tmp_path):
    if request.param == "memory":
        return recordio.source(RECORDS)
    recordio.write(tmp_path / "data", RECORDS)
    return recordio.open(tmp_path / "data")


def test_batch_and_distribute_pad_it(dataset, name):
    padded = {"text": {"ids": [[1, 2], [3, -1]], "n": [2, 1]}}
    assert listed(dataset.batch(2, pad={name: -1})) == [padded]
    assert listed(dataset.distribute(2, pad={name: -1})) == [(padded, [True, True])]


@pytest.mark.parametrize("packed", ["text/ids", ("text", "ids")])
def test_pack_pads_it(dataset, name, packed):
    (row,) = listed(dataset.pack(4, packed, pad={name: -1}))
    assert row["text"] == {"ids": [1, 2, 3, -1]}


def test_windows_cut_it_and_may_put_the_mask_beside_it(dataset, name):
    window = listed(dataset.windows(name, 2, mask_key=("text", "mask")))[1]
    assert window == {"text": {"ids": [2, 0], "n": 2, "mask": [True, False]}}
    assert "mask" not in RECORDS[0]["text"]
    with pytest.raises(recordio.Error, match="already has a field at 'text/n/x'"):
        dataset.windows(name, 2, mask_key=("text", "n", "x"))[0]


def test_rename_moves_it_and_moves_to_it(dataset, name):
    assert dataset.rename({name: "x"})[1] == {"text": {"n": 1}, "x": [3]}
    assert dataset.rename({name: None, "text/n": name})[1] == {"text": {"ids": 1}}


def test_mix_adds_it(name):
    sources = {"a": recordio.source([{}])}
    assert recordio.mix(sources, source_key=name)[0] == {"text": {"ids": "a"}}
    assert recordio.mix(sources, fill={name: 0})[0] == {"text": {"ids": 0}}


def test_a_configuration_passes_it_to_a_step_and_keeps_it(name, tmp_path):
    recordio.write(tmp_path, RECORDS)
    steps = {"count": {"keys_in": {name: "x"}, "keys_out": {"size": name}}}
    config = {"sources": {"a": {"path": tmp_path}}, "steps": steps, "keep": [name]}
    registry = {"count": lambda record: {"size": len(record["x"])}}
    assert recordio.from_config(config, "eval", registry=registry)[0] == {"text": {"ids": 2}}


def test_an_examples_feature_gets_its_default_and_its_padding(name, tmp_path):
    recordio.write(tmp_path, [example(**{"text/ids": [1, 2]}), example()])
    dataset = recordio.open(tmp_path, codec="example", columns=[name], defaults={name: 3})
    assert listed(dataset.batch(2, pad={name: -1})) == [{"text/ids": [[1, 2], [3, -1]]}]


@pytest.mark.parametrize("file", ["a.jsonl", "a.parquet", "a.npz", "a.rio"])
def test_convert_keeps_it_and_gives_it_a_type(name, file, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(RECORDS[0]))
    pq.write_table(pa.Table.from_pylist(RECORDS[:1]), tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", text=np.array([([1, 2], 2)], [("ids", "i8", 2), ("n", "i8")]))
    recordio.write(tmp_path / "a.rio", RECORDS[:1])
    options = {"columns": [name], "types": {name: "uint8"}, "processes": 1}
    recordio.convert(tmp_path / file, tmp_path / "out", **options)
    (record,) = recordio.open(tmp_path / "out")
    assert listed([record]) == [{"text": {"ids": [1, 2]}}]
    assert record["text"]["ids"].dtype == np.uint8
