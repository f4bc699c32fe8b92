"""TFRecord's frames, and how to walk a file of them even where a length is damaged."""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio import engine
from recordio.engine.constants import FRAMING_OVERHEAD, MAX_RECORD_SIZE, Framing
from recordio.engine.kernels import crc32c
from recordio.errors import CorruptionError

if TYPE_CHECKING or engine.COMPILED:
    from recordio.engine.native import tfrecords as tfrecords
else:
    from recordio.engine.portable import tfrecords as tfrecords

HEAD = 12
OVERHEAD = FRAMING_OVERHEAD[Framing.TFRECORD]
MAX_SIZE = MAX_RECORD_SIZE
CUT = "is cut short by the end of the file"
RUN = 16384
"""The most frames that one scan takes."""

_HEADER = struct.Struct("<QI")
# A record may hold TFRecord files. Looking past only so many of them keeps the walk linear.
_MOST_INNER_FILES = 16
_BLOCK = 2**16
_GROUP = 2**20

Offsets = NDArray[np.int64]
"""Where adjacent frames start, and then where the last one ends."""


class Gap(NamedTuple):
    """Bytes that aren't a sound frame."""

    start: int
    end: int
    one_record: bool = False
    """They are one frame with a damaged header, and its payload's checksum holds."""
    cut: bool = False
    """They are the start of a frame, and the file ends there."""

    @property
    def reason(self) -> str:
        if self.cut:
            return CUT
        if self.one_record or self.end == self.start:
            return "has a damaged length"
        return f"has a damaged length, and the next {self.end - self.start:,} bytes hold no record"


def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(payload: bytes) -> bytes:
    """What a file holds for one record."""
    length_check = _masked(crc32c(len(payload).to_bytes(8, "little")))
    payload_check = _masked(crc32c(payload)).to_bytes(4, "little")
    return b"".join([_HEADER.pack(len(payload), length_check), payload, payload_check])


def stated_length(data: bytes | memoryview, at: int = 0) -> int | None:
    """The payload's length, if a whole header is here and its check holds."""
    if len(data) - at < HEAD:
        return None
    length, check = _HEADER.unpack_from(data, at)
    return length if check == _masked(crc32c(data[at : at + 8])) else None


def groups(offsets: Offsets) -> Iterator[Offsets]:
    """The same frames, few enough at a time to read at once."""
    while len(offsets) > 1:
        count = max(int(offsets.searchsorted(offsets[0] + _GROUP, "right")) - 1, 1)
        yield offsets[: count + 1]
        offsets = offsets[count:]


def _exactly(path: str, read: Callable[[int, int], bytes], start: int, end: int) -> bytes:
    if len(data := read(start, end - start)) < end - start:
        raise CorruptionError(f"{path} was cut short while it was open.", path)
    return data


