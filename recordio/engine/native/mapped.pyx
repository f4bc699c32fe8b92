"""Reads of mapped files that survive a lost page."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy


cdef extern from "guard.h":
    bint rio_guard_init()
    void rio_guard_arm() noexcept
    void rio_guard_arm_if_due() noexcept
    int rio_guarded(Reading, void *, size_t, size_t, Maps, const void *) noexcept nogil


if not rio_guard_init():
    raise MemoryError
arm = rio_guard_arm
arm_if_due = rio_guard_arm_if_due
guarded = rio_guarded


cdef struct Copy:
    char *target
    const char *source
    size_t size


cdef void run_copy(void *context, size_t begin, size_t end) noexcept nogil:
    cdef Copy *copy = <Copy *>context
    memcpy(copy.target, copy.source, copy.size)


cdef int is_source(const void *owner, const void *address) noexcept nogil:
    cdef const Copy *copy = <const Copy *>owner
    return <size_t>address - <size_t>copy.source < copy.size


def copy_mapped(data):
    cdef Py_buffer view
    cdef Copy copy
    cdef bint whole
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        result = PyBytes_FromStringAndSize(NULL, view.len)
        copy = Copy(PyBytes_AS_STRING(result), <const char *>view.buf, view.len)
        arm()
        if copy.size < 65536:
            whole = guarded(run_copy, &copy, 0, 0, is_source, &copy)
        else:
            with nogil:
                whole = guarded(run_copy, &copy, 0, 0, is_source, &copy)
    finally:
        PyBuffer_Release(&view)
    return result if whole else None
