import numpy as np
from numpy.typing import NDArray

def pack_frames(
    payloads: list[bytes], compressed: bytes, offset: int, record: int, salt: int
) -> bytes:
    """Frame the payloads, as records `record` onward that start at byte `offset` of a shard.

    `compressed` has a byte for each payload, which is 0 if that one is raw.
    """

def scan_frames(
    data: bytes | memoryview, start: int, most: int, base: int = 0
) -> NDArray[np.int64]:
    """Up to `most` frames that stand back to back from `start`, with consecutive tags.

    `data` begins at byte `base` of a shard. A row is (offset in the shard, length word, tag). The
    payloads are intact if the first tag is the one that its record number gives.
    """

def find_frame(data: bytes | memoryview, start: int, base: int, limit: int) -> int | None:
    """The first place in `data`, from `start`, where a length check holds.

    The frame may run past `data`, but must end by byte `limit` of the shard.
    """
