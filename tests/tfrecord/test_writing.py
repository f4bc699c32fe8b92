"""Writing TFRecord, judged by protobuf and by frames made from the definition."""

import datetime
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.protos import plain, protobuf_features
from support.tfrecords import framed

import recordio
from recordio.formats.tfrecord.encoding import ExampleEncoder
from recordio.formats.tfrecord.writing import write_tfrecord


def stored(*records):
    encoder = ExampleEncoder()
    return [protobuf_features(encoder.encode(record)) for record in records][-1]


def test_bytes_are_framed_as_they_are(tmp_path):
    assert write_tfrecord(tmp_path / "a", [b"", bytearray(b"x"), memoryview(b"yz")]) == 3
    assert (tmp_path / "a").read_bytes() == framed([b"", b"x", b"yz"])


def test_a_gz_name_gets_gzip(tmp_path):
    write_tfrecord(tmp_path / "a.gz", [b"x"])
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == framed([b"x"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ([], None),
        (True, np.array([1])),
        (-(2**63), np.array([-(2**63)])),
        (np.uint8(200), np.array([200])),
        ([[1, 2], [3, 4]], np.array([1, 2, 3, 4])),
        (np.arange(6).reshape(2, 3).T, np.array([0, 3, 1, 4, 2, 5])),
        ([np.array([1]), np.array([2])], np.array([1, 2])),
        (np.empty(0, np.int8), np.empty(0, np.int64)),
        (np.empty(0), np.empty(0, np.float32)),
        ([1, 0.5, float("nan"), float("inf")], np.array([1, 0.5, np.nan, np.inf], np.float32)),
        ("é", ["é".encode()]),
        (b"", [b""]),
        (("a", b"b\0"), [b"a", b"b\0"]),
        (np.array([["a"], ["bc"]]), [b"a", b"bc"]),
    ],
)
def test_each_value_becomes_its_kind_of_feature(value, expected):
    assert plain(stored({"a": {"b": value}})) == plain({"a/b": expected})


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300), min_size=1), st.booleans())
def test_integers_keep_their_values(values, long):
    values *= 50 if long else 1
    assert stored({"a": np.array(values)})["a"].tolist() == values


def test_whole_numbers_in_a_field_of_floats_become_floats():
    assert plain(stored({"a": 0.5}, {"a": 2})["a"]) == plain(np.array([2], np.float32))


def test_rounding_to_float32_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="so 'rough' lost precision"):
        write_tfrecord(tmp_path / "a", [{"exact": 0.5, "nan": float("nan"), "rough": 0.1}])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"a": 2**63}, "'a'.*int64"),
        ({"a": np.array([2**63], np.uint64)}, "'a'.*int64"),
        ({"a": 1e300}, "too large for float32"),
        ({"a": [[1], [2, 3]]}, "differ in length"),
        ({"a": [1, "b"]}, "int and str"),
        ({"a": [1, None]}, "NoneType"),
        ({"a": [{"b": 1}]}, "dict"),
        ({"a": datetime.date(2020, 1, 1)}, "date"),
        ({"a": np.array([1j])}, "complex"),
        ({"a": "\ud800"}, "'a'"),
        ({"a/b": 1, "a": {"b": 2}}, "two fields"),
        ({1: 1}, "names are text"),
        ({"first": 0.5}, "floats here and integers in earlier"),
        ("text", "bytes or dicts, not str"),
    ],
)
def test_what_an_example_cannot_hold_is_refused_and_nothing_is_left(tmp_path, record, message):
    with pytest.raises(recordio.Error, match=f"Record 1: .*{message}"):
        write_tfrecord(tmp_path / "a", [{"first": 1}, record])
    assert list(tmp_path.iterdir()) == []
