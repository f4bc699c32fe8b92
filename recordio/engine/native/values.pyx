"""Decodes msgpack records. Unlike the msgpack library, it can leave array data where it lies."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t, uint64_t

from recordio.engine.native.payloads cimport Payloads
from recordio.engine.native.tokens cimport *

from recordio.engine.constants import MAX_NESTING

cdef int max_nesting = MAX_NESTING


cdef struct Reading:
    Cursor cursor
    const uint8_t *start
    Py_ssize_t columns_found


@cython.final
cdef class Unpacker:
    cdef object make_array, make_other
    cdef dict columns
    cdef Py_ssize_t column_count
    cdef bint copy

    def __init__(self, make_array, make_other, dict columns, Py_ssize_t column_count, bint copy):
        self.make_array, self.make_other = make_array, make_other
        self.columns, self.column_count = columns, column_count
        self.copy = copy

    def unpack(self, payload):
        cdef Py_buffer view
        PyObject_GetBuffer(payload, &view, PyBUF_SIMPLE)
        try:
            return self.record(<uint8_t *>view.buf, view.len, None if self.copy else payload)
        finally:
            PyBuffer_Release(&view)

    def unpack_all(self, Payloads payloads not None):
        cdef Py_ssize_t i
        return [
            self.record(
                payloads.spans[i].data, payloads.spans[i].size, None if self.copy else payloads[i]
            )
            for i in range(payloads.count)
        ]

    cdef record(self, const uint8_t *data, size_t size, lender):
        cdef Reading reading = Reading(Cursor(data, data + size), data, 0)
        value = self.value(&reading, lender, self.columns, 0)
        if reading.cursor.at != reading.cursor.end:
            raise ValueError("bytes follow the value")
        if reading.columns_found < self.column_count:
            raise KeyError("columns")
        return value

    cdef value(self, Reading *reading, lender, dict columns, int depth):
        cdef Token token
        cdef Kind kind = read_token(&reading.cursor, &token)
        if kind == INT:
            return token.integer
        if kind == TEXT:
            return PyUnicode_DecodeUTF8(<const char *>token.data, token.size, NULL)
        if kind == EXT:
            return self.extension(reading, lender, &token)
        if kind == MAP or kind == LIST:
            if depth >= max_nesting:
                raise ValueError(f"it nests deeper than {max_nesting} levels")
            if kind == MAP:
                return self.mapping(reading, lender, columns, token.size, depth + 1)
            return self.sequence(reading, lender, token.size, depth + 1)
        if kind == BYTES:
            return (<const char *>token.data)[:token.size]
        if kind == FLOAT:
            return token.real
        if kind == BOOL:
            return token.integer != 0
        if kind == UINT64:
            return <uint64_t>token.integer
        if kind == NIL:
            return None
        raise ValueError("it is not msgpack")

    cdef sequence(self, Reading *reading, lender, uint64_t size, int depth):
        cdef Cursor peek = reading.cursor
        cdef Token token
        cdef bint is_tuple = (
            size and read_token(&peek, &token) == EXT
            and token.integer == TUPLE_CODE and token.size == 0
        )
        if is_tuple:
            reading.cursor = peek
        # Grown item by item, as `size` may be a lie.
        items = [self.value(reading, lender, None, depth) for _ in range(size - is_tuple)]
        return tuple(items) if is_tuple else items

    cdef dict mapping(self, Reading *reading, lender, dict columns, uint64_t size, int depth):
        cdef dict fields = {}
        cdef Py_ssize_t found
        for _ in range(size):
            key = self.value(reading, lender, None, depth)
            if columns is None:
                fields[key] = self.value(reading, lender, None, depth)
            elif key not in columns:
                if not skip_value(&reading.cursor):
                    raise ValueError("it is not msgpack")
            else:
                found = reading.columns_found
                inner = columns[key]
                value = self.value(reading, lender, inner, depth)
                reading.columns_found += inner is None
                if reading.columns_found > found:
                    fields[key] = value
        return fields

    cdef extension(self, Reading *reading, lender, const Token *token):
        cdef const char *body = <const char *>token.data
        if token.integer != ARRAY_CODE and token.integer != SCALAR_CODE:
            return self.make_other(token.integer, body[:token.size])
        cdef size_t head = array_head_size(token), at = token.data - reading.start
        if not head:
            raise ValueError("an array's header is cut short")
        if lender is None:
            data = PyByteArray_FromStringAndSize(body + head, token.size - head)
        else:
            data = memoryview(lender)[at + head:at + token.size]
        return self.make_array(token.integer, body[:head], data)


cdef bint fits(Cursor *cursor, int levels) noexcept nogil:
    cdef Token token
    cdef Kind kind = read_token(cursor, &token)
    cdef uint64_t _
    if kind != LIST and kind != MAP:
        return kind != INVALID
    if levels == 0:
        return False
    for _ in range(token.size * (2 if kind == MAP else 1)):
        if not fits(cursor, levels - 1):
            return False
    return True


def nests_within_limit(bytes payload not None):
    cdef const uint8_t *data = <const uint8_t *><const char *>payload
    cdef Cursor cursor = Cursor(data, data + len(payload))
    return fits(&cursor, max_nesting)
