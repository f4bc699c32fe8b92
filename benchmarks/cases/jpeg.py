"""Stored JPEGs, shuffled, to batches of random 224x224 crops, half of them flipped.

Every pipeline runs for ever and is started once, so that no one's start-up is timed. TensorFlow and
torch are imported on use, as Grain's workers import this module.
"""

import gc
import io
import multiprocessing
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import recordio
from benchmarks import stores, workloads
from benchmarks.harness import BEST_PEER, OURS, Contender, Row, compare

WIDTH, HEIGHT, CROP = 500, 375, 224
CHOICES = (HEIGHT - CROP + 1, WIDTH - CROP + 1, 2)  # Of top, left and flip.
BATCH = 64
RECORDS = 2048
SHARDS = 8
SECONDS, ROUNDS = 0.6, 3
CORES = stores.CORES
# More than any contender can have made ready while it waited for its turn.
BACKLOG = 4 * CORES + 4


def _pictures() -> list[bytes]:
    """Real pictures at ImageNet's usual size."""
    pictures = []
    for path in sorted((workloads.SHARED_DATA / "images").glob("*/*.jpg")):
        file = io.BytesIO()
        Image.open(path).convert("RGB").resize((WIDTH, HEIGHT)).save(file, "JPEG", quality=90)
        pictures.append(file.getvalue())
    return pictures


def augment(jpeg: bytes, label: int, rng: np.random.Generator) -> dict[str, Any]:
    """The draws go into the batch, so that it can be checked."""
    draws = rng.integers(CHOICES)
    top, left, flip = draws.tolist()
    image = Image.open(io.BytesIO(jpeg)).crop((left, top, left + CROP, top + CROP))
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image
    return {"image": np.asarray(image), "label": label, "draws": draws}


