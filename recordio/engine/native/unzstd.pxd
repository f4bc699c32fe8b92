from libc.stdint cimport int64_t, uint8_t


cdef class Decompressor:
    cdef void *dictionary


# The size that a zstd payload declares, or -1 if that is absent, zero or past the format's limits.
cdef int64_t declared_size(const uint8_t *data, size_t size) noexcept nogil
# Whether the payload expanded to exactly `capacity` bytes.
cdef bint expand(
    void *dictionary, uint8_t *target, size_t capacity, const uint8_t *data, size_t size
) noexcept nogil
