# Reads msgpack one token at a time, never past the end. Shared by values.pyx and collate.pyx.
from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum Kind:
    INVALID, NIL, BOOL, INT, UINT64, FLOAT, TEXT, BYTES, LIST, MAP, EXT

cdef enum:  # as in constants.py
    ARRAY_CODE = 1
    SCALAR_CODE = 2
    TUPLE_CODE = 3


cdef struct Cursor:
    const uint8_t *at
    const uint8_t *end


cdef struct Token:
    int64_t integer  # the value of BOOL, INT and UINT64; the type of EXT
    double real
    const uint8_t *data
    uint64_t size  # bytes at `data`, or the items of a LIST or MAP


cdef inline bint read_number(Cursor *cursor, int width, uint64_t *value) noexcept nogil:
    cdef int i
    if cursor.end - cursor.at < width:
        return False
    value[0] = 0
    for i in range(width):
        value[0] = value[0] << 8 | cursor.at[i]
    cursor.at += width
    return True


cdef inline Kind read_body(Cursor *cursor, Token *token, Kind kind) noexcept nogil:
    if kind == EXT:
        if cursor.at == cursor.end:
            return INVALID
        token.integer = <int8_t>cursor.at[0]
        cursor.at += 1
    if <uint64_t>(cursor.end - cursor.at) < token.size:
        return INVALID
    token.data = cursor.at
    cursor.at += token.size
    return kind


cdef inline Kind read_sized(Cursor *cursor, Token *token, Kind kind, int width) noexcept nogil:
    if not read_number(cursor, width, &token.size):
        return INVALID
    return kind if kind == LIST or kind == MAP else read_body(cursor, token, kind)


cdef inline Kind read_token(Cursor *cursor, Token *token) noexcept nogil:
    cdef uint64_t bits = 0
    cdef uint32_t narrow_bits
    cdef float narrow
    cdef int width
    if cursor.at == cursor.end:
        return INVALID
    cdef uint8_t first = cursor.at[0]
    cursor.at += 1
    if first < 0x80 or first >= 0xE0:
        token.integer = <int8_t>first
        return INT
    if first < 0xA0:
        token.size = first & 15
        return MAP if first < 0x90 else LIST
    if first < 0xC0:
        token.size = first & 31
        return read_body(cursor, token, TEXT)
    if first < 0xC4:
        token.integer = first & 1
        return NIL if first == 0xC0 else INVALID if first == 0xC1 else BOOL
    if first < 0xC7:
        return read_sized(cursor, token, BYTES, 1 << (first - 0xC4))
    if first < 0xCA:
        return read_sized(cursor, token, EXT, 1 << (first - 0xC7))
    if first < 0xCC:
        if not read_number(cursor, 4 if first == 0xCA else 8, &bits):
            return INVALID
        memcpy(&token.real, &bits, 8)
        if first == 0xCA:
            narrow_bits = <uint32_t>bits
            memcpy(&narrow, &narrow_bits, 4)
            token.real = narrow
        return FLOAT
    if first < 0xD4:
        width = 1 << (first & 3)
        if not read_number(cursor, width, &bits):
            return INVALID
        token.integer = <int64_t>bits
        if first < 0xD0:
            return INT if token.integer >= 0 else UINT64
        token.integer = <int64_t>(bits << (64 - 8 * width)) >> (64 - 8 * width)
        return INT
    if first < 0xD9:
        token.size = 1 << (first - 0xD4)
        return read_body(cursor, token, EXT)
    if first < 0xDC:
        return read_sized(cursor, token, TEXT, 1 << (first - 0xD9))
    return read_sized(cursor, token, LIST if first < 0xDE else MAP, 2 << (first & 1))


cdef inline bint skip_value(Cursor *cursor) noexcept nogil:
    cdef Token token
    cdef Kind kind
    cdef uint64_t left = 1
    while left:
        kind = read_token(cursor, &token)
        if kind == INVALID:
            return False
        left += (token.size if kind == LIST else 2 * token.size if kind == MAP else 0) - 1
    return True


cdef inline size_t array_head_size(const Token *token) noexcept nogil:
    """The bytes of an array's dtype and shape, which precede its data; 0 if they don't fit."""
    if token.size < 2:
        return 0
    cdef size_t size = (<const volatile uint8_t *>token.data)[0] + 2  # once: a view may change
    if token.size < size:
        return 0
    size += 4 * (<const volatile uint8_t *>token.data)[size - 1]
    return size if size <= token.size else 0
