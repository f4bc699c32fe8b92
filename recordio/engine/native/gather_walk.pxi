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