class Blocks:
    """A file to search for frames. It is read and not mapped, as it may change or shrink."""

    def __init__(self, path: str, size: int, read: Callable[[int, int], bytes]) -> None:
        self.size = size
        self.read = exactly = partial(_exactly, path, read)
        """From a start to an end."""
        # Blocks overlap, so that each has the whole of any header that starts in it.
        self._block = lru_cache(8)(lambda at: exactly(at, min(at + _BLOCK + HEAD - 1, size)))

    def _around(self, at: int) -> tuple[memoryview, int]:
        base = at - at % _BLOCK
        return memoryview(self._block(base)), base

    def stated_length(self, at: int) -> int | None:
        data, base = self._around(at)
        return stated_length(data, at - base)

    def scan(self, at: int, most: int) -> Offsets:
        """Up to `most` adjacent whole frames with sound lengths."""
        starts = []
        while most and at < self.size:
            data, base = self._around(at)
            found = tfrecords.scan(data, at - base, most) + base
            if len(found) == 1:  # the frame may end in a later block
                length = stated_length(data, at - base)
                if length is None or length > MAX_SIZE or at + length + OVERHEAD > self.size:
                    break
                found = np.array([at, at + length + OVERHEAD])
            starts.append(found[:-1])
            at, most = int(found[-1]), most - len(found) + 1
        return np.concatenate([*starts, [at]])

    def find_header(self, at: int, end: int) -> int:
        """The first offset from `at` that has a sound length, or else `end`."""
        while at < end:
            data, base = self._around(at)
            data = data[: end - base + HEAD - 1]
            if (found := tfrecords.find_header(data, at - base)) < len(data):
                return base + found
            at = base + _BLOCK
        return end

    def find(self, text: bytes, at: int) -> int:
        """As `bytes.find`, for a text no longer than a header."""
        while at < self.size:
            base = at - at % _BLOCK
            if (found := self._block(base).find(text, at - base)) >= 0:
                return base + found
            at = base + _BLOCK
        return -1

    def checksum(self, start: int, end: int, crc: int) -> int:
        while start < end:
            data, base = self._around(start)
            crc = crc32c(data[start - base : min(end - base, _BLOCK)], crc)
            start = base + _BLOCK
        return crc

    def is_stored(self, crc: int, at: int) -> bool:
        return _masked(crc) == int.from_bytes(self.read(at, at + 4), "little")

    def payload(self, start: int, end: int) -> bytes | None:
        """That of the frame between these offsets, if its checksum holds."""
        payload = self.read(start + HEAD, end - 4)
        return payload if self.is_stored(crc32c(payload), end - 4) else None


def walk(file: Blocks) -> Iterator[Offsets | Gap]:
    """Account for every byte, in order and in linear time. Payloads remain to be checked."""
    at = searched = 0
    while at < file.size:
        offsets = file.scan(at, RUN)
        at = int(offsets[-1])
        if at == file.size or (len(offsets) > 1 and len(file.scan(at, 1)) > 1):
            yield offsets
            continue
        if len(offsets) > 1 and (last := int(offsets[-2])) >= searched:
            # If bytes went missing from the last frame, it overlaps the records that follow.
            searched = at
            if not file.is_stored(file.checksum(last + HEAD, at - 4, 0), at - 4):
                inner = _overlapped_frame(file, last, at)
                if inner is not None:
                    if len(offsets) > 2:
                        yield offsets[:-1]
                    yield Gap(last, inner)
                    at = inner
                    continue
        if len(offsets) > 1:
            yield offsets
        gap = _gap_at(file, at)
        yield gap
        at = gap.end


def _run_end(file: Blocks, at: int, far_enough: int) -> int:
    while at < far_enough and len(offsets := file.scan(at, 256)) > 1:
        at = int(offsets[-1])
    return at


def _runs(file: Blocks, at: int, end: int) -> Iterator[tuple[int, int]]:
    """Each stretch of adjacent frames that starts before `end`, followed at least that far."""
    while (start := file.find_header(at, end)) < end:
        at = _run_end(file, start, end)
        yield start, at
        at = max(at, start + 1)


def _overlapped_frame(file: Blocks, start: int, end: int) -> int | None:
    """The first frame inside another that can't be part of its payload, since its run goes on."""
    return next((first for first, last in _runs(file, start + HEAD, end) if last >= end), None)


def _gap_at(file: Blocks, start: int) -> Gap:
    size = file.size
    length = file.stated_length(start)
    if size - start < HEAD or (length is not None and length <= MAX_SIZE):
        inner = _overlapped_frame(file, start, size)
        return Gap(start, size, cut=True) if inner is None else Gap(start, inner)
    # If only the header is hurt, the payload's checksum tells where the record ends.
    crc, summed, end = 0, start + HEAD, start + OVERHEAD
    for _ in range(_MOST_INNER_FILES):
        if end > size:
            break
        end = file.find_header(end, size)
        crc, summed = file.checksum(summed, end - 4, crc), end - 4
        if file.is_stored(crc, summed):
            return Gap(start, end, one_record=True)
        end = max(_run_end(file, end, size), end + 1)
    return Gap(start, file.find_header(start + 1, size))
