"""Random batches of byte records, from the page cache."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import recordio
from benchmarks import stores, workloads
from benchmarks.harness import BEST_PEER, LIMIT, Row, compare
from benchmarks.workloads import BATCH


def measure(
    title: str, records: list[bytes], ways: list[stores.Way], targets: dict[str, float]
) -> Row:
    batches = workloads.random_batches(len(records))

    def check(number: int, batch: Any) -> bool:
        expected = [records[position] for position in batches[number]]
        if isinstance(batch, np.ndarray) and batch.ndim == 2:
            batch = [row[: len(record)] for row, record in zip(batch, expected, strict=True)]
        found = batch.to_pylist() if hasattr(batch, "to_pylist") else list(map(bytes, batch))
        return bool(found == expected)

    contenders = stores.contenders(ways, batches)
    return compare(title, contenders, check=check, batch_size=BATCH, targets=targets)


def peers(folder: Path, records: list[bytes]) -> list[stores.Way]:
    folder.mkdir()
    ways = [
        *stores.bagz_ways(stores.write_bagz(folder / "data.bag", records)),
        *stores.array_record_ways(stores.write_array_record(folder / "data.array_record", records)),
        *stores.arrow_ways(folder / "data.arrow", records),
        *stores.lmdb_ways(folder / "lmdb", records),
    ]
    width = max(map(len, records))
    rows = np.array(records, f"S{width}").view(np.uint8).reshape(-1, width)
    return [*ways, (LIMIT + "numpy in RAM", "", lambda positions: rows.take(positions, axis=0))]


def run(folder: Path) -> Iterator[Row]:
    records = workloads.small()
    recordio.write(folder / "small", records)
    ways = [*stores.ours(folder / "small"), *peers(folder / "small-peers", records)]
    yield measure(
        "50-350 B, random batches", records, ways, {"Arrow": 1.5, "Bagz": 3, "ArrayRecord": 20}
    )

    recordio.write(folder / "spread", records, shard_records=len(records) // 1000)
    one_shard = LIMIT + "recordio, one shard"
    ways = [*stores.ours(folder / "spread"), (one_shard, "", recordio.open(folder / "small").read)]
    yield measure("50-350 B, over 1,000 shards", records, ways, {one_shard: 0.6})

    records = workloads.medium()
    recordio.write(folder / "medium", records)
    ways = [*stores.ours(folder / "medium"), *peers(folder / "medium-peers", records)]
    yield measure("4 KiB, random batches", records, ways, {BEST_PEER: 1.2})

    records = workloads.large()
    recordio.write(folder / "large", records)
    others = peers(folder / "large-peers", records)
    yield measure(
        "110 KB, random batches", records, [*stores.ours(folder / "large"), *others], {BEST_PEER: 1}
    )
    ways = [*stores.ours(folder / "large", zero_copy=True), *others]
    yield measure("110 KB, zero_copy=True", records, ways, {BEST_PEER: 3})
