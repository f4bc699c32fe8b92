"""Both engines' Example parsers, against protobuf's."""

import importlib
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.protos import (
    entry,
    example,
    feature,
    part,
    plain,
    protobuf_features,
    protobuf_sequence,
    sequence_example,
    varint,
)

from recordio import engine


@pytest.fixture(scope="module", params=["native", "portable"] if engine.COMPILED else ["portable"])
def parse(request):
    kernel = importlib.import_module(f"recordio.engine.{request.param}.examples")
    payloads = importlib.import_module(f"recordio.engine.{request.param}.payloads")
    return lambda call, batch, *args: getattr(kernel, call)(payloads.Payloads.of(batch), *args)


def assert_agrees_with_protobuf(parse, payload):
    expected = protobuf_features(payload)
    [features], [lists] = parse("features", [payload]), parse("feature_lists", [payload])
    assert plain(features) == plain(expected)
    both = None if None in (features, lists) else {"context": features, "feature_lists": lists}
    assert plain(both) == plain(protobuf_sequence(payload))
    columns = parse("columns", [payload], ["a"] if expected is None else list(expected), False)
    assert plain(columns and [values for values, _ in columns]) == plain(
        None if expected is None else list(expected.values())
    )


def message(*fields, most=3):
    return st.lists(st.one_of(*fields, *fields, UNKNOWN), max_size=most).map(b"".join)


def parts(number, bodies):
    return bodies.map(lambda body: part(number, body))


UNKNOWN = st.sampled_from(
    [b"\x08\x01", b"\x10\x81\x01", b"\x0d1234", b"\x1912345678", part(9, b"xy"), b"\x0b\x0a\0\x0c"]
)
VARINTS = (st.integers(0, 300) | st.integers(0, 2**15) | st.integers(-(2**63), 2**63 - 1)).map(
    varint
)
FLOATS = st.binary(min_size=4, max_size=4)
FEATURE = message(
    parts(1, message(parts(1, st.binary(max_size=5)))),
    parts(2, message(parts(1, st.lists(FLOATS).map(b"".join)), FLOATS.map(b"\x0d".__add__))),
    parts(3, message(parts(1, st.lists(VARINTS).map(b"".join)), VARINTS.map(b"\x08".__add__))),
)
KEY = parts(1, st.sampled_from(["a", "b", "", "é", "a/b"]).map(str.encode))
MESSAGES = message(
    parts(1, message(parts(1, message(KEY, parts(2, FEATURE))))),
    parts(2, message(parts(1, message(KEY, parts(2, message(parts(1, FEATURE))))))),
)


@settings(max_examples=150)
@given(MESSAGES)
def test_generated_messages_read_as_protobuf_reads_them(parse, payload):
    assert_agrees_with_protobuf(parse, payload)


ODD = {
    "empty": b"",
    "no kind": example(a=None),
    "empty lists": part(1, *(entry(str(kind), part(kind)) for kind in (1, 2, 3))),
    "extremes": example(a=[-1, -(2**63), 2**63 - 1, 0, 127, 128, 16383, 16384]),
    "value before key": part(1, part(1, part(2, feature([1])), part(1, b"a"))),
    "no key": part(1, part(1, part(2, feature([1])))),
    "last duplicate wins": example(a=[1, 2]) + example(b=[b"x"], a=[0.5]),
    "duplicate with no kind": example(a=[1]) + example(a=None),
    "packed and unpacked": part(1, entry("a", part(3, b"\x08\x01", part(1, b"\2\3"), b"\x08\4"))),
    "kind changes": part(1, entry("a", feature([1]) + feature([b"x"]) + feature([2]))),
    "same kind twice": part(1, entry("a", feature([1]) + feature([2]))),
    "padded varints": part(1, entry("a", part(3, part(1, varint(5, 9), varint(1, 1) * 9)))),
    "varint of eleven bytes": part(1, entry("a", part(3, part(1, varint(5, 10))))),
    "cut varint": part(1, entry("a", part(3, part(1, b"1234567\x80")))),
    "cut float": part(1, entry("a", part(2, part(1, b"12345")))),
    "key that isn't text": part(1, part(1, part(1, b"\xff"))),
    "field zero": b"\x02\x00",
    "huge length": b"\x0a" + varint(2**64 - 1),
    "group left open": b"\x1b",
    "group closed by another": b"\x1b\x24",
    "stray group end": b"\x1c",
    "groups without end": b"\x1b" * 100_000,
    "wire type seven": b"\x0f",
}


@pytest.mark.parametrize("case", ODD)
def test_odd_messages_read_as_protobuf_reads_them(parse, case):
    assert_agrees_with_protobuf(parse, ODD[case])


def test_cut_and_altered_messages_are_refused_when_protobuf_refuses_them(parse):
    sound = sequence_example({"a": [1, 300, -1], "b": [b"xy"]}, c=[[0.5], None, [b""]])
    chance = random.Random(0)
    for at in range(len(sound)):
        assert_agrees_with_protobuf(parse, sound[:at])
        for byte in chance.sample(range(256), 12):
            assert_agrees_with_protobuf(parse, sound[:at] + bytes([byte]) + sound[at + 1 :])


@pytest.mark.parametrize("top", [2, 128, 256, 2**14, 2**15, 2**40])
def test_long_integer_lists_keep_their_values(parse, top):
    rows = np.random.default_rng(top).integers(0, top, (20, 101))
    [(values, counts)] = parse("columns", [example(a=row) for row in rows.tolist()], ["a"], False)
    assert values.tolist() == rows.ravel().tolist()
    assert counts.tolist() == [101] * 20


def test_columns_join_rows_and_count_missing_features(parse):
    batch = [example(a=[1, 2], b=[b"x"]), example(b=None), example(b=[b"y", b""], a=[3])]
    (a, a_counts), (b, b_counts), (c, c_counts) = parse("columns", batch, ["a", "b", "c"], False)
    assert (a.tolist(), a_counts.tolist()) == ([1, 2, 3], [2, -1, 1])
    assert (b, b_counts.tolist()) == ([b"x", b"y", b""], [1, -1, 2])
    assert (c, c_counts.tolist()) == (None, [-1, -1, -1])
    assert a.flags.writeable


def test_columns_decline_a_change_of_kind_and_an_unexpected_name(parse):
    assert parse("columns", [example(a=[1]), example(a=[1.0])], ["a"], True) is None
    batch = [example(a=[1]), example(a=[2], é=[3])]
    assert parse("columns", batch, ["a"], False) is None
    assert parse("columns", batch, ["a"], True)[0][0].tolist() == [1, 2]


def test_only_named_features_are_parsed(parse):
    payload = sequence_example({"a": [b"1"], "b": [b"2"]}, c=[[b"3"]], d=[[b"4"]])
    assert parse("features", [payload], {"b"}) == [{"b": [b"2"]}]
    assert parse("feature_lists", [payload], {"c"}) == [{"c": [[b"3"]]}]
