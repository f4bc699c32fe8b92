"""Finds and checks TFRecord frames: a u64 length, its masked CRC, the payload, its masked CRC."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from recordio.engine.portable.checksum import crc32c
from recordio.engine.portable.payloads import Payloads

_MAX_SIZE = 2**31 - 1


def _followed_by_crc(data: bytes | memoryview, start: int, end: int) -> bool:
    crc = crc32c(data[start:end])
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
    return data[end : end + 4] == masked.to_bytes(4, "little")


def _length(data: bytes | memoryview, at: int) -> int | None:
    length = int.from_bytes(data[at : at + 8], "little")
    return length if length <= _MAX_SIZE and _followed_by_crc(data, at, at + 8) else None


def scan(data: bytes | memoryview, start: int, most: int) -> NDArray[np.int64]:
    """The offsets of up to `most` adjacent whole frames with sound lengths, and then their end."""
    offsets = [start]
    while len(offsets) <= most:
        length = _length(data, start)
        if length is None or start + length + 16 > len(data):
            break
        start += length + 16
        offsets.append(start)
    return np.array(offsets, np.int64)


def find_header(data: bytes | memoryview, start: int) -> int:
    """The first offset from `start` on that has a sound length, or else the size of `data`."""
    places = range(start, len(data) - 11)
    return next((at for at in places if _length(data, at) is not None), len(data))


def stored_checksums(data: bytes | memoryview, offsets: NDArray[np.int64]) -> bytes:
    """The last four bytes of each frame, unchecked. Zeros where no frame can end."""
    ends = offsets[1:].tolist()
    return b"".join(data[end - 4 : end] if 16 <= end <= len(data) else bytes(4) for end in ends)


def check(
    data: bytes | memoryview, offsets: NDArray[np.int64]
) -> tuple[Payloads, NDArray[np.bool_]]:
    """The payloads of the frames between these offsets, and whether each one's CRC holds."""
    view = memoryview(data)
    spans = [(start + 12, end - 4) for start, end in pairwise(offsets.tolist())]
    intact = np.array([_followed_by_crc(view, *span) for span in spans], bool)
    return Payloads.of(view[start:end] for start, end in spans), intact
