import datetime
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
from support.chains import listed, plain

import recordio
from recordio import Field

Pair = namedtuple("Pair", "left right")


def batch_of(records, **options):
    return recordio.source(records).batch(len(records), **options)[0]


def rich(i):
    return {
        "image": np.full((2, 3), i, np.uint8),
        "meta": {"name": f"n{i}", "raw": b"x" * i, "tags": ["a"] * i, "none": None},
        "pair": (i, i / 2),
        "ids": [i, i + 1],
        "mixed": [i % 2 == 0, "text"],
    }


def test_a_batch_has_the_records_nesting():
    batch = batch_of([rich(0), rich(1)])
    assert plain(batch) == {
        "image": [[[0] * 3] * 2, [[1] * 3] * 2],
        "meta": {"name": ["n0", "n1"], "raw": [b"", b"x"], "tags": [[], ["a"]], "none": [None] * 2},
        "pair": ([0, 1], [0.0, 0.5]),
        "ids": [[0, 1], [1, 2]],
        "mixed": [[True, False], ["text", "text"]],
    }
    arrays = [batch["image"], *batch["pair"], batch["ids"], batch["mixed"][0]]
    assert [a.dtype for a in arrays] == [np.uint8, np.int64, np.float64, np.int64, np.bool_]
    assert batch_of([Pair(1, "a"), Pair(2, "b")]).right == ["a", "b"]
    assert batch_of([datetime.date(2020, 1, 2)]) == [datetime.date(2020, 1, 2)]


@pytest.mark.parametrize("dtype", [">i4", "f2", "c8", "M8[s]", "U3", "?", ml_dtypes.bfloat16])
def test_arrays_are_native_writable_and_contiguous(dtype):
    records = [np.arange(i, i + 6).astype(dtype).reshape(2, 3).T for i in range(3)]
    for pad, rows in ((None, records), (0, [*records, records[0][:1]])):
        batch = batch_of(rows, pad=pad)
        assert batch.dtype == np.dtype(dtype).newbyteorder("=")
        assert batch.flags.c_contiguous
        assert batch.flags.writeable
        assert (batch[:3] == np.stack(records)).all()


def test_pad_fills_each_ragged_axis_to_the_longest():
    records = [
        {"grid": np.ones((1, 2), np.int8), "ids": []},
        {"grid": np.full((2, 1), 2, np.int8), "ids": [5, 6]},
    ]
    assert plain(batch_of(records, pad=0)) == {
        "grid": [[[1, 1], [0, 0]], [[2, 0], [2, 0]]],
        "ids": [[0, 0], [5, 6]],
    }
    batch = batch_of(records, pad={"grid": 9, "ids": -100})
    assert (batch["grid"][1, 0, 1], batch["ids"][0].tolist()) == (9, [-100, -100])
    assert batch["ids"].dtype == np.int64


@pytest.mark.parametrize(
    ("first", "second", "complaint"),
    [
        (np.zeros(2), np.zeros(3), "pad=0"),
        ([1], [1, 2], "pad=0"),
        (np.zeros(2), np.zeros((2, 1)), "shape"),
        (np.float32(1), 0.1, "float64"),
        (np.zeros(1, np.uint8), np.array([300]), "int64"),
        (1, True, "bool"),
        ([1], [True], "bool"),
        (1, "1", "str"),
        (1, None, "None"),
        ({"a": 1}, {"b": 1}, "keys"),
        ((1, 2), (1,), "tuple of 1"),
        (0.5, 2**53 + 1, "doesn't fit float64"),
        (-1, 2**63, "doesn't fit int64"),
        (1, 2**64, "doesn't fit uint64"),
    ],
)
def test_a_mismatch_names_the_field_and_the_record(first, second, complaint):
    records = [{"outer": {"x": value}} for value in [first] * 3 + [second]]
    for start in (recordio.source(records), recordio.stream(lambda: records)):
        with pytest.raises(ValueError, match=r"'outer/x'.* position 3") as caught:
            list(start.batch(2))
        assert complaint in str(caught.value)


def test_values_widen_only_where_nothing_is_lost():
    for values in ([1, 2.5], [1, 2**64 - 1], [[1], [0.5]]):
        assert batch_of(values).tolist() == values
    assert batch_of([np.array("a"), np.array("abc")]).tolist() == ["a", "abc"]


@pytest.mark.parametrize(("dtype", "pad"), [("u1", -1), ("i8", 0.5), ("i4", np.nan), ("f2", 1e9)])
def test_a_pad_that_the_dtype_would_change_is_refused(dtype, pad):
    with pytest.raises(ValueError, match="doesn't fit"):
        batch_of([np.zeros(1, dtype), np.zeros(2, dtype)], pad=pad)


def test_collate_replaces_the_joining():
    assert list(recordio.source(range(5)).batch(2, True, collate=tuple)) == [(0, 1), (2, 3)]


def test_columns_and_their_joins_batch_as_their_rows_do():
    def columns(start, dtype="f4"):
        return recordio.source({"x": np.arange(start, start + 12, dtype=dtype).reshape(6, 2)})

    joined = recordio.zip(recordio.concat(columns(0), columns(50)), columns(99).repeat()).shuffle(0)
    assert listed(joined.batch(5)) == listed(joined.map(lambda row: row).batch(5))
    with pytest.raises(ValueError, match="float64"):
        recordio.concat(columns(0), columns(0, "f8")).batch(12)[0]


def test_unbatch_undoes_batch():
    records = [rich(i) for i in range(5)]
    assert listed(recordio.source(records).batch(2).prefetch().unbatch()) == listed(records)


