"""Files whose checksums all hold, made to do harm."""

import random
import subprocess
import sys
import tracemalloc

import pytest
from support import craft

import recordio
from recordio import engine
from recordio.engine.portable import gather as portable_gather
from recordio.recovery import scanning, spans
from recordio.storage.files import LocalFile

PAYLOADS = {
    "zstd bomb": craft.zstd_frame([(b"x", 2**17)] * 8000, 8000 * 2**17),
    "zstd frame larger than it declares": craft.zstd_frame([(b"x", 2**17)] * 8000, 10),
    "empty zstd frame": craft.zstd_frame([b""], 0),
    "zstd frame of unknown size": craft.Zstd(b"\x28\xb5\x2f\xfd\x00\x00\x09\x00\x00\x01"),
    "deep lists": b"\x91" * 200_000 + b"\x01",
    "deep maps": b"\x81\x01" * 200_000 + b"\x01",
    "huge list": b"\xdd\x7f\xff\xff\xff",
    "huge map": b"\xdf\x7f\xff\xff\xff",
    "huge text": b"\xdb\x7f\xff\xff\xff",
    "shape that lies": craft.array(b"<f8", (2**30, 2**30), bytes(8)),
    "shape that overflows": craft.array(b"<f8", (2**16,) * 4, b""),
    "object dtype": craft.array(b"|O", (1,), b"A" * 8),
    "structured dtype": craft.array(b"O,O", (1,), b"A" * 16),
}
SHARDS = {
    "huge record count": craft.shard([b"x"], lies={"records": 2**62}),
    "huge description": craft.shard([b"x"], lies={"length": 2**32 - 1}),
    "huge end of frames": craft.shard([b"x"], lies={"frames_end": 2**63}),
    "huge dictionary": craft.shard([b"x"], compression="zstd", dictionary_size=2**40),
    "deep description": craft.shard([b"x"], text=b"[" * 200_000),
    "infinite metadata": craft.shard([b"x"], metadata={"a": float("inf")}),
    "split that is a path": craft.shard([b"x"], split="../../outside"),
    "offset past the end": craft.shard([b"x"], move=lambda offsets: [2**32 - 1]),
}


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("name", PAYLOADS)
def test_a_harmful_record_costs_only_itself(tmp_path, name, little_memory):
    path = tmp_path / "a.rio"
    path.write_bytes(craft.shard([PAYLOADS[name], b"\x07"], codec="msgpack", compression="zstd"))
    for io in ("mmap", "pread"):
        dataset = recordio.open(path, io=io)
        for read in (dataset, dataset.batch(2)):
            with pytest.raises(recordio.CorruptionError, match="record 0"):
                list(read)
        assert dataset[1] == 7
    assert [(p.record, p.count) for p in recordio.verify(path).problems] == [(0, 1)]
    assert recordio.repair(path, tmp_path / "out").lost == 1
    assert list(recordio.open(tmp_path / "out")) == [7]


@pytest.mark.parametrize("name", SHARDS)
def test_a_harmful_shard_is_refused(tmp_path, name, little_memory):
    path = tmp_path / "a.rio"
    path.write_bytes(SHARDS[name])
    with pytest.raises(recordio.CorruptionError):
        list(recordio.open(path))
    assert not recordio.verify(path).ok
    recordio.repair(path, tmp_path / "out")
    assert list(recordio.open(tmp_path / "out")) in ([], [b"x"])


