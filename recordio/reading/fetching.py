"""Reading frames from files that aren't mapped: first their offsets, then the frames."""

import numpy as np
from numpy.typing import NDArray

from recordio.engine.constants import COMPRESSED_BIT, FRAME_OVERHEAD
from recordio.reading.shards import OpenShard
from recordio.storage.ranges import Integers, fetch_ranges

_TFRECORD_OVERHEAD = 16


def fetch_frames(
    shards: list[OpenShard], which: Integers, records: Integers, threads: int
) -> tuple[memoryview, Integers]:
    """Record records[i] of shards[which[i]], for each i, as `Table.gather` takes them."""
    at = np.array([shard.offsets_at for shard in shards])[which] + 4 * records
    lows = _words(*fetch_ranges([s.offsets_file for s in shards], which, at, at + 8, threads), 2)
    offsets = lows[:, 0].astype(np.int64)
    for number, shard in enumerate(shards):
        for crossing in np.frombuffer(shard.crossings, "<i8"):
            offsets[(which == number) & (records >= crossing)] += 2**32

    files = [shard.file for shard in shards]
    limits = np.array([shard.frames_end for shard in shards])[which]
    overheads = np.array([_TFRECORD_OVERHEAD if s.tfrecord else FRAME_OVERHEAD for s in shards])[
        which
    ]
    starts = np.minimum(offsets, limits)
    ends = np.minimum(starts + np.maximum(lows[:, 1] - lows[:, 0], overheads), limits)
    buffer, places = fetch_ranges(files, which, starts, ends, threads)

    # A damaged offset must not cost the record before it, whose own length says where it ends.
    claimed = starts + overheads
    whole = claimed <= ends
    claimed[whole] += _words(buffer, places[whole], 1)[:, 0] % COMPRESSED_BIT
    short = (ends < claimed) & (claimed <= limits)
    if short.any():
        ends = np.where(short, claimed, ends)
        buffer, places = fetch_ranges(files, which, starts, ends, threads)
    return buffer.data, np.stack([offsets, places, places + ends - starts], axis=1)


def _words(buffer: NDArray[np.uint8], places: Integers, count: int) -> NDArray[np.uint32]:
    return np.take(buffer, places[:, None] + np.arange(4 * count)).view("<u4")