def test_unbatch_takes_a_maps_lists_for_columns_and_refuses_uneven_ones():
    words = recordio.source(["ab", "cd"]).batch(2)
    codes = words.map(lambda batch: {"ids": [list(word.encode()) for word in batch]})
    assert list(codes.unbatch()) == [{"ids": [97, 98]}, {"ids": [99, 100]}]
    with pytest.raises(ValueError, match="'b' has 1, but field 'a' has 2"):
        list(words.map(lambda batch: {"a": batch, "b": [1]}).unbatch())


@pytest.mark.parametrize(
    ("record", "names", "expected"),
    [
        ({"a": 1, "b": 2, "c": 3}, {"a": "x", "b": None}, {"c": 3, "x": 1}),
        ({"a": 1, "b": 2}, {"a": "b", "b": "a"}, {"a": 2, "b": 1}),
        ({"m": {"a": 1, "b": 2}}, {"m/a": "a"}, {"m": {"b": 2}, "a": 1}),
        ({"m": {"a": 1}, "b": 2}, {("m", "a"): "n/a", "b": "n/b"}, {"n": {"a": 1, "b": 2}}),
        ({"image/raw": 1}, {"image/raw": "image"}, {"image": 1}),
        ({"p": (1, 2)}, {"p/0": "x", "p/1": "y"}, {"x": 1, "y": 2}),
        ((1, 2, 3), ["x", None, "z"], {"x": 1, "z": 3}),
    ],
)
def test_rename(record, names, expected):
    before = repr(record)
    assert list(recordio.source([record]).rename(names)) == [expected]
    assert repr(record) == before


@pytest.mark.parametrize(
    ("names", "complaint"),
    [({"z": "y"}, r"find 'z'.*\['a', 'b'\]"), ({"a": "b"}, "overwrite"), (["x"], "1 names")],
)
def test_rename_never_loses_a_field_quietly(names, complaint):
    with pytest.raises(ValueError, match=complaint):
        list(recordio.source([{"a": 1, "b": 2}]).rename(names))


def test_spec_follows_every_step():
    records = [{"ids": [1] * (i % 3), "x": np.zeros(2, "f4"), "s": "a"} for i in range(10)]
    dataset = recordio.source(records)

    def spec(*axis):
        ids, x = Field("int64", (*axis, None)), Field(np.float32, (*axis, 2))
        return {"ids": ids, "x": x, "s": Field(str, axis)}

    assert dataset.spec == dataset.shuffle(0).repeat().filter(bool).spec == spec()
    assert dataset.batch(5, pad=0).spec == dataset.filter(bool).batch(5).spec == spec(None)
    assert dataset.batch(4, drop_remainder=True).prefetch().spec == spec(4)
    assert dataset.batch(3, pad=0).map(dict).spec == spec(None)
    assert dataset.batch(4, pad=0).unbatch().spec["x"] == spec()["x"]
    assert dataset.distribute(7, rank=0, world_size=2).spec == (spec(4), Field(bool, (4,)))
    assert recordio.zip(dataset, dataset.map(len)).spec == (spec(), Field(int))
    assert dataset.rename({"ids": None, "x": None, "s": "t"}).spec == {"t": Field(str)}
    lists = [recordio.source([[["a"] * n] * 2]) for n in (1, 3)]
    assert lists[1].batch(1, True).spec == Field(str, (1, 2, 3))
    assert recordio.concat(*lists).spec == Field(str, (2, None))


def test_a_declared_spec_is_kept_and_checked():
    spec = {"x": Field("f4", (None, 2)), "y": (Field(float), Field(bytes, (None,)))}
    good = {"x": np.zeros((3, 2), "f4"), "y": (1, [b"a"])}
    assert recordio.source([]).with_spec(spec).shuffle(0).spec == spec
    with pytest.raises(ValueError, match="no record"):
        recordio.source([]).spec  # noqa: B018
    for bad, complaint in [
        ({**good, "x": np.zeros((3, 2))}, "'x' is Field..float64"),
        ({**good, "x": np.zeros((3, 3), "f4")}, r"\(3, 3\)"),
        ({**good, "y": (1.0, ["a"])}, "'y/1'"),
        ({**good, "y": 1}, "'y'"),
        ({**good, "z": 1}, "keys"),
    ]:
        checked = iter(recordio.source([good, bad]).with_spec(spec))
        assert next(checked) is good
        with pytest.raises(ValueError, match=f"(?s){complaint}.*position 1"):
            next(checked)


@pytest.mark.parametrize("pad", [-1, {"boxes": -1}])
def test_lists_of_number_lists_are_padded_on_every_axis(pad):
    records = [{"boxes": boxes} for boxes in ([[1, 2], [3]], [], [[], [4.5], [5]])]
    batches = recordio.source(records).batch(3, drop_remainder=True, pad=pad)
    blank = [-1, -1]
    assert batches[0]["boxes"].tolist() == [
        [[1, 2], [3, -1], blank],
        [blank, blank, blank],
        [blank, [4.5, -1], [5, -1]],
    ]
    assert batches.spec == {"boxes": recordio.Field("float64", (3, None, None))}
    with pytest.raises(ValueError, match="Pass pad=0"):
        recordio.source(records).batch(3)[0]


def test_padded_lists_of_lists_are_an_array_even_where_none_is_ragged():
    batches = recordio.source([[[[1], [2]]], [[[3], [4]]]]).batch(2, pad=0)
    assert batches[0].tolist() == [[[[1], [2]]], [[[3], [4]]]]
    assert batches.spec == recordio.Field("int64", (None, 1, 2, 1))


@pytest.mark.parametrize("values", [(1, None), (None, [1]), (np.ones(2), None), ({"b": 1}, None)])
def test_a_missing_value_is_named_with_what_to_do(values):
    with pytest.raises(ValueError, match=r"field 'a'.*None.*fill in a value with map\(\)"):
        recordio.source([{"a": value} for value in values]).batch(2)[0]
