# Records that are found and checked only as a kernel takes them, in a single pass.
#
# Each step of the walk starts a stage for rows further ahead, so that the checks and the kernel's
# work run while those are on their way from memory.

cdef enum:
    RING = 32
    OFFSET_AHEAD = 24
    HEAD_AHEAD = 10
    FRAME_AHEAD = 3
    MOST_PREFETCHED = 2304  # the CRC fetches the rest as it goes


@cython.final
@cython.no_gc
cdef class Walk(Feed):
    cdef Slots *slots
    cdef const int64_t *positions
    cdef list pinned

    cdef bint visit(self, Py_ssize_t begin, Py_ssize_t end, Take take, void *context) noexcept nogil:
        cdef Row[RING] ring
        cdef Row *row
        cdef Py_ssize_t i
        cdef bint scattered = is_scattered(self.positions, self.count)
        cdef int64_t clock = nanoseconds()
        for i in range(begin - OFFSET_AHEAD, end):
            if i + OFFSET_AHEAD < end:
                row = &ring[(i + OFFSET_AHEAD) % RING]
                if not find_mapped_slot(self.slots, self.positions[i + OFFSET_AHEAD], row):
                    return False
            if begin <= i + HEAD_AHEAD < end:
                row = &ring[(i + HEAD_AHEAD) % RING]
                find_frame(row)
                prefetch(row.data, 1)
            if begin <= i + FRAME_AHEAD < end:
                row = &ring[(i + FRAME_AHEAD) % RING]
                prefetch(row.data, min(row.extent, <uint32_t>MOST_PREFETCHED))
            if i < begin:
                continue
            row = &ring[i % RING]
            read_length(row)
            if row.fault or row.compressed:
                return False
            check_payload(row)
            if row.fault or not take(context, i, Span(row.data, row.size)):
                return False
            if scattered and (i - begin) % ROWS_PER_TIMING == 0 and turned_cold(self.slots, &clock):
                return False
        return True
