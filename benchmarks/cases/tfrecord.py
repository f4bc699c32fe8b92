"""TFRecord files where they lie, beside TensorFlow reading the same files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

import recordio
from benchmarks import workloads
from benchmarks.harness import OURS, Contender, Row, compare
from benchmarks.workloads import BATCH

FILES = 2
"""So that tf.data can read in parallel."""


def _write(folder: Path, records: list[bytes]) -> list[str]:
    folder.mkdir()
    paths = [str(folder / f"{n}.tfrecord") for n in range(FILES)]
    for n, path in enumerate(paths):
        with tf.io.TFRecordWriter(path) as writer:
            for record in records[n * len(records) // FILES : (n + 1) * len(records) // FILES]:
                writer.write(record)
    return paths


def _examples(folder: Path) -> Row:
    pixels, _ = workloads.images()
    example, records = tf.train.Example(), []
    for label, image in enumerate(pixels):
        example.features.feature["image"].bytes_list.value[:] = [image.tobytes()]
        example.features.feature["label"].int64_list.value[:] = [label]
        records.append(example.SerializeToString())
    paths = _write(folder, records)
    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def with_tf(parallel: int | None) -> Contender:
        dataset = (
            tf.data.TFRecordDataset(paths, num_parallel_reads=parallel)
            .shuffle(10_000)
            .batch(BATCH, drop_remainder=True)
            .map(lambda batch: tf.io.parse_example(batch, features), num_parallel_calls=parallel)
            .prefetch(tf.data.AUTOTUNE)
        )
        return Contender(
            "tf.data", dataset.as_numpy_iterator, f"parse_example, parallel={parallel}"
        )

    def check(_: int, batch: Any) -> bool:
        labels = batch["label"].reshape(-1)
        return len(labels) == BATCH and b"".join(batch["image"]) == pixels[labels].tobytes()

    ours = recordio.open(paths, codec="example").shuffle(0).batch(BATCH, drop_remainder=True)
    return compare(
        "TFRecord: shuffled batches of Examples",
        [Contender(OURS, ours.__iter__, "defaults"), with_tf(None), with_tf(FILES)],
        check=check,
        batch_size=BATCH,
        targets={"tf.data": 5},
        seconds=None,
        rounds=5,
    )


def _scan(folder: Path) -> Row:
    records = workloads.small()
    paths, expected = _write(folder, records), set(records)

    def count(batches: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        total = 0
        for batch in batches:
            total += len(batch)
        yield total, batch

    def with_tf(parallel: int | None) -> Contender:
        dataset = (
            tf.data.TFRecordDataset(paths, num_parallel_reads=parallel).batch(4096).prefetch(2)
        )
        return Contender(
            "tf.data", lambda: count(dataset.as_numpy_iterator()), f"parallel={parallel}"
        )

    return compare(
        "TFRecord: opening and scanning 50-350 B",
        [
            Contender(OURS, lambda: count(recordio.open(paths).batch(4096)), "defaults"),
            with_tf(None),
            with_tf(FILES),
        ],
        check=lambda _, result: result[0] == len(records) and expected.issuperset(result[1]),
        batch_size=len(records),
        targets={"tf.data": 10},
        rounds=5,
    )


def run(folder: Path) -> Iterator[Row]:
    yield _examples(folder / "examples")
    yield _scan(folder / "raw")
