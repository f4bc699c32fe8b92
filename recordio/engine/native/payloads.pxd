from libc.stdint cimport uint8_t

from recordio.engine.native.intake cimport Intake


cdef struct Span:
    const uint8_t *data
    size_t size


# With an `intake`, the payload is its image, and `take` must ask for each part before it reads that.
ctypedef bint (*Take)(void *context, size_t row, Span payload, Intake *intake) noexcept nogil


cdef class Feed:
    cdef Py_ssize_t count
    cdef size_t effort  # of visiting all rows, as workers.pxd counts it
    cdef bint fleeting  # whether a payload is gone once `take` returns

    # Passes each row's payload to `take`. False as soon as that or the row's check fails.
    cdef bint visit(self, Py_ssize_t begin, Py_ssize_t end, Take take, void *context) noexcept nogil


cdef class Payloads(Feed):
    cdef Span *spans
    cdef object owner  # keeps the spans' memory alive

    @staticmethod
    cdef Payloads allocate(Py_ssize_t count, object owner)
