import struct
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio.engine.constants import COMPRESSED_BIT, MAX_RECORD_SIZE, Fault
from recordio.engine.portable.checksum import crc32c, length_check, record_tag, tfrecord_mask
from recordio.engine.portable.payloads import Payloads


class _Slot(NamedTuple):
    shift: int
    layout: Any
    data: Any
    offsets: Any
    decode: Any


def _check(layout: Any, record: int, offset: int, frame: memoryview) -> bytes | memoryview | Fault:
    """The record in the frame that `frame` starts with."""
    head = 12 if layout.tfrecord else 8
    if len(frame) < head:
        return Fault.OFFSET
    word, check = struct.unpack_from("<QI" if layout.tfrecord else "<II", frame)
    if layout.tfrecord:
        if check != tfrecord_mask(crc32c(frame[:8])) or word > MAX_RECORD_SIZE:
            return Fault.LENGTH
    elif check != length_check(offset, word):
        return Fault.LENGTH
    end = head + word % COMPRESSED_BIT
    if end + 4 > len(frame):
        return Fault.CUT
    payload = frame[head:end]
    crc = crc32c(payload)
    crc = tfrecord_mask(crc) if layout.tfrecord else crc ^ record_tag(layout.salt, record)
    if (crc,) != struct.unpack_from("<I", frame, end):
        return Fault.CHECKSUM
    if word < COMPRESSED_BIT:
        return payload
    return (layout.decompressor and layout.decompressor.expand(payload)) or Fault.ZSTD


class Batch(NamedTuple):
    records: Any
    faults: dict[int, tuple[int, int]]

    def finish(self) -> tuple[Any, dict[int, tuple[int, int]]]:
        return self.records, self.faults


class Table:
    def __init__(self, boundaries: NDArray[np.int64]) -> None:
        self._starts: list[int] = boundaries.tolist()
        self._slots: dict[int, _Slot] = {}

    def attach(
        self,
        number: int,
        skip: int,
        layout: Any,
        data: memoryview | None = None,
        offsets: memoryview | None = None,
        decode: Callable[[bytes], Any] | None = None,
    ) -> None:
        shift = skip - self._starts[number]
        self._slots.setdefault(number, _Slot(shift, layout, data, offsets, decode))

    def get(self, position: int) -> Any | None:
        slot = self._slots.get(bisect_right(self._starts, position) - 1)
        batch = slot and self.gather(np.array([position], np.int64), 1, True)
        if not slot or not batch or batch.faults:
            return None
        try:
            return slot.decode(batch.records[0]) if slot.decode else batch.records[0]
        except (ValueError, TypeError):
            return None

    def walk(self, positions: NDArray[np.int64]) -> None:
        """There is no portable kernel to feed."""

    def gather(
        self,
        positions: NDArray[np.int64],
        threads: int,
        copy: bool,
        fetched: tuple[memoryview, NDArray[np.int64]] | None = None,
    ) -> Batch | None:
        records: list[bytes | memoryview] = []
        faults = {}
        for row, position in enumerate(positions.tolist()):
            slot = self._slots.get(bisect_right(self._starts, position) - 1)
            if slot is None or (fetched is None and slot.data is None):
                return None
            record = position + slot.shift
            if fetched is None:
                high = sum(
                    at <= record for (at,) in struct.iter_unpack("<Q", slot.layout.crossings)
                )
                offset = high << 32 | struct.unpack_from("<I", slot.offsets, 4 * record)[0]
                frame = slot.data[offset : slot.layout.frames_end]
            else:
                offset, start, end = fetched[1][row].tolist()
                frame = fetched[0][start:end]
            result = _check(slot.layout, record, offset, frame)
            if isinstance(result, Fault):
                faults[row] = (int(result), offset)
                result = b""
            records.append(result)
        return Batch(list(map(bytes, records)) if copy else Payloads.of(records), faults)
