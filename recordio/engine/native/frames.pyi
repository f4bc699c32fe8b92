import numpy as np
from numpy.typing import NDArray

def pack_frames(
    payloads: list[bytes], compressed: bytes, offset: int, record: int, salt: int
) -> bytes:
    """Frame the payloads, as records `record` onward that start at byte `offset` of a shard.

    `compressed` has a byte for each payload, which is 0 if that one is raw.
    """

def scan_frames(data: bytes | memoryview, start: int, most: int) -> NDArray[np.int64]:
    """Find up to `most` frames whose length checks hold, stepping over anything else.

    A row is (offset, length word, tag). The payload is intact if the tag is the one that its
    record number gives.
    """
