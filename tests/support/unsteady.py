"""Datasets of every kind and ways to read them, for tests whose files change under the reader."""

import numpy as np
from support.tfrecords import framed

import recordio
from recordio import engine
from recordio.formats.tfrecord.encoding import ExampleEncoder

MARK = b"A" * 24
"""Once in each record, where it is stored as it is. b"B" in it leaves the record well-formed."""

KINDS = ["short", "fields", "zstd", "tfrecord", "examples"]
if engine.COMPILED:  # only it has other ways for long records
    KINDS += ["long", "long fields"]


def _content(size):
    """zstd shrinks it, and leaves what it can't predict as literals."""
    noise = np.random.default_rng(0).bytes(200)
    return noise[:100] + MARK + noise[100:] + bytes(size - 224)


def make(folder, kind, count=64):
    """Gives the one file, the options that open it, and the record that it repeats."""
    content = _content(40_000 if "long" in kind else 300)
    record, options = content, {}
    if "fields" in kind:
        record = {"a": np.frombuffer(content, np.uint8), "b": content, "t": MARK.decode(), "n": 7}
    elif kind == "examples":
        record, options = {"b": [content]}, {"codec": "example"}
    if kind in ("tfrecord", "examples"):
        path = folder / "a.tfrecord"
        path.write_bytes(framed([ExampleEncoder().encode(record) if options else record] * count))
    else:
        path = folder / "a.rio"
        recordio.write(path, [record] * count, compression="zstd" if kind == "zstd" else None)
    return path, options, record


def _rows(batch):
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    return batch


def _batched(dataset, **options):
    return (record for batch in dataset.batch(32, **options) for record in _rows(batch))


WAYS = {
    "index": lambda ds: (ds[n] for n in range(len(ds))),
    "run": lambda ds: ds.read(range(len(ds))),
    "scattered": lambda ds: ds.read(range(len(ds) - 1, -1, -1)),
    "loop": iter,
    "batches": _batched,
    "shuffled batches": lambda ds: _batched(ds.shuffle(0)),
    "padded batches": lambda ds: _batched(ds, pad=0),
}


def plain(record):
    """Something that == can compare."""
    if isinstance(record, dict):
        return {key: plain(value) for key, value in record.items()}
    return record.tobytes() if isinstance(record, np.ndarray) else record
