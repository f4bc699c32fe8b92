"""TFRecord's frames, and how to walk a file of them even where a length is damaged."""

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio import engine
from recordio.engine.constants import MAX_RECORD_SIZE
from recordio.engine.kernels import crc32c

if TYPE_CHECKING or engine.COMPILED:
    from recordio.engine.native import tfrecords as tfrecords
else:
    from recordio.engine.portable import tfrecords as tfrecords

HEAD = 12
OVERHEAD = 16
MAX_SIZE = MAX_RECORD_SIZE
CUT = "is cut short by the end of the file"
RUN = 16384
"""The most frames that one scan takes."""

_HEADER = struct.Struct("<QI")
# A record may hold TFRecord files. Looking past only so many of them keeps the walk linear.
_MOST_INNER_FILES = 16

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


def walk(data: memoryview) -> Iterator[Offsets | Gap]:
    """Account for every byte, in order and in linear time. Payloads remain to be checked."""
    at = searched = 0
    while at < len(data):
        offsets = tfrecords.scan(data, at, RUN)
        at = int(offsets[-1])
        if at == len(data) or len(tfrecords.scan(data, at, 1)) > 1:
            yield offsets
            continue
        if len(offsets) > 1 and offsets[-2] >= searched:
            # If bytes went missing from the last frame, it overlaps the records that follow.
            searched = at
            if not tfrecords.check(data, offsets[-2:])[1][0]:
                inner = _overlapped_frame(data, int(offsets[-2]), at)
                if inner is not None:
                    if len(offsets) > 2:
                        yield offsets[:-1]
                    yield Gap(int(offsets[-2]), inner)
                    at = inner
                    continue
        if len(offsets) > 1:
            yield offsets
        gap = _gap_at(data, at)
        yield gap
        at = gap.end


def _run_end(data: memoryview, at: int, far_enough: int) -> int:
    while at < far_enough and len(offsets := tfrecords.scan(data, at, 256)) > 1:
        at = int(offsets[-1])
    return at


def _runs(data: memoryview, at: int, end: int) -> Iterator[tuple[int, int]]:
    """Each stretch of adjacent frames that starts before `end`, followed at least that far."""
    while (start := tfrecords.find_header(data[: end + HEAD - 1], at)) < end:
        at = _run_end(data, start, end)
        yield start, at
        at = max(at, start + 1)


def _overlapped_frame(data: memoryview, start: int, end: int) -> int | None:
    """The first frame inside another that can't be part of its payload, since its run goes on."""
    return next((first for first, last in _runs(data, start + HEAD, end) if last >= end), None)


def _gap_at(data: memoryview, start: int) -> Gap:
    size = len(data)
    length = stated_length(data, start)
    if size - start < HEAD or (length is not None and length <= MAX_SIZE):
        inner = _overlapped_frame(data, start, size)
        return Gap(start, size, cut=True) if inner is None else Gap(start, inner)
    # If only the header is hurt, the payload's checksum tells where the record ends.
    crc, summed, end = 0, start + HEAD, start + OVERHEAD
    for _ in range(_MOST_INNER_FILES):
        if end > size:
            break
        end = tfrecords.find_header(data, end)
        crc, summed = crc32c(data[summed : end - 4], crc), end - 4
        if _masked(crc) == int.from_bytes(data[summed:end], "little"):
            return Gap(start, end, one_record=True)
        end = max(_run_end(data, end, size), end + 1)
    return Gap(start, tfrecords.find_header(data, start + 1))
