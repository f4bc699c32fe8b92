"""TFRecord files and TFDS folders, made from the formats' definitions and none of our code."""

import json
import struct

import crcmod.predefined

_crc32c = crcmod.predefined.mkCrcFun("crc-32c")


def masked_crc(data):
    crc = _crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(records):
    lengths = [struct.pack("<Q", len(record)) for record in records]
    return b"".join(
        n + masked_crc(n) + r + masked_crc(r) for n, r in zip(lengths, records, strict=True)
    )


def tensor(dtype, *shape, **options):
    body = {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, **options}
    return {"pythonClassName": "tensorflow_datasets.core.features.Tensor", "tensor": body}


def features_dict(**features):
    return {"pythonClassName": "FeaturesDict", "featuresDict": {"features": features}}


def tfds_folder(folder, features, **splits):
    """Each split is a list of shards, and each shard a list of payloads."""
    folder.mkdir(exist_ok=True)
    listed = []
    for split, shards in splits.items():
        listed.append({"name": split, "shardLengths": [str(len(shard)) for shard in shards]})
        for i, shard in enumerate(shards):
            name = f"toy-{split}.tfrecord-{i:05}-of-{len(shards):05}"
            (folder / name).write_bytes(framed(shard))
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": listed}))
    (folder / "features.json").write_text(json.dumps(features))
    return folder
