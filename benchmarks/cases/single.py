"""Small records one at a time: by index, and in a loop."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import tensorflow as tf

import recordio
from benchmarks import stores, workloads
from benchmarks.harness import OURS, Contender, Row, compare
from benchmarks.workloads import BATCH


def run(folder: Path) -> Iterator[Row]:
    records = workloads.small()
    recordio.write(folder / "ours", records)
    bag = stores.write_bagz(folder / "data.bag", records)
    batches = workloads.random_batches(len(records)).tolist()

    def indexing(name: str, source: Any) -> Contender:
        return Contender(name, lambda: ([source[i] for i in batch] for batch in batches))

    yield compare(
        "50-350 B, ds[i]",
        [indexing(OURS, recordio.open(folder / "ours")), indexing("Bagz", stores.open_bagz(bag))],
        check=lambda number, batch: batch == [records[i] for i in batches[number]],
        batch_size=BATCH,
        targets={"Bagz": 1},
    )

    def looping(name: str, setting: str, source: Callable[[], Iterable[bytes]]) -> Contender:
        if list(source()) != records:
            raise AssertionError(f"{name} read wrong records")

        def work() -> Iterator[bytes]:
            for record in source():  # noqa: B007
                pass
            yield record

        return Contender(name, work, setting)

    def in_ranges(threads: int) -> Contender:
        """Many times faster than Bagz's own iterator."""
        read, starts = stores.open_bagz(bag, threads).read_range, range(0, len(records), 4000)
        setting = f"read_range, threads={threads}"
        return looping("Bagz", setting, lambda: chain.from_iterable(read(n, 4000) for n in starts))

    with tf.io.TFRecordWriter(str(folder / "data.tfrecord")) as writer:
        for record in records:
            writer.write(record)
    tf_data = tf.data.TFRecordDataset(str(folder / "data.tfrecord")).batch(4096).prefetch(2)
    yield compare(
        "50-350 B, for record in ds",
        [
            looping(OURS, "defaults", recordio.open(folder / "ours").__iter__),
            looping(OURS, "threads=1", recordio.open(folder / "ours", threads=1).__iter__),
            in_ranges(1),
            in_ranges(stores.CORES),
            looping("tf.data", "batch, prefetch", lambda: (r for b in tf_data for r in b.numpy())),
        ],
        check=lambda _, last: bool(last == records[-1]),
        batch_size=len(records),
        targets={"Bagz": 1.2, "tf.data": 15},
    )
