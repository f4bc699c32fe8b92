"""TFRecord files where they lie, beside TensorFlow reading the same files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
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


def _in_parallel(paths: list[str], batches: Callable[[Any], Any]) -> Any:
    """A whole pipeline for each file, so that threads hand over batches and not records."""
    return tf.data.Dataset.from_tensor_slices(paths).interleave(
        batches, cycle_length=FILES, num_parallel_calls=FILES, deterministic=False
    )


def _with_tf(paths: list[str], batches: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
    """The ways to spread tf.data's work. The fastest counts."""

    def read(files: Any, parallel: int | None = None) -> Any:
        return batches(tf.data.TFRecordDataset(files, None, 2**20, parallel))

    ways = {
        "one reader": read(paths),
        "num_parallel_reads": read(paths, FILES),
        "interleaved batches": _in_parallel(paths, read),
    }
    return ((how, dataset.prefetch(tf.data.AUTOTUNE)) for how, dataset in ways.items())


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

    def parsed(dataset: Any) -> Any:
        batches = dataset.shuffle(10_000).batch(BATCH, drop_remainder=True)
        return batches.map(lambda batch: tf.io.parse_example(batch, features), tf.data.AUTOTUNE)

    def check(_: int, batch: Any) -> bool:
        labels, images = batch["label"].reshape(-1), np.array(batch["image"], object).reshape(-1)
        return len(labels) == BATCH and b"".join(images) == pixels[labels].tobytes()

    theirs = [
        Contender("tf.data", dataset.as_numpy_iterator, f"parse_example, {how}")
        for how, dataset in _with_tf(paths, parsed)
    ]
    ours = recordio.open(paths, codec="example").shuffle(0).batch(BATCH, drop_remainder=True)
    return compare(
        "TFRecord: shuffled batches of Examples",
        [Contender(OURS, ours.__iter__, "defaults"), *theirs],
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

    def with_tf(how: str, dataset: Any) -> Contender:
        return Contender("tf.data", lambda: count(dataset.as_numpy_iterator()), how)

    return compare(
        "TFRecord: opening and scanning 50-350 B",
        [
            Contender(OURS, lambda: count(recordio.open(paths).batch(4096)), "defaults"),
            *(with_tf(*way) for way in _with_tf(paths, lambda dataset: dataset.batch(4096))),
        ],
        check=lambda _, result: result[0] == len(records) and expected.issuperset(result[1]),
        batch_size=len(records),
        targets={"tf.data": 10},
        rounds=5,
    )


def run(folder: Path) -> Iterator[Row]:
    yield _examples(folder / "examples")
    yield _scan(folder / "raw")
