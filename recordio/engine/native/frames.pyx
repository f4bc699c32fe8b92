# cython: boundscheck=False, wraparound=False
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from recordio.engine.native.checksum cimport (
    checksum, copy_with_checksum, length_check, load32, load64, record_tag,
)
from recordio.engine.native.payloads cimport Payloads, Span

import numpy as np

cdef enum:
    MAX_SIZE = 0x7FFFFFFF


cdef inline uint8_t *store32(uint8_t *at, uint32_t value) noexcept nogil:
    memcpy(at, &value, 4)
    return at + 4


def pack_frames(
    list payloads not None, bytes compressed not None, uint64_t offset, uint64_t record,
    uint32_t salt,
):
    cdef Payloads sources = Payloads.allocate(len(payloads), tuple(payloads))
    cdef const char *flags = compressed
    cdef size_t total = 0
    cdef Py_ssize_t i
    cdef bytes payload
    if len(compressed) != sources.count:
        raise ValueError("one flag is needed for each payload")
    for i, payload in enumerate(<tuple>sources.owner):
        if len(payload) > MAX_SIZE:
            raise ValueError("a payload is too long")
        sources.spans[i] = Span(<const uint8_t *>PyBytes_AS_STRING(payload), len(payload))
        total += len(payload) + 12

    frames = PyBytes_FromStringAndSize(NULL, total)
    cdef uint8_t *at = <uint8_t *>PyBytes_AS_STRING(frames)
    cdef uint32_t word, crc
    cdef Span span
    with nogil:
        for i in range(sources.count):
            span = sources.spans[i]
            word = span.size | (<uint32_t>(flags[i] != 0) << 31)
            at = store32(store32(at, word), length_check(offset, word))
            crc = copy_with_checksum(0, at, span.data, span.size)
            at = store32(at + span.size, crc ^ record_tag(salt, record + i))
            offset += span.size + 12
    return frames


def scan_frames(const uint8_t[::1] data not None, uint64_t start, Py_ssize_t most, uint64_t base=0):
    found = np.empty((min(most, data.shape[0] // 12), 3), np.int64)
    cdef long long[:, ::1] rows = found
    cdef uint64_t end = data.shape[0], size
    cdef Py_ssize_t count = 0
    cdef const uint8_t *at
    cdef uint32_t word, tag, last_tag = 0
    with nogil:
        while count < rows.shape[0] and start < end and end - start >= 12:
            at = &data[start]
            word = load32(at)
            size = word & MAX_SIZE
            if size > end - start - 12 or load32(at + 4) != length_check(base + start, word):
                break
            tag = load32(at + 8 + size) ^ checksum(0, at + 8, size)
            if count and tag != record_tag(last_tag, 1):
                break
            rows[count, 0] = base + start
            rows[count, 1] = word
            rows[count, 2] = last_tag = tag
            count += 1
            start += size + 12
    return found[:count]


def find_frame(const uint8_t[::1] data not None, uint64_t start, uint64_t base, uint64_t limit):
    cdef uint64_t end = data.shape[0]
    cdef uint32_t word, check
    cdef bint found = False
    with nogil:
        while start < end and end - start >= 8:
            word, check = load32(&data[start]), load32(&data[start + 4])
            if check and base + start + (word & MAX_SIZE) + 12 <= limit:
                found = check == length_check(base + start, word)
                if found:
                    break
            # Zeros are never a check, so a stretch of them is crossed in strides.
            start += 5 if end - start >= 12 and not load64(&data[start + 4]) else 1
    return start if found else None
