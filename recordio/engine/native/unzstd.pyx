"""Calls the libzstd inside the zstandard package by address.

So a record expands straight into its final buffer, on any thread, with no library to link.
"""

from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy

from recordio.engine.constants import EXPANSION_ALLOWANCE, MAX_EXPANSION, MAX_RECORD_SIZE

ctypedef void (*Release)(void *) noexcept nogil

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_key_t
    int pthread_key_create(pthread_key_t *, Release)
    void *pthread_getspecific(pthread_key_t)
    int pthread_setspecific(pthread_key_t, void *)

ctypedef void *(*CreateContext)() noexcept nogil
ctypedef void *(*CreateDictionary)(const void *, size_t) noexcept nogil
ctypedef uint64_t (*ContentSize)(const void *, size_t) noexcept nogil
ctypedef size_t (*Decompress)(void *, void *, size_t, const void *, size_t, void *) noexcept nogil

cdef CreateContext create_context
cdef CreateDictionary create_dictionary
cdef Release free_dictionary
cdef ContentSize content_size
cdef Decompress decompress
cdef pthread_key_t context_key

cdef uint64_t max_record_size = MAX_RECORD_SIZE
cdef uint64_t max_expansion = MAX_EXPANSION
cdef uint64_t expansion_allowance = EXPANSION_ALLOWANCE


cdef uintptr_t address(str name) except 0:
    from zstandard._cffi import ffi, lib

    return int(ffi.cast("uintptr_t", ffi.addressof(lib, name)))


cdef link():
    global create_context, create_dictionary, free_dictionary, content_size, decompress
    create_context = <CreateContext>address("ZSTD_createDCtx")
    create_dictionary = <CreateDictionary>address("ZSTD_createDDict")
    free_dictionary = <Release>address("ZSTD_freeDDict")
    content_size = <ContentSize>address("ZSTD_getFrameContentSize")
    decompress = <Decompress>address("ZSTD_decompress_usingDDict")
    if pthread_key_create(&context_key, <Release>address("ZSTD_freeDCtx")):
        raise MemoryError


link()


cdef class Decompressor:
    def __cinit__(self, bytes dictionary not None):
        if dictionary:
            self.dictionary = create_dictionary(<const char *>dictionary, len(dictionary))
            if self.dictionary == NULL:
                raise ValueError("not a zstd dictionary")

    def __dealloc__(self):
        free_dictionary(self.dictionary)

    def expand(self, const uint8_t[::1] payload not None):
        cdef int64_t size = declared_size(&payload[0], len(payload)) if len(payload) else -1
        if size < 0:
            return None
        cdef bytes record = bytes(size)
        cdef uint8_t *target = <uint8_t *><char *>record
        return record if expand(self.dictionary, target, size, &payload[0], len(payload)) else None


cdef int64_t declared_size(const uint8_t *data, size_t size) noexcept nogil:
    cdef uint8_t[18] head  # the longest there is. libzstd reads it twice, and a file may change
    if size >= sizeof(head):
        memcpy(head, data, sizeof(head))
    else:
        memcpy(head, data, size)
    cdef uint64_t declared = content_size(head, min(size, sizeof(head)))  # errors are huge numbers
    if 0 < declared <= min(max_record_size, expansion_allowance + max_expansion * size):
        return declared
    return -1


cdef bint expand(
    void *dictionary, uint8_t *target, size_t capacity, const uint8_t *data, size_t size
) noexcept nogil:
    cdef void *context = pthread_getspecific(context_key)
    if context == NULL:
        context = create_context()
        if context == NULL:
            return False
        pthread_setspecific(context_key, context)
    return decompress(context, target, capacity, data, size, dictionary) == capacity