@pytest.mark.parametrize(
    "name", ["../secret.rio", "{folder}/secret.rio", "a/../../secret.rio", ".."]
)
def test_an_index_cannot_name_a_path_outside(tmp_path, name):
    data, folder = craft.shard([b"secret"]), tmp_path / "data"
    (tmp_path / "secret.rio").write_bytes(data)
    (folder / "a").mkdir(parents=True)
    entry = craft.entry(name.format(folder=tmp_path), data)
    (folder / "index.json").write_bytes(craft.index([craft.split([entry])]))
    with pytest.raises(recordio.CorruptionError, match="plain file name"):
        recordio.open(folder)[0]
    assert [problem.kind for problem in recordio.verify(folder).problems] == ["index"]
    with pytest.raises(recordio.Error):
        recordio.repair(folder, tmp_path / "out")
    with pytest.raises(recordio.CorruptionError):
        recordio.write(folder, [b"new"], mode="overwrite")
    assert (tmp_path / "secret.rio").read_bytes() == data


def test_false_heads_hide_nothing_and_cost_linear_work(tmp_path, monkeypatch):
    summed = []

    def counting(data, crc=0, real=scanning.crc32c):
        summed.append(len(data))
        return real(data, crc)

    monkeypatch.setattr(scanning, "crc32c", counting)
    monkeypatch.setattr(spans, "crc32c", counting)
    count, size, salt = 400, 1_000_000, craft.salt_of(craft.describe())
    data = craft.header(craft.compact(craft.describe()))
    for number in range(count):
        data += craft.head(len(data), size - len(data) - 12) + bytes(4)
        for n in (3 * number + 1, 3 * number + 2):
            data += craft.frame(len(data), n, salt, b"%d" % n)
    (tmp_path / "a.rio").write_bytes(data.ljust(size, b"\0"))
    assert recordio.repair(tmp_path / "a.rio", tmp_path / "out").saved == 2 * count
    assert size < sum(summed) < 3 * size + count * 2 * spans.STRIDE


def test_a_spans_checksum_is_that_of_its_bytes(tmp_path):
    chance = random.Random(0)
    data = chance.randbytes(200_000)
    (tmp_path / "a").write_bytes(data)
    sums = spans.SpanChecksums(LocalFile(str(tmp_path / "a")).read, 5)
    for _ in range(50):
        start, end = sorted(chance.randrange(5, len(data)) for _ in range(2))
        assert sums.of(start, end) == craft.crc(data[start:end])


@pytest.fixture
def one_frame_for_all(tmp_path):
    payloads = [bytes(500_000)] + [b""] * 400
    lies = {"raw_size": 0}
    data = craft.shard(payloads, lies=lies, move=lambda offsets: offsets[:1] * len(offsets))
    (tmp_path / "a.rio").write_bytes(data)
    return tmp_path / "a.rio"


def test_offsets_that_all_name_one_large_frame_take_no_more_memory(
    one_frame_for_all, little_memory
):
    with pytest.raises(recordio.CorruptionError):
        recordio.open(one_frame_for_all).read(range(401))


def test_the_first_large_batch_of_a_process_is_counted_like_any_other(one_frame_for_all):
    """The engine primes the allocator once, which must not show in a test of memory."""
    program = """
import sys, tracemalloc, recordio
dataset = recordio.open(sys.argv[1])
dataset[0]
tracemalloc.start()
try:
    dataset.read(range(401))
except recordio.CorruptionError:
    print(tracemalloc.get_traced_memory()[1])
"""
    peak = subprocess.check_output([sys.executable, "-c", program, one_frame_for_all])
    assert int(peak) < 10e6


@pytest.mark.skipif(engine.COMPILED, reason="only the portable engine's sums can be counted")
def test_offsets_that_all_name_one_large_frame_have_it_summed_once(one_frame_for_all, monkeypatch):
    """With no compiler the sum is plain Python, and once for each offset would take minutes."""
    summed, most = 0, 2 * one_frame_for_all.stat().st_size

    def counting(data, crc=0, real=portable_gather.crc32c):
        nonlocal summed
        summed += len(data)
        assert summed < most
        return real(data, crc)

    monkeypatch.setattr(portable_gather, "crc32c", counting)
    with pytest.raises(recordio.CorruptionError, match="record 1 "):
        recordio.open(one_frame_for_all).read(range(401))
    assert summed >= 500_000