def _from_record(record: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    return augment(record["jpeg"], record["label"], rng)


def _from_bytes(record: bytes, rng: np.random.Generator) -> dict[str, Any]:
    return augment(record[8:], int.from_bytes(record[:8], "little"), rng)


def _running(name: str, setting: str, batches: Iterable[Any]) -> Contender:
    iterator = iter(batches)
    return Contender(name, lambda: iterator, setting, lambda: list(islice(iterator, BACKLOG)))


def _ours(folder: Path, jpegs: list[bytes]) -> Contender:
    records = ({"jpeg": jpeg, "label": n} for n, jpeg in enumerate(jpegs))
    recordio.write(folder / "ours", records, shard_records=RECORDS // SHARDS)
    shuffled = recordio.open(folder / "ours").shuffle(0).repeat()
    batches = shuffled.map(_from_record, seed=0, threads=CORES).batch(BATCH)
    return _running(OURS, f"threads={CORES}", batches)


def _grain(folder: Path, payloads: list[bytes]) -> Iterator[Contender]:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    path = stores.write_array_record(folder / "data.array_record", payloads)
    source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(str(path)))
    batches = source.shuffle(0).repeat().random_map(_from_bytes, seed=0).batch(BATCH)
    threaded = batches.to_iter_dataset(grain.ReadOptions(CORES, 2 * CORES))
    yield _running("Grain", f"threads={CORES}", threaded)
    workers = grain.MultiprocessingOptions(num_workers=CORES, per_worker_buffer_size=2)
    plain = batches.to_iter_dataset(grain.ReadOptions(0, 0))
    yield _running("Grain", f"processes={CORES}", plain.mp_prefetch(workers))


def _webdataset(folder: Path, jpegs: list[bytes]) -> Contender:
    import torch
    import webdataset

    paths = [str(folder / f"{shard}.tar") for shard in range(SHARDS)]
    for shard, path in enumerate(paths):
        with webdataset.TarWriter(path) as tar:
            for n in range(shard, RECORDS, SHARDS):
                tar.write({"__key__": str(n), "jpg": jpegs[n]})
    rng = np.random.default_rng(0)
    samples = (
        webdataset.WebDataset(paths, resampled=True, shardshuffle=False)
        .shuffle(1000)
        .map(lambda sample: augment(sample["jpg"], int(sample["__key__"]), rng))
    )
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # It is only read.
    loader = torch.utils.data.DataLoader(samples, BATCH, num_workers=CORES)
    return _running("WebDataset", f"processes={CORES}", loader)


def _tf_data(folder: Path, payloads: list[bytes]) -> tuple[list[Contender], list[Contender]]:
    """With Pillow; and with TensorFlow's own decoder, which decodes only the crop."""
    import tensorflow as tf

    path = str(folder / "data.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for payload in payloads:
            writer.write(payload)
    records = tf.data.TFRecordDataset(path).repeat().shuffle(1000)
    rng = np.random.default_rng(0)

    def with_pillow(record: Any) -> dict[str, Any]:
        kinds = [tf.uint8, tf.int64, tf.int64]
        parts = tf.numpy_function(lambda r: list(_from_bytes(r, rng).values()), [record], kinds)
        return dict(zip(("image", "label", "draws"), parts, strict=True))

    def with_its_own(record: Any) -> dict[str, Any]:
        draws = tf.random.uniform([3], 0, 2**30, tf.int32) % CHOICES
        jpeg, window = tf.strings.substr(record, 8, -1), [draws[0], draws[1], CROP, CROP]
        crop = tf.io.decode_and_crop_jpeg(jpeg, window, 3, dct_method="INTEGER_ACCURATE")
        image = tf.cond(draws[2] > 0, lambda: tf.reverse(crop, [1]), lambda: crop)
        label = tf.io.decode_raw(tf.strings.substr(record, 0, 8), tf.int64)[0]
        return {"image": image, "label": label, "draws": draws}

    def ways(function: Any) -> list[Contender]:
        return [
            _running(
                "tf.data",
                f"threads={setting}",
                records.map(function, calls, deterministic=False).batch(BATCH, True).prefetch(2),
            )
            for setting, calls in ((CORES, CORES), ("auto", tf.data.AUTOTUNE))
        ]

    return ways(with_pillow), ways(with_its_own)


def _matches(pixels: list[NDArray[Any]], tolerance: float, _: int, batch: Any) -> bool:
    images, labels, draws = (np.asarray(batch[key]) for key in ("image", "label", "draws"))
    for image, label, (top, left, flip) in zip(images, labels, draws, strict=True):
        crop = pixels[label % len(pixels)][top : top + CROP, left : left + CROP]
        if np.abs(image - crop[:, :: -1 if flip else 1]).mean() > tolerance:
            return False
    return images.shape == (BATCH, CROP, CROP, 3) and images.dtype == np.uint8


def _rows(folder: Path, pictures: list[bytes]) -> Iterator[Row]:
    pixels = [np.asarray(Image.open(io.BytesIO(picture)), np.int16) for picture in pictures]
    jpegs = [pictures[n % len(pictures)] for n in range(RECORDS)]
    payloads = [n.to_bytes(8, "little") + jpeg for n, jpeg in enumerate(jpegs)]
    # WebDataset's workers fork, so they start before anyone has threads.
    peers = [_webdataset(folder, jpegs), *_grain(folder, payloads)]
    ours = _ours(folder, jpegs)
    with_pillow, with_its_own = _tf_data(folder, payloads)
    measure = partial(compare, batch_size=BATCH, seconds=SECONDS, rounds=ROUNDS, unit="images/s")
    yield measure(
        "JPEG decode, crop, flip and batch, all with Pillow",
        [ours, *peers, *with_pillow],
        check=partial(_matches, pixels, 0),
        targets={BEST_PEER: 1},
    )
    yield measure(
        "The same with Pillow, against tf.data with its own decoder",
        [ours, *with_its_own],
        # Decoding only a crop smooths the colours at its edges differently.
        check=partial(_matches, pixels, 0.5),
        targets={},
    )


def run(folder: Path) -> Iterator[Row]:
    pictures = _pictures()
    if not pictures:
        print("Skipping the rows on JPEGs: ../shared/data is absent.")
        return
    try:
        yield from _rows(folder, pictures)
    finally:
        gc.collect()  # Dropped iterators stop their own workers, except after an error.
        for child in multiprocessing.active_children():
            child.kill()
            child.join()
