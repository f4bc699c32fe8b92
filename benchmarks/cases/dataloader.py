"""Shuffled batches of small images, as tensors, through PyTorch's DataLoader.

Biases: the peers are handed a ready-made order, keep raw pixels with no encoding, and check
nothing. recordio works out its order as it goes, decodes msgpack and checks every record. Each peer
counts at its best call and number of workers; recordio counts at its defaults. The cache is warm.

Two more rows ask for four workers, as people do by habit. In the first, Loader finds reading so
quick that it never starts them. In the second, a function on each batch makes it use them.
"""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import lmdb
import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader

import recordio
from benchmarks.harness import BEST_PEER, LIMIT, OURS, Contender, Row, compare
from recordio.integrations.torch import Loader

BATCH = 256
COUNT = 235 * BATCH
SHAPE = (28, 28)
PIXELS = int(np.prod(SHAPE))
WORKERS = sorted({0, 1, min(os.cpu_count() or 1, 8)})


def _key(position: int) -> bytes:
    return position.to_bytes(8, "big")


class LmdbImages:
    """A value is a label and then the pixels. One call fetches a batch."""

    def __init__(self, path: Path) -> None:
        # With no locks, forked workers can share the environment.
        self._environment = lmdb.open(str(path), readonly=True, lock=False, readahead=False)
        self._keys = [_key(position) for position in range(COUNT)]

    def one(self, position: int) -> dict[str, Any]:
        with self._environment.begin(buffers=True) as transaction:
            value: Any = transaction.get(self._keys[position])
            image = np.frombuffer(value, np.uint8, offset=8).reshape(SHAPE).copy()
            return {"image": image, "label": int.from_bytes(value[:8], "little")}

    def __getitem__(self, positions: list[int]) -> dict[str, Any]:
        with self._environment.begin(buffers=True) as transaction:
            values: Any = map(transaction.get, map(self._keys.__getitem__, positions))
            rows = np.frombuffer(bytearray().join(values), np.uint8).reshape(len(positions), -1)
        return {
            "image": torch.from_numpy(rows[:, 8:].reshape(-1, *SHAPE)),
            "label": torch.from_numpy(rows[:, :8].view(np.int64)[:, 0]),
        }


class OneAtATime:
    """The usual Dataset, which leaves batching and collation to DataLoader."""

    def __init__(self, images: LmdbImages) -> None:
        self._images = images

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self._images.one(position)


def _write_lmdb(path: Path, images: Any) -> LmdbImages:
    with lmdb.open(str(path), map_size=4 * images.nbytes) as store, store.begin(write=True) as put:
        for label, image in enumerate(images):
            put.put(_key(label), np.int64(label).tobytes() + image.tobytes(), append=True)
    return LmdbImages(path)


def _write_hugging_face(path: Path, images: Any) -> Any:
    pixels = pa.FixedSizeListArray.from_arrays(images.reshape(-1), PIXELS)
    datasets.Dataset(pa.table({"image": pixels, "label": np.arange(COUNT)})).save_to_disk(path)
    return datasets.load_from_disk(path)


def _from_arrow(table: Any) -> dict[str, Any]:
    table = table.combine_chunks()
    pixels = table["image"].chunk(0).flatten().to_numpy()
    return {
        "image": torch.from_numpy(pixels.reshape(-1, *SHAPE)),
        "label": torch.from_numpy(table["label"].chunk(0).to_numpy()),
    }


def _reshaped(batch: dict[str, Any]) -> dict[str, Any]:
    return {"image": batch["image"].reshape(-1, *SHAPE), "label": batch["label"]}


def _unchanged(batch: Any) -> Any:
    return batch


def _workers(count: int) -> dict[str, Any]:
    more = {"persistent_workers": True, "multiprocessing_context": "fork"} if count else {}
    return {"num_workers": count, **more}


def _first_epoch(loader: Loader) -> Loader:
    loader.set_epoch(0)
    return loader


def run(folder: Path) -> Iterator[Row]:
    # Arrow's buffers are read-only, and it is spared a copy.
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    images = np.random.default_rng(0).integers(0, 256, (COUNT, *SHAPE), np.uint8)
    order = np.array(list(recordio.source(range(COUNT)).shuffle(seed=0))).reshape(-1, BATCH)
    recordio.write(folder / "ours", ({"image": x, "label": n} for n, x in enumerate(images)))
    batches = recordio.open(folder / "ours").shuffle(seed=0).batch(BATCH)
    table = _write_hugging_face(folder / "arrow", images)
    in_lmdb = _write_lmdb(folder / "lmdb", images)
    peers = [
        ("Hugging Face", "arrow format", table.with_format("arrow"), _from_arrow),
        (
            "Hugging Face",
            "torch format",
            table.with_format("torch", dtype=None),
            _reshaped,
        ),
        ("LMDB", "raw values", in_lmdb, _unchanged),
    ]

    def ours(name: str, pipeline: Any, setting: str, **options: Any) -> Contender:
        return Contender(name, partial(_first_epoch, Loader(pipeline, **options)), setting)

    def by_hand(dataset: Any, collate: Any, workers: int) -> Any:
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=order.tolist(),
            collate_fn=collate,
            **_workers(workers),
        )

    contenders = [ours(OURS, batches, "workers=0")]
    for name, call, dataset, collate in peers:
        for n in WORKERS:
            loader = by_hand(dataset, collate, n)
            contenders.append(Contender(name, loader.__iter__, f"{call}, workers={n}"))
    for n in WORKERS:
        loader = DataLoader(OneAtATime(in_lmdb), batch_sampler=order.tolist(), **_workers(n))
        contenders.append(Contender("LMDB, a record at a time", loader.__iter__, f"workers={n}"))

    def check(number: int, batch: dict[str, Any]) -> bool:
        labels, pixels = batch["label"].numpy(), batch["image"].numpy()
        return np.array_equal(labels, order[number]) and np.array_equal(pixels, images[labels])

    measure = partial(compare, check=check, batch_size=BATCH, seconds=0.5, rounds=7)
    yield measure("DataLoader, shuffled 28x28 images", contenders, targets={BEST_PEER: 5})

    alone = f"{LIMIT}{OURS}"
    lmdb_alone = Contender("LMDB", by_hand(in_lmdb, _unchanged, 0).__iter__, "workers=0")
    lmdb_on_four = Contender(
        "LMDB on workers", by_hand(in_lmdb, _unchanged, 4).__iter__, "workers=4, persistent"
    )
    yield measure(
        "DataLoader, with num_workers=4",
        [
            ours(OURS, batches, "workers=4", num_workers=4),
            ours(alone, batches, "workers=0"),
            lmdb_on_four,
            lmdb_alone,
        ],
        targets={alone: 0.5, lmdb_on_four.name: 5, lmdb_alone.name: 5},
    )
    mapped = batches.map(_unchanged)
    yield measure(
        "DataLoader, with num_workers=4 and a function on each batch",
        [
            ours(OURS, mapped, "workers=4, persistent", **_workers(4)),
            ours(alone, mapped, "workers=0"),
            lmdb_on_four,
        ],
        targets={alone: 0.5, lmdb_on_four.name: 5},
    )
