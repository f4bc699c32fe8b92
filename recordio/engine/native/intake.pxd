# Takes a long payload out of a mapping piece by piece, so that a large field needs only one copy.
#
# Each byte is loaded once, into the CRC and to its destination. What a kernel parses goes to the
# same offset in `image`. A field's body may go to the kernel's output instead, or nowhere, and
# leaves a hole in `image`. The feed compares the CRC afterwards, and fails the batch if it is wrong.
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from recordio.engine.native.checksum cimport checksum, copy_with_checksum


cdef struct Intake:
    const uint8_t *source
    uint8_t *image
    size_t done, size
    uint32_t crc


cdef inline void need(Intake *intake, const uint8_t *at, size_t size) noexcept nogil:
    """Before parsing up to `size` bytes at a place in the image. NULL means that all is there."""
    if intake == NULL:
        return
    cdef size_t done = intake.done, end = at - intake.image + size
    if end > done:
        intake.done = min(end + 256, intake.size)
        intake.crc = copy_with_checksum(
            intake.crc, intake.image + done, intake.source + done, intake.done - done
        )


cdef inline void move(Intake *intake, uint8_t *target, const uint8_t *at, size_t size) noexcept nogil:
    """Copy a body to `target`, or pass over it if that is NULL. What precedes it must be done."""
    cdef size_t there = size
    if intake != NULL:
        there = min(size, <size_t>(intake.image + intake.done - at))
    if target != NULL:
        memcpy(target, at, there)
    if there == size:
        return
    cdef const uint8_t *rest = intake.source + intake.done
    if target == NULL:
        intake.crc = checksum(intake.crc, rest, size - there)
    else:
        intake.crc = copy_with_checksum(intake.crc, target + there, rest, size - there)
    intake.done += size - there
