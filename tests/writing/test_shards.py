import json
import random
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from support.disk import snapshot

import recordio


def sentences(count, words=30):
    choose = random.Random(0)
    vocabulary = [choose.randbytes(4).hex().encode() for _ in range(300)]
    return [b" ".join(choose.choices(vocabulary, k=words)) for _ in range(count)]


def train(path):
    return recordio.info(path).splits["train"]


def dictionaries(path):
    """Each shard's, found as the spec says."""
    for shard in train(path).shards:
        data = Path(shard.filename).read_bytes()
        size = int.from_bytes(data[12:16], "little")
        yield data[20 + size :][: json.loads(data[16 : 16 + size])["dictionary_size"]]


@pytest.mark.parametrize("compression", [None, "zstd"])
class TestCutting:
    @pytest.mark.parametrize(("count", "lengths"), [(0, [0]), (6, [3, 3]), (7, [3, 3, 1])])
    def test_by_count(self, path, compression, count, lengths):
        recordio.write(path, range(count), shard_records=3, compression=compression)
        assert list(train(path).shard_lengths) == lengths
        assert list(recordio.open(path)) == list(range(count))

    def test_by_size_fills_each_shard_and_never_exceeds_it(self, path, compression):
        records = sentences(1000)
        recordio.write(path, records, shard_size="20kB", compression=compression)
        sizes = [Path(shard.filename).stat().st_size for shard in train(path).shards]
        assert len(sizes) > 3
        assert max(sizes) <= 20_000
        assert min(sizes[:-1]) > 20_000 - 320
        assert list(recordio.open(path)) == records

    def test_a_record_larger_than_a_shard_gets_its_own(self, path, compression):
        records = [b"a", random.Random(0).randbytes(5000), b"b", b"c"]
        recordio.write(path, records, shard_size=2000, compression=compression)
        assert list(train(path).shard_lengths) == [1, 1, 2]

    def test_by_hand_makes_no_empty_shard(self, path, compression):
        with recordio.Writer(path, shard_records=3, compression=compression) as writer:
            for group in [], [0, 1], [], [2, 3, 4, 5], [6, 7, 8]:
                writer.write_many(group)
                writer.next_shard()
        assert list(train(path).shard_lengths) == [2, 3, 1, 3]
        assert list(recordio.open(path)) == list(range(9))


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("count", [400, 3000], ids=["within the sample", "past the sample"])
def test_threads_flushes_and_resumes_never_change_a_byte(tmp_path, compression, count):
    records = sentences(count, words=120)

    def run(name, threads, flushes=(), stops=()):
        options = {"compression": compression, "shard_size": "300kB", "threads": threads}
        for stop in (*stops, None):
            with (
                suppress(KeyboardInterrupt),
                recordio.Writer(tmp_path / name, mode="resume", **options) as writer,
            ):
                for number in range(writer.resumed, count):
                    if number == stop:
                        raise KeyboardInterrupt
                    writer.write(records[number])
                    if number in (199, 2499):
                        writer.next_shard()
                    if number in flushes:
                        writer.flush()
        return snapshot(tmp_path / name)

    plain = run("plain", 1)
    assert list(recordio.open(tmp_path / "plain")) == records
    assert run("threads", 4) == plain
    assert run("flushes", 2, flushes=range(0, count, 199)) == plain
    stops = [stop for stop in (0, 1, 200, 399, 1990, 2500, 2999) if stop < count]
    assert run("resumes", 2, stops=stops) == plain


def test_shards_share_a_dictionary_that_is_sized_to_them(tmp_path):
    records = sentences(3000)
    recordio.write(tmp_path / "large", records, compression="zstd")
    recordio.write(tmp_path / "small", records, compression="zstd", shard_records=300)
    (large,), (small,) = (set(dictionaries(tmp_path / name)) for name in ("large", "small"))
    assert 0 < len(small) < len(large) / 4
    assert train(tmp_path / "large").shards[0].size < 0.5 * sum(map(len, records))
    assert list(recordio.open(tmp_path / "small")) == records


@pytest.mark.parametrize(
    ("records", "shard_records"),
    [
        (sentences(5), None),
        (sentences(200), 4),
        ([random.Random(n).randbytes(200) for n in range(1000)], None),
        ([b""] * 100, None),
    ],
    ids=["few records", "tiny shards", "noise", "empty records"],
)
def test_a_dictionary_that_would_not_pay_is_left_out(path, records, shard_records):
    recordio.write(path, records, compression="zstd", shard_records=shard_records)
    assert set(dictionaries(path)) == {b""}
    assert list(recordio.open(path)) == records


def test_a_record_that_does_not_shrink_stays_raw(path):
    noise, zeros = random.Random(0).randbytes(1000), bytes(5_000_000)
    recordio.write(path, [noise, zeros], compression="zstd")
    data = Path(train(path).shards[0].filename).read_bytes()
    assert (1000).to_bytes(4, "little") == data[data.index(noise) - 8 :][:4]
    assert len(data) < 10_000
    assert list(recordio.open(path)) == [noise, zeros]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_memory_stays_flat_however_large_the_shard(path, compression):
    record = random.Random(0).randbytes(20_000)
    tracemalloc.start()
    try:
        recordio.write(path, (b"%d" % n + record for n in range(4000)), compression=compression)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(train(path).shards) == 1
    assert peak < 20_000_000  # a quarter of the shard


def test_a_path_that_ends_in_rio_is_one_lone_shard(tmp_path):
    path = tmp_path / "new" / "one.rio"
    assert recordio.write(path, range(5), metadata={"a": 1}) == 5
    with pytest.raises(FileExistsError):
        recordio.write(path, [9])
    with pytest.raises(ZeroDivisionError):
        recordio.write(path, (1 // n for n in (1, 0)), mode="overwrite")
    for options in {"mode": "append"}, {"mode": "resume"}, {"shard_records": 2}, {"part": 0}:
        with pytest.raises(ValueError, match="lone shard"):
            recordio.write(path, [9], **options)
    assert list(path.parent.iterdir()) == [path]
    assert list(recordio.open(path)) == list(range(5))
    assert train(path).metadata == {"a": 1}
