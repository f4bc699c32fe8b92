import struct

import numpy as np
from numpy.typing import NDArray

from recordio.engine.constants import COMPRESSED_BIT, FRAME_HEAD, FRAME_OVERHEAD
from recordio.engine.portable.checksum import crc32c, length_check, record_tag


def pack_frames(
    payloads: list[bytes], compressed: bytes, offset: int, record: int, salt: int
) -> bytes:
    frames = bytearray()
    for number, (payload, flag) in enumerate(zip(payloads, compressed, strict=True), record):
        word = len(payload) | (COMPRESSED_BIT if flag else 0)
        frames += struct.pack("<II", word, length_check(offset + len(frames), word))
        frames += payload
        frames += struct.pack("<I", crc32c(payload) ^ record_tag(salt, number))
    return bytes(frames)


def scan_frames(
    data: bytes | memoryview, start: int, most: int, base: int = 0
) -> NDArray[np.int64]:
    rows: list[tuple[int, int, int]] = []
    while len(rows) < most and start + FRAME_OVERHEAD <= len(data):
        word, check = struct.unpack_from("<II", data, start)
        end = start + FRAME_HEAD + word % COMPRESSED_BIT
        if end + 4 > len(data) or check != length_check(base + start, word):
            break
        (stored,) = struct.unpack_from("<I", data, end)
        tag = stored ^ crc32c(data[start + FRAME_HEAD : end])
        if rows and tag != record_tag(rows[-1][2], 1):
            break
        rows.append((base + start, word, tag))
        start = end + 4
    return np.array(rows, np.int64).reshape(-1, 3)


def find_frame(data: bytes | memoryview, start: int, base: int, limit: int) -> int | None:
    for at in range(start, len(data) - FRAME_HEAD + 1):
        word, check = struct.unpack_from("<II", data, at)
        fits = base + at + word % COMPRESSED_BIT + FRAME_OVERHEAD <= limit
        if check and fits and check == length_check(base + at, word):
            return at
    return None
