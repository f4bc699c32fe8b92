import struct

import crcmod.predefined

from recordio.engine.constants import TAG_STEP

METHOD = "crcmod"

_crc32c = crcmod.predefined.mkCrcFun("crc-32c")


def crc32c(data: bytes | bytearray | memoryview, crc: int = 0) -> int:
    return int(_crc32c(data, crc))


def length_check(offset: int, word: int) -> int:
    return crc32c(struct.pack("<QI", offset, word)) or 1


def record_tag(salt: int, record: int) -> int:
    return (salt + record * TAG_STEP) % 2**32


def tfrecord_mask(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
