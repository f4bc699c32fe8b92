"""The CRC of any span of a file, in constant time after one pass.

A crafted file can hold a frame head every few bytes, each claiming most of the file. Checking
their payloads one by one would take quadratic time, and trusting them would hide real frames.
"""

from array import array
from functools import cache

from recordio.engine.kernels import crc32c
from recordio.ondisk.shard import Read

STRIDE = 4096

_STRIDES_PER_READ = 256
_POLYNOMIAL = 0x82F63B78
# Polynomials are reflected, as the CRC is: the top bit is the constant term.
_ONE = 1 << 31
_X_TO_THE_8 = _ONE >> 8


class SpanChecksums:
    """For spans that start at or after `origin`."""

    def __init__(self, read: Read, origin: int) -> None:
        self._read = read
        self._origin = origin
        self._prefixes = array("I", [0])

    def of(self, start: int, end: int) -> int:
        # crc(A + B) = crc(A) * x^(8 * len(B)) + crc(B)
        before = self._up_to(start)
        for place, digit in enumerate((end - start).to_bytes(4, "little")):
            if digit:
                before = _multiply(before, _shift(digit << 8 * place))
        return before ^ self._up_to(end)

    def _up_to(self, offset: int) -> int:
        strides, rest = divmod(offset - self._origin, STRIDE)
        while (known := len(self._prefixes) - 1) < strides:
            size = min(strides - known, _STRIDES_PER_READ) * STRIDE
            block = memoryview(self._read(self._origin + known * STRIDE, size))
            for at in range(0, size, STRIDE):
                self._prefixes.append(crc32c(block[at : at + STRIDE], self._prefixes[-1]))
        return crc32c(self._read(offset - rest, rest), self._prefixes[strides])


def _multiply(left: int, right: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        if left >> bit & 1:
            product ^= right
        right = right >> 1 ^ (_POLYNOMIAL if right & 1 else 0)
    return product


@cache
def _shift(size: int) -> int:
    """What moves a CRC past `size` more bytes."""
    if not size:
        return _ONE
    half = _shift(size // 2)
    return _multiply(_multiply(half, half), _X_TO_THE_8 if size % 2 else _ONE)
