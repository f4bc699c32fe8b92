from libc.stdint cimport uint8_t


cdef struct Span:
    const uint8_t *data
    size_t size


cdef class Payloads:
    cdef Py_ssize_t count
    cdef Span *spans
    cdef object owner  # keeps the spans' memory alive
    # Unless it is NULL, a span may be read only once this has returned true for its row.
    cdef bint (*check)(void *rows, size_t row) noexcept nogil
    cdef void *rows
    cdef size_t check_effort

    @staticmethod
    cdef Payloads allocate(Py_ssize_t count, object owner)
