import collections
import datetime as dt
import decimal
import enum
import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import recordio


def exactly(value):
    """A form that compares equal only if the types, the order and the bits are the same."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict):
        return type(value), [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return type(value), repr(value)


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def assert_round_trip(path, records, **options):
    assert recordio.write(path, records, codec="msgpack", **options) == len(records)
    dataset = recordio.open(path)
    assert list(map(exactly, dataset)) == list(map(exactly, records))
    assert exactly(dataset.read(range(len(records)))) == exactly(records)


INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))
PLAIN = {
    "empty": [None, "", b"", [], (), {}, [[]], ((),), {"": {}}],
    "numbers": [True, False, 0, -1, 2**63 - 1, -(2**63), 2**64 - 1, 2**64, -(2**63) - 1, 10**40],
    "floats": [0.1, -0.0, 1.0, float("inf"), float("nan"), 5e-324],
    "decimals": [decimal.Decimal(text) for text in ("-1.50", "1E+3", "NaN")],
    "text": ["\0", "é😀", "x" * 70_000, b"\xff\0"],
    "containers": [(1, [2, (3,)], {"a": (None,)}), nested(100), tuple(range(20))],
    "keys": [{1: 0, "1": 0, b"1": 0, None: 0, (1, (2,)): 0, 2.5: 0, dt.date.min: 0, np.int8(7): 0}],
    "times": [
        *(dt.date.max, dt.time(1, 2, 3, 4), dt.time(1, tzinfo=INDIA), dt.datetime.min),
        *(dt.datetime(2020, 2, 29, tzinfo=dt.UTC), dt.datetime(1969, 1, 1, 1, 1, 1, 1, INDIA)),
        *(dt.timedelta.min, dt.timedelta.max, dt.timedelta(microseconds=-1)),
    ],
    "odd scalars": [np.str_(""), np.bytes_(b""), np.str_("a\0"), np.datetime64("NaT")],
}
DTYPES = [
    *"? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 >i2 >u8 >f4 >c16 S3 U3 >U3".split(),  # noqa: SIM905
    *("M8[D]", "M8[ns]", ">M8[s]", "m8[10ms]", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn),
]


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("kind", PLAIN)
def test_python_values_come_back_with_their_types(path, kind, compression):
    assert_round_trip(path, PLAIN[kind], compression=compression)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arrays_and_scalars_come_back_in_every_layout(path, dtype):
    grid = np.arange(24).astype(dtype).reshape(2, 3, 4)
    layouts = [grid, grid.T, grid[:, ::-2, 1:], np.asfortranarray(grid), grid[:, :0]]
    layouts += [grid[1, 1, 1, ...], grid[1, 1, 1], np.broadcast_to(grid[0, 0], (3, 4))]
    assert_round_trip(path, [*layouts, {"deep": [tuple(layouts)]}])


keys = st.one_of(st.integers(), st.text(), st.binary(), st.dates(), st.tuples(st.integers()))
arrays = hnp.arrays(
    hnp.scalar_dtypes() | hnp.byte_string_dtypes() | hnp.unicode_string_dtypes(),
    hnp.array_shapes(min_dims=0, min_side=0, max_side=3),
)
leaves = st.one_of(
    *(keys, arrays, st.none(), st.booleans(), st.floats(), st.decimals(), st.timedeltas()),
    st.datetimes(timezones=st.sampled_from([None, INDIA])).map(lambda at: at.replace(fold=0)),
    hnp.scalar_dtypes().flatmap(hnp.from_dtype),
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@settings(max_examples=80)
@given(st.lists(values, max_size=4), st.sampled_from([None, "zstd"]))
def test_any_value_comes_back(tmp_path_factory, records, compression):
    assert_round_trip(tmp_path_factory.mktemp("any"), records, compression=compression)


def test_subclasses_come_back_as_their_plain_types(path):
    point = collections.namedtuple("Point", "x y")(1, 2)
    colour, level = enum.StrEnum("Colour", {"RED": "r"}).RED, enum.IntEnum("Level", "LOW").LOW
    recordio.write(path, [[point, colour, level, collections.OrderedDict(a=bytearray(b"x"))]])
    assert exactly(recordio.open(path)[0]) == exactly([(1, 2), "r", 1, {"a": b"x"}])


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_buffer_may_be_reused_after_it_is_written(path, compression):
    buffer = bytearray(b"a")
    with recordio.Writer(path, compression=compression) as writer:
        writer.write(buffer)
        buffer[0] = ord("b")
        writer.write(memoryview(buffer))
        buffer[0] = ord("c")
        writer.write(b"")
    assert exactly(list(recordio.open(path))) == exactly([b"a", b"b", b""])


endless = []
endless.append(endless)
REFUSED = {
    "set": ({"a": [0, {1}]}, "record['a'][1]: a value of type set"),
    "object": ((0, {3: object()}), "record[1][3]: a value of type object"),
    "key": ({"a": {frozenset(): 1}}, "record['a']'s key frozenset()"),
    "object array": ({"x": np.array([None])}, "record['x']: the dtype object"),
    "structured array": ([np.zeros(1, "i4,f4")], "record[0]: the dtype"),
    "masked array": ([np.ma.array([1], mask=[1])], "record[0]: a masked array"),
    "huge array": ([np.broadcast_to(0.0, 2**30)], "record[0]: a record must be smaller"),
    "surrogate": ({"t": "\ud800"}, "record['t']"),
    "too deep": (nested(101), "deeper than 100"),
    "endless": (endless, "contains itself"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_place_and_leaves_the_writer_usable(path, kind):
    record, complaint = REFUSED[kind]
    with recordio.Writer(path) as writer:
        with pytest.raises(TypeError, match=f"record 1 .*{re.escape(complaint)}") as caught:
            writer.write_many([{"n": 0}, record, {"n": "never reached"}])
        writer.write({"n": 1})
    assert isinstance(caught.value, recordio.Error)
    assert list(recordio.open(path)) == [{"n": 0}, {"n": 1}]


def test_the_codec_follows_the_first_record_that_is_stored(path):
    with recordio.Writer(path) as writer:
        with pytest.raises(TypeError):
            writer.write(object())
        writer.write(b"raw")
        with pytest.raises(TypeError, match="codec='msgpack'"):
            writer.write("text")
    assert list(recordio.open(path)) == [b"raw"]
    assert recordio.info(path).splits["train"].codec == "bytes"


@pytest.mark.parametrize("records", ["text", b"bytes", {"a": [1]}, 7])
def test_one_record_is_not_taken_for_many(path, records):
    with pytest.raises(TypeError, match="iterable of records"):
        recordio.write(path, records)
    assert not path.exists()
