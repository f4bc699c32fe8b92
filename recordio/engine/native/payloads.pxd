from libc.stdint cimport uint8_t


cdef struct Span:
    const uint8_t *data
    size_t size


ctypedef bint (*Take)(void *context, size_t row, Span payload) noexcept nogil


cdef class Feed:
    cdef Py_ssize_t count
    cdef size_t effort  # of visiting all rows, as workers.pxd counts it
    cdef bint fleeting  # whether a payload is gone once `take` returns

    # Passes each row's checked payload to `take`. False as soon as either of them fails.
    cdef bint visit(self, Py_ssize_t begin, Py_ssize_t end, Take take, void *context) noexcept nogil


cdef class Payloads(Feed):
    cdef Span *spans
    cdef object owner  # keeps the spans' memory alive

    @staticmethod
    cdef Payloads allocate(Py_ssize_t count, object owner)
