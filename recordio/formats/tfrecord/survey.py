"""What `recordio inspect` says of any dataset, with a codec suggested for plain bytes."""

import os
from contextlib import suppress
from typing import Any

from recordio.engine.kernels import Payloads
from recordio.formats.tfrecord.codecs import Codec, suggested_codec
from recordio.formats.tfrecord.opening import first_payloads, measure
from recordio.formats.tfrecord.sources import LOOSE_SPLIT, TFRecordSource
from recordio.reading.options import ReadOptions
from recordio.reading.survey import describe_fields, describe_split
from recordio.splits.contents import ShardInfo, SplitInfo

_MOST_COUNTED_BYTES = 2**27
_SAMPLE_SIZE = 512


def suggest(split: dict[str, Any], records: list[Any]) -> None:
    """Add the codec that the sampled records look made for, and the fields that it gives."""
    name = suggested_codec(records) if split["codec"] == "bytes" else None
    split["suggested_codec"] = name
    if decoder := name and Codec(name, {}, []).decoder(ReadOptions()):
        with suppress(ValueError):
            split["fields"] = describe_fields(decoder.decode_all(Payloads.of(records)))


def survey_compressed(source: TFRecordSource) -> dict[str, Any]:
    """Counting means expanding everything, so large files' counts and raw sizes stay None."""
    paths = source.splits[LOOSE_SPLIT].paths
    shards = [ShardInfo(path, 0, os.path.getsize(path), 0, "") for path in paths]
    counted = sum(shard.size for shard in shards) <= _MOST_COUNTED_BYTES
    info = SplitInfo(LOOSE_SPLIT, "bytes", source.compression, {}, [], shards)
    records = first_payloads(source, _SAMPLE_SIZE)
    split = describe_split(
        measure(source).splits[LOOSE_SPLIT] if counted else info, records, list(map(len, records))
    )
    if not counted:
        for part in (split, *split["shards"]):
            part.update(num_examples=None, raw_size=None)
        split["shard_lengths"] = None
    suggest(split, records)
    return {"path": source.path, "splits": [split]}
