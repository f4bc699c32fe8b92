from libc.stdint cimport uint8_t


cdef struct Span:
    const uint8_t *data
    size_t size


cdef class Payloads:
    cdef Py_ssize_t count
    cdef Span *spans
    cdef object owner  # keeps the spans' memory alive

    @staticmethod
    cdef Payloads allocate(Py_ssize_t count, object owner)
