"""Random batches from 2 GB that was evicted from the page cache before each turn."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import recordio
from benchmarks import stores, workloads
from benchmarks.harness import LIMIT, Contender, Row, compare
from benchmarks.workloads import BATCH

RECORDS = 500_000
# A turn reads 2% of the records, so that next to none is found in the cache.
BATCHES = 40


def run(folder: Path) -> Iterator[Row]:
    bodies = workloads.random_records(1000, 4088, 4088)

    def record(position: int) -> bytes:
        return position.to_bytes(8, "little") + bodies[position % len(bodies)]

    recordio.write(folder / "ours", map(record, range(RECORDS)))
    bag = stores.write_bagz(folder / "data.bag", map(record, range(RECORDS)))
    array = stores.write_array_record(folder / "data.array_record", map(record, range(RECORDS)))
    batches = workloads.random_batches(RECORDS)[:BATCHES]
    opened: list[Callable[[stores.Positions], Any]] = []

    def cold(ways: Callable[[], Iterable[stores.Way]], number: int) -> Contender:
        def prepare() -> None:
            opened.clear()
            gc.collect()  # mapped pages can't be evicted
            for path in folder.rglob("*"):
                descriptor = os.open(path, os.O_RDONLY)
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
                os.close(descriptor)
            opened.append(list(ways())[number][2])

        name, setting, _ = list(ways())[number]
        return Contender(name, lambda: map(opened[0], batches), setting, prepare)

    def bagz_with_many_threads() -> list[stores.Way]:
        return [("Bagz", "read_indices, threads=100", stores.open_bagz(bag, 100).read_indices)]

    def disk_alone() -> list[stores.Way]:
        """Always a batch ahead, so the disk is never idle."""
        file = bag.open("rb", buffering=0)
        following = iter(batches)

        def read(positions: stores.Positions) -> list[bytes]:
            for coming in islice(following, 1 + (positions[0] == batches[0, 0])):
                for position in coming.tolist():
                    os.posix_fadvise(file.fileno(), 4096 * position, 4096, os.POSIX_FADV_WILLNEED)
            return [os.pread(file.fileno(), 4096, 4096 * p) for p in positions.tolist()]

        return [(LIMIT + "the disk, told the next batch in advance", "", read)]

    yield compare(
        "4 KiB from disk, random batches",
        [
            *(cold(lambda: stores.ours(folder / "ours"), number) for number in (0, 1)),
            cold(lambda: stores.bagz_ways(bag), 0),
            cold(bagz_with_many_threads, 0),
            cold(disk_alone, 0),
            *(cold(lambda: stores.array_record_ways(array, (0, 16)), number) for number in (0, 1)),
        ],
        check=lambda number, batch: batch == list(map(record, batches[number].tolist())),
        batch_size=BATCH,
        targets={"ArrayRecord": 1, "Bagz": 10},
        seconds=None,
        rounds=5,
    )
