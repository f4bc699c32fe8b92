"""How costs grow with the data: opening, planning, memory, and importing."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import recordio
from benchmarks.harness import OURS, Row, figures
from recordio.ondisk.index import ShardEntry, SplitEntry, pack_index

ROUNDS = 9

# Mapped pages of files are the kernel's to drop, so only anonymous memory counts.
PRIVATE_MEMORY = """
import re, sys, threading, time, recordio
def private():
    return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
def watch():
    while True:
        seen.append(private())
        time.sleep(0.005)
recordio.open, recordio.write
seen, job, path, count = [private()], sys.argv[1], sys.argv[2], int(sys.argv[3])
threading.Thread(target=watch, daemon=True).start()
if job == "shuffle":
    assert sum(map(len, recordio.open(path).shuffle(0).batch(256))) == count
else:
    records = (b"%020d" % n * 10 for n in range(count))
    compression = "zstd" if job == "zstd" else None
    recordio.write(path, records, mode="overwrite", shard_size="1TB", compression=compression)
print(max(*seen, private()) - seen[0])
"""


def _milliseconds(
    calls: dict[str, Callable[[], object]], repeats: int = 1
) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            samples[name].append((time.perf_counter() - start) * 1000 / repeats)
    return samples


def _last_record(folder: Path) -> Row:
    def reading(count: int) -> Callable[[], None]:
        path = folder / f"last-{count}"
        recordio.write(path, (b"%d" % n for n in range(4 * count)), shard_records=count)
        for shard in recordio.info(path).splits["train"].shards[:-1]:
            Path(shard.filename).unlink()  # so that touching any other shard would fail

        def read() -> None:
            assert list(recordio.open(path, "train[-1:]")) == [b"%d" % (4 * count - 1)]

        return read

    calls = {
        OURS: reading(10**6),
        "a tenth of the records": reading(10**5),
        "a hundredth": reading(10**4),
    }
    title = "Opening and reading train[-1:], a million records a shard"
    return figures(title, "ms", _milliseconds(dict(calls), 100), {"a hundredth": 1.2})


def _large_index(folder: Path, shards: int) -> Row:
    digests = [f"{n * 0x9E3779B97F4A7C15**4 % 2**256:064x}" for n in range(shards)]
    entries = [
        ShardEntry(
            file=f"train-{n:05d}-{digest[:16]}.rio",
            records=10**5,
            size=256 * 10**6,
            raw_size=254 * 10**6,
            digest=digest,
        )
        for n, digest in enumerate(digests)
    ]
    index = folder / "index.json"
    index.write_bytes(pack_index([SplitEntry("train", "bytes", None, 0, 0, {}, None, entries)]))
    del entries, digests

    def plan() -> None:
        assert len(recordio.open(folder, "train").plan) == shards

    def load() -> None:
        with index.open() as file:
            json.load(file)

    title = f"Opening and planning all of {shards:,} shards, {shards * 10**5:.0e} records"
    return figures(title, "ms", _milliseconds({OURS: plan, "json.load": load}), {"json.load": 3})


def _memory(folder: Path) -> Iterator[Row]:
    def peak(job: str, count: int) -> list[float]:
        words = [sys.executable, "-c", PRIVATE_MEMORY, job, str(folder / str(count)), str(count)]
        return [int(subprocess.check_output(words)) / 1e6]

    for job, title in ("zstd", "writing with zstd"), ("write", "writing"), ("shuffle", "shuffling"):
        samples = {
            OURS: peak(job, 10**7),
            "a tenth of the data": peak(job, 10**6),
            "a hundredth": peak(job, 10**5),
            "the budget": [64.0],
        }
        yield figures(f"Private memory added by {title} 2 GB", "MB", samples, {"the budget": 1})


def _importing() -> Iterator[Row]:
    def seconds(statement: str) -> float:
        program = (
            f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        )
        return float(subprocess.check_output([sys.executable, "-c", program])) * 1000

    base = "numpy, msgpack and zstandard"
    statements = {
        "import": "import recordio",
        "use": "import recordio; recordio.open",
        base: "import numpy, msgpack, zstandard",
    }
    rounds = [
        {name: seconds(code) for name, code in statements.items()} for _ in range(2 * ROUNDS)
    ][1:]
    for name, title in (
        ("import", "import recordio"),
        ("use", "The same, and loading what open needs"),
    ):
        samples = {OURS: [each[name] for each in rounds], base: [each[base] for each in rounds]}
        yield figures(title, "ms", samples, {base: 1.3} if name == "import" else {})


def run(folder: Path) -> Iterator[Row]:
    yield from _importing()
    yield _last_record(folder)
    for shards in 1000, 10_000, 100_000:
        yield _large_index(folder, shards)
    yield from _memory(folder)
