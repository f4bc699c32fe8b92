"""Finds a shard's intact frames and their record numbers, in one pass and in linear time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio.engine.constants import COMPRESSED_BIT, FRAME_HEAD, FRAME_OVERHEAD, TAG_STEP
from recordio.engine.kernels import crc32c, find_frame, scan_frames
from recordio.ondisk.shard import MAX_RECORDS, Read
from recordio.recovery.shard_ends import BLOCK, ShardEnds
from recordio.recovery.spans import STRIDE, SpanChecksums

_UNSTEP = pow(TAG_STEP, -1, 2**32)
_MOST_FRAMES = 32768
_SMALL = 2 * STRIDE
# A bad payload gives a random number. One in a million of those lands this close to the last.
_CREDIBLE_JUMP = 4096


def record_number(tag: int, salt: int) -> int:
    return (tag - salt) * _UNSTEP % 2**32


class Head(NamedTuple):
    """A frame whose length check holds. Its payload may be bad."""

    start: int
    end: int
    tag: int


class FrameRun(NamedTuple):
    """Intact frames, back to back. `data` holds them, and begins at byte `base` of the file."""

    data: bytes
    base: int
    first: int
    offsets: NDArray[np.int64]
    words: NDArray[np.int64]

    @property
    def start(self) -> int:
        return int(self.offsets[0])

    @property
    def end(self) -> int:
        return int(self.offsets[-1] + self.words[-1] % COMPRESSED_BIT) + FRAME_OVERHEAD


class Scanner:
    """Goes forward only. `read_block` gets the large reads, which come in the file's order."""

    def __init__(self, shard: ShardEnds, read_block: Read) -> None:
        self._shard = shard
        self._read_block = read_block
        self._limit = shard.trailer.frames_end if shard.trailer else shard.size
        self._data, self._base = b"", 0
        self._summed = 0
        """Where the last large payload that was summed directly ends. No two of those overlap."""
        self._spans: SpanChecksums | None = None

    def first_pair(self) -> Head | None:
        """With no salt known, the first frame that its neighbour vouches for."""
        at = 0
        while head := self._next_head(at, None):
            if self._has_successor(head):
                return head
            at = head.start + 1
        return None

    def runs(self, start: int, salt: int, records: int | None) -> Iterator[FrameRun]:
        """The frames from `start`, where record 0 belongs."""
        at, expected = start, 0
        chain = (start, 0)  # where the lengths of bad frames put the next one, and its number
        while head := self._next_head(at, chain[0]):
            number = record_number(head.tag, salt)
            room = (head.start - start) // FRAME_OVERHEAD
            stop = MAX_RECORDS if records is None else records
            in_reach = expected + (head.start > start) <= number <= min(expected + room, stop - 1)
            if in_reach and self._is_vouched_for(head, number, expected, chain):
                run = self._run(head, number, min(stop - number, _MOST_FRAMES))
                yield run
                at = start = run.end
                expected = number + len(run.offsets)
                chain = (start, expected)
            else:
                if head.start == chain[0]:
                    chain = (head.end, chain[1] + 1)
                at = head.start + 1  # its length may be another shard's, or hold by chance

    def _is_vouched_for(
        self, head: Head, number: int, expected: int, chain: tuple[int, int]
    ) -> bool:
        """After a gap many numbers are possible, so a tag alone doesn't prove a payload."""
        if (head.start, number) == chain or self._shard.lists(number, head.start):
            return True
        if self._has_successor(head):
            return True
        unopposed = head.start != chain[0] and not self._shard.offsets_hold
        return unopposed and number - expected <= _CREDIBLE_JUMP

    def _has_successor(self, head: Head) -> bool:
        lead = self._bytes(head.end, FRAME_HEAD)
        if find_frame(lead, 0, head.end, self._limit) is None:
            return False
        return record_number(self._head(head.end, lead, False).tag, head.tag) == 1

    def _next_head(self, at: int, awaited: int | None) -> Head | None:
        while at + FRAME_OVERHEAD <= self._limit:
            self._load(at, FRAME_HEAD)
            place = find_frame(self._data, at - self._base, self._base, self._limit)
            if place is not None:
                start = self._base + place
                return self._head(start, self._bytes(start, 4), start == awaited, advance=True)
            at = self._base + len(self._data) - FRAME_HEAD + 1
        return None

    def _head(self, start: int, lead: bytes, awaited: bool, advance: bool = False) -> Head:
        size = int.from_bytes(lead[:4], "little") % COMPRESSED_BIT
        payload, end = start + FRAME_HEAD, start + size + FRAME_OVERHEAD
        if size <= _SMALL:
            crc = crc32c(self._bytes(payload, size))
        elif advance and start >= self._summed and (awaited or size < BLOCK):
            self._summed = end
            self._load(start, end - start)
            crc = crc32c(memoryview(self._data)[payload - self._base :][:size])
        else:
            self._spans = self._spans or SpanChecksums(self._shard.read, self._base)
            crc = self._spans.of(payload, payload + size)
        return Head(start, end, crc ^ int.from_bytes(self._bytes(end - 4, 4), "little"))

    def _run(self, head: Head, number: int, most: int) -> FrameRun:
        self._load(head.start, head.end - head.start)
        # The kernel sums the frame that ends its run. Amid doubtful heads, keep that one small.
        end = head.end + _SMALL if head.end < self._summed else self._limit
        view = memoryview(self._data)[: min(end, self._limit) - self._base]
        rows = scan_frames(view, head.start - self._base, most, self._base)
        return FrameRun(self._data, self._base, number, rows[:, 0], rows[:, 1])

    def _load(self, start: int, size: int) -> None:
        if not self._base <= start <= self._base + len(self._data) - size:
            size = min(max(size, BLOCK), self._limit - start)
            self._data, self._base = self._read_block(start, size), start

    def _bytes(self, start: int, size: int) -> bytes:
        place = start - self._base
        if 0 <= place <= len(self._data) - size:
            return self._data[place : place + size]
        return self._shard.read(start, size)
