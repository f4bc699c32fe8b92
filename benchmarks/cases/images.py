"""Shuffled batches of {28x28 uint8, label}, as numpy arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grain
import numpy as np
import pyarrow as pa

import recordio
from benchmarks import stores, workloads
from benchmarks.harness import LIMIT, OURS, Contender, Row, compare
from benchmarks.workloads import BATCH

PACKED = np.dtype([("image", np.uint8, (28, 28)), ("label", "<i8")])


def _unpack(record: bytes) -> dict[str, Any]:
    image = np.frombuffer(record, np.uint8, 784).reshape(28, 28)
    return {"image": image, "label": int.from_bytes(record[784:], "little")}


def run(folder: Path) -> Iterator[Row]:
    pixels, labels = workloads.images()
    recordio.write(folder / "ours", ({"image": p, "label": n} for n, p in enumerate(pixels)))
    packed = [image.tobytes() + n.to_bytes(8, "little") for n, image in enumerate(pixels)]
    column = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(784), len(pixels), [None, pa.py_buffer(pixels)]
    )
    table = stores.mapped_arrow(folder / "data.arrow", pa.table({"image": column, "label": labels}))

    def from_arrow(positions: stores.Positions) -> dict[str, Any]:
        rows = table.take(positions)
        image = np.frombuffer(rows[0].buffers()[1], np.uint8, BATCH * 784).reshape(-1, 28, 28)
        return {"image": image, "label": rows[1].to_numpy()}

    def from_bagz(name: str, setting: str, read: Any) -> stores.Way:
        return name, setting, lambda positions: np.frombuffer(b"".join(read(positions)), PACKED)

    def ours(setting: str, threads: int | None) -> Contender:
        dataset = recordio.open(folder / "ours", threads=threads)
        return Contender(
            OURS, dataset.shuffle(0).batch(BATCH, drop_remainder=True).__iter__, setting
        )

    source = grain.sources.ArrayRecordDataSource(
        str(stores.write_array_record(folder / "data.array_record", packed))
    )
    batched = (
        grain.MapDataset.source(source).shuffle(0).map(_unpack).batch(BATCH, drop_remainder=True)
    )

    def with_grain(threads: int) -> Contender:
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
        return Contender("Grain", batched.to_iter_dataset(options).__iter__, f"threads={threads}")

    # The peers but Grain are spared the shuffle: their order is drawn before the clock starts.
    ways = [
        ("Arrow", "take", from_arrow),
        *(
            from_bagz(*way)
            for way in stores.bagz_ways(stores.write_bagz(folder / "data.bag", packed))
        ),
        (
            LIMIT + "numpy in RAM",
            "",
            lambda p: {"image": pixels.take(p, axis=0), "label": labels[p]},
        ),
    ]
    yield compare(
        "28x28 images, shuffle().batch(256)",
        [
            ours("defaults", None),
            ours("threads=1", 1),
            *stores.contenders(ways, workloads.random_batches(len(pixels))),
            with_grain(0),
            with_grain(stores.CORES),
        ],
        check=lambda _, batch: workloads.images_match(pixels, batch),
        batch_size=BATCH,
        targets={"Arrow": 1, "Bagz": 3, "Grain": 50},
    )
