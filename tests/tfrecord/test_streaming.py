"""Compressed TFRecord files, which are read in order."""

import gzip
import pickle
import random
import tracemalloc
import zlib

import pyarrow
import pytest
from support.protos import example
from support.tfrecords import framed

import recordio

RECORDS = [random.Random(i).randbytes(i * 5) for i in range(12)]


@pytest.fixture
def files(tmp_path):
    middle = framed(RECORDS[3:8])
    (tmp_path / "a").write_bytes(zlib.compress(framed(RECORDS[:3])))
    (tmp_path / "b").write_bytes(gzip.compress(middle[:40]) + gzip.compress(middle[40:]))
    (tmp_path / "c").write_bytes(gzip.compress(b""))
    (tmp_path / "d").write_bytes(framed(RECORDS[8:]))
    return tmp_path / "*"


def test_files_of_any_compression_stream_in_order_again_and_again(files):
    stream = pickle.loads(pickle.dumps(recordio.open(files)))
    assert list(stream) == list(stream) == RECORDS
    assert recordio.info(files).splits["train"].shard_lengths == [3, 5, 0, 4]


def test_a_stream_resumes_after_any_record(files):
    records = iter(recordio.open(files))
    for done in range(1, 13):
        next(records)
        resumed = iter(recordio.open(files))
        resumed.load_state_dict(records.state_dict())
        assert list(resumed) == RECORDS[done:]


@pytest.mark.parametrize(
    "use",
    [
        lambda path: len(recordio.open(path)),
        lambda path: len(recordio.open(path).map(len).batch(2).prefetch()),
        lambda path: reversed(recordio.open(path)),
        lambda path: recordio.open(path)[0],
        lambda path: recordio.open(path)[1:3],
        lambda path: recordio.open(path).locate(0),
        lambda path: recordio.open(path).where(bool),
        lambda path: recordio.open(path).limit(2).plan,
        lambda path: pyarrow.table(recordio.open(path)),
        lambda path: recordio.open(path).plan,
        lambda path: recordio.open(path).read([0]),
        lambda path: recordio.open(path).map(len).shuffle(0),
        lambda path: recordio.open(path).distribute(4, rank=0, world_size=2),
        lambda path: recordio.open(path, "train[:2]"),
    ],
)
def test_what_it_cannot_do_names_convert(files, use):
    with pytest.raises(recordio.Error, match="recordio convert"):
        use(files)


def test_it_is_a_dataset_wherever_the_types_say_so(files, tmp_path_factory):
    ds, plain = recordio.open(files), recordio.source(range(12))
    mixed = recordio.mix({"a": ds, "b": plain})
    joined = [recordio.zip(a=ds, b=plain), recordio.concat(plain, ds), mixed, recordio.source(ds)]
    for each in ds, ds.limit(None).map(len).repeat(2).batch(2).cache().prefetch(0), *joined:
        assert isinstance(each, recordio.Dataset)
        assert next(iter(each)) is not None
    for each in ds.filter(bool), ds.shuffle(0, buffer=2), recordio.zip(ds, plain.filter(bool)):
        assert not isinstance(each, recordio.Dataset)
    assert RECORDS[5] in ds
    assert ds.cache(tmp_path_factory.mktemp("cache") / "all")[-1] == RECORDS[-1]
    assert "read in order" in ds._repr_html_()
    assert "Error" not in ds._repr_html_()


def test_a_configuration_zips_and_shuffles_it(files):
    sources = {"a": {"path": files}, "b": {"path": files}, "both": {"zip": ["a", "b"]}}
    config = {"sources": sources, "epochs": 1}
    with pytest.raises(recordio.Error, match=r"at shuffle: .*recordio convert.*buffer"):
        recordio.from_config(config)
    pairs = list(recordio.from_config({**config, "shuffle": {"buffer": 5}}))
    assert [pair["a"] for pair in pairs] == [pair["b"] for pair in pairs] != RECORDS
    assert sorted(pair["a"] for pair in pairs) == sorted(RECORDS)


def test_memory_stays_bounded_however_much_the_file_holds(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(framed([bytes(50_000)]) * 20, 1) * 30)
    stream = recordio.open(tmp_path / "a")
    tracemalloc.start()
    total = sum(map(len, stream))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 30_000_000
    assert peak < 4_000_000


def test_no_cut_or_flipped_byte_passes_unnoticed_or_yields_a_wrong_record(tmp_path):
    packed = gzip.compress(framed(RECORDS[:5]))
    path = tmp_path / "a.tfrecord.gz"
    for at in range(10, len(packed)):
        for content in (packed[:at], packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :]):
            path.write_bytes(content)
            seen = []
            with pytest.raises(recordio.CorruptionError, match=r"a\.tfrecord\.gz"):
                seen.extend(recordio.open(path))
            assert seen == RECORDS[: len(seen)]


@pytest.mark.parametrize("within", [0, 13], ids=["length", "payload"])
def test_skipping_passes_over_a_record_that_was_damaged_before_compression(tmp_path, within):
    data = bytearray(framed(RECORDS))
    data[len(framed(RECORDS[:4])) + within] ^= 1
    (tmp_path / "a").write_bytes(gzip.compress(data))
    stream = recordio.open(tmp_path / "a", on_error="skip")
    with pytest.warns(RuntimeWarning, match="record 4"):
        assert list(stream) == RECORDS[:4] + RECORDS[5:]


def test_a_record_that_is_no_example_is_named(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(framed([example(a=[b"x"]), b"\xff"])))
    records = iter(recordio.open(tmp_path / "a", codec="example"))
    assert next(records) == {"a": [b"x"]}
    with pytest.raises(recordio.CorruptionError, match=r"record 1 .*not an Example"):
        next(records)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_batching_a_feature_that_is_sometimes_missing_names_defaults(tmp_path, pack):
    (tmp_path / "a").write_bytes(pack(framed([example(a=[1]), example(a=[2], b=[3])])))
    with pytest.raises(recordio.Error, match="defaults="):
        list(recordio.open(tmp_path / "a", codec="example").batch(2))
