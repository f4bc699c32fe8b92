# Records that are found and checked only as a kernel takes them, in a single pass.
#
# The walk starts on rows further ahead as it goes, so that the checks and the kernel's work run
# while those are on their way from memory.

cdef enum:
    GROUP = 16
    RING = 4 * GROUP
    # A core awaits only so many cache lines at once, so a frame is asked for in two helpings.
    # The CRC fetches the rest as it goes.
    FIRST_HELPING = 896
    BOTH_HELPINGS = 2304
    MOST_COPIES = 4096
    LARGEST_COPY = 256 * 1024


@cython.final
@cython.no_gc
cdef class Walk(Feed):
    cdef Slots *slots
    cdef const int64_t *positions
    cdef list pinned

    cdef bint visit(self, Py_ssize_t begin, Py_ssize_t end, Take take, void *context) noexcept nogil:
        cdef Row[RING] ring
        cdef Py_ssize_t i, group = begin - 2 * GROUP
        cdef bint scattered = is_scattered(self.positions, self.count)
        cdef int64_t clock = nanoseconds()
        while group < end:
            for i in range(group + 2 * GROUP, min(group + 3 * GROUP, end)):
                if not find_mapped_slot(self.slots, self.positions[i], &ring[i % RING]):
                    return False
            approach(ring, max(group + GROUP, begin), min(group + 2 * GROUP, end))
            for i in range(max(group, begin), min(group + GROUP, end)):
                if not take_row(ring, i, end, take, context):
                    return False
                if scattered and i == group and turned_cold(self.slots, &clock):
                    return False
            group += GROUP
        return True

    cdef list short_copies(self):
        """Allocating as it goes hides that cost too. It keeps the GIL, so only for brief work."""
        if self.count > MOST_COPIES or self.effort > <size_t>self.count * SHORT:
            return None
        cdef list records = PyList_New(self.count)
        if self.visit(0, self.count, place_copy, <void *>records):
            return records
        PyErr_Clear()
        return None


cdef inline void approach(Row *ring, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    """Touch the frames' pages back to back: only then do their page-table walks overlap."""
    cdef Py_ssize_t i
    for i in range(begin, end):
        find_frame(&ring[i % RING])
    for i in range(begin, end):
        prefetch(ring[i % RING].data, 1)
        prefetch(ring[i % RING].data + min(ring[i % RING].extent, <uint32_t>BOTH_HELPINGS), 1)


cdef inline bint take_row(
    Row *ring, Py_ssize_t i, Py_ssize_t end, Take take, void *context
) noexcept nogil:
    cdef Row *row = &ring[i % RING]
    cdef const Row *later = &ring[(i + 2) % RING]
    if i + 2 < end:
        prefetch(later.data, min(later.extent, <uint32_t>FIRST_HELPING))
    read_length(row)
    if row.fault or row.compressed:
        return False
    check_payload(row)
    later = &ring[(i + 1) % RING]
    if i + 1 < end and later.extent > FIRST_HELPING:
        prefetch(
            later.data + FIRST_HELPING, min(later.extent, <uint32_t>BOTH_HELPINGS) - FIRST_HELPING
        )
    return not row.fault and take(context, i, Span(row.data, row.size))


cdef extern from "Python.h" nogil:  # `place_copy` runs with the GIL, though its type can't say so
    void *new_bytes "PyBytes_FromStringAndSize"(const char *data, Py_ssize_t size)
    void set_item "PyList_SET_ITEM"(void *items, Py_ssize_t place, void *item)


cdef bint place_copy(void *records, size_t row, Span payload) noexcept nogil:
    if payload.size > LARGEST_COPY:
        return False
    cdef void *record = new_bytes(<const char *>payload.data, payload.size)
    set_item(records, row, record)
    return record != NULL
