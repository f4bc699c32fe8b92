# The stages that one record goes through in gather.pyx. None of them touches Python.

cdef extern from "paging.h" nogil:
    """
    #define rio_publish(flag) __atomic_store_n(flag, 1, __ATOMIC_RELEASE)
    #define rio_is_published(flag) __atomic_load_n(flag, __ATOMIC_ACQUIRE)
    """
    int64_t nanoseconds "rio_nanoseconds"()
    bint went_to_disk "rio_went_to_disk"()
    void will_need "rio_will_need"(const uint8_t *data, size_t size)
    void prefetch "rio_prefetch"(const uint8_t *data, size_t size)
    void prefetch_to_write "rio_prefetch_to_write"(const uint8_t *data, size_t size)
    void publish "rio_publish"(uint8_t *flag)
    bint is_published "rio_is_published"(const uint8_t *flag)

cdef enum:  # as Fault in constants.py
    BAD_OFFSET = 1
    BAD_LENGTH = 2
    CUT = 3
    BAD_CHECKSUM = 4
    BAD_ZSTD = 5

cdef enum:
    MAX_SIZE = 0x7FFFFFFF
    # A raw record up to this size is checked while the next ones are still on their way from
    # memory. Handing it to another core would cost more than checking it.
    SHORT = 1024
    LOOK_AHEAD = 8  # rows: about as many cache lines as a core can await at once
    SPARE_ROWS = 3
    ROWS_PER_TIMING = 32
    SUSPICIOUSLY_SLOW_NS = 50000


cdef struct Slot:
    const uint8_t *data  # the mapped file; NULL if the caller fetches the frames
    const uint8_t *offsets
    const uint8_t *crossings
    void *dictionary
    void *decode
    int64_t shift  # record number minus position
    uint64_t frames_end
    size_t crossing_count
    uint32_t salt
    uint8_t tfrecord, zstd, attached


cdef struct Slots:
    const int64_t *starts
    Slot *each
    Py_ssize_t count
    bint cold  # only a hint, so threads may race on it


cdef struct Row:
    const Slot *slot
    const uint8_t *data  # the frame; after read_length, its payload
    uint8_t *target  # where the record goes; NULL to check it in place
    uint64_t record, offset
    size_t room  # bytes that may be read at `data`
    uint32_t extent  # the frame's size according to the offsets: unchecked, so only for hints
    uint32_t stored, size
    uint8_t compressed, fault, pending


cdef inline bint find_slot(const Slots *slots, int64_t position, Row *row) noexcept nogil:
    if not 0 <= position < slots.starts[slots.count]:
        return False
    cdef Py_ssize_t low = 0, left = slots.count, half
    while left > 1:  # written to compile without a branch, which would be unpredictable
        half = left >> 1
        low = low + half if slots.starts[low + half] <= position else low
        left -= half
    row.slot = &slots.each[low]
    if not is_published(&row.slot.attached):
        return False
    row.record = position + row.slot.shift
    return True


cdef inline bint find_mapped_slot(const Slots *slots, int64_t position, Row *row) noexcept nogil:
    if not find_slot(slots, position, row) or row.slot.data == NULL:
        return False
    prefetch(row.slot.offsets + 4 * row.record, 1)
    return True


cdef inline void find_frame(Row *row) noexcept nogil:
    cdef const Slot *slot = row.slot
    cdef uint32_t low = load32(slot.offsets + 4 * row.record)
    cdef uint64_t high = 0
    while high < slot.crossing_count and load64(slot.crossings + 8 * high) <= row.record:
        high += 1
    row.offset = high << 32 | low
    row.room = slot.frames_end - row.offset if row.offset < slot.frames_end else 0
    row.data = slot.data + (row.offset if row.room else 0)
    row.extent = min(<size_t><uint32_t>(load32(slot.offsets + 4 * row.record + 4) - low), row.room)


cdef inline void prefetch_frame(const Row *row, bint whole) noexcept nogil:
    prefetch(row.data, row.extent if whole and row.extent <= SHORT + 16 else 32)


cdef inline void read_length(Row *row) noexcept nogil:
    row.target = NULL
    row.stored = row.size = row.compressed = 0
    row.fault = parse_head(row)
    row.pending = not row.fault


cdef inline bint is_short(const Row *row) noexcept nogil:
    return row.stored <= SHORT and not row.compressed


cdef inline void check_if_short(Row *row) noexcept nogil:
    if row.pending and is_short(row):
        row.pending = False
        check_payload(row)


cdef inline uint8_t parse_head(Row *row) noexcept nogil:
    cdef size_t head = 12 if row.slot.tfrecord else 8
    cdef uint64_t stored
    cdef int64_t size
    cdef bint compressed = False
    if row.room < head:
        return BAD_OFFSET
    if row.slot.tfrecord:
        stored = load64(row.data)
        if load32(row.data + 8) != tfrecord_mask(checksum(0, row.data, 8)) or stored > MAX_SIZE:
            return BAD_LENGTH
    else:
        stored = load32(row.data)
        if load32(row.data + 4) != length_check(row.offset, stored):
            return BAD_LENGTH
        compressed = stored > MAX_SIZE
        stored &= MAX_SIZE
    if head + stored + 4 > row.room:
        return CUT
    row.data += head
    size = stored
    if compressed:
        size = declared_size(row.data, stored) if row.slot.zstd else -1
        if size < 0:
            row.stored = stored
            return BAD_ZSTD if crc_holds(row, checksum(0, row.data, stored)) else BAD_CHECKSUM
    row.stored, row.size, row.compressed = stored, size, compressed
    return 0


cdef inline bint crc_holds(const Row *row, uint32_t crc) noexcept nogil:
    crc = tfrecord_mask(crc) if row.slot.tfrecord else crc ^ record_tag(row.slot.salt, row.record)
    return crc == load32(row.data + row.stored)


cdef inline void check_payload(Row *row) noexcept nogil:
    cdef uint32_t crc
    if row.target == NULL or row.compressed:
        crc = checksum(0, row.data, row.stored)
    else:
        crc = copy_with_checksum(row.target, row.data, row.stored)
    if not crc_holds(row, crc):
        row.fault = BAD_CHECKSUM
    elif row.compressed:
        if not expand(row.slot.dictionary, row.target, row.size, row.data, row.stored):
            row.fault = BAD_ZSTD


cdef uint64_t stored_size(const Row *rows, Py_ssize_t count) noexcept nogil:
    cdef uint64_t size = 0
    for i in range(count):
        size += rows[i].stored
    return size


cdef void drop_impostors(Row *rows, Py_ssize_t count) noexcept nogil:
    """For a batch larger than its files: crafted offsets can all name one large frame."""
    cdef Row *row
    for i in range(count):
        row = &rows[i]
        if row.pending and not crc_holds(row, checksum(0, row.data, row.stored)):
            row.fault = BAD_CHECKSUM
            row.size = row.compressed = row.pending = 0


cdef inline size_t effort_of(const Row *row) noexcept nogil:
    return (4096 + 8 * <size_t>row.size if row.compressed else row.size) if row.pending else 0


cdef inline void check_row(Row *row) noexcept nogil:
    """Every batch has spare rows at its end, so there are always some to look ahead to."""
    if row[SPARE_ROWS].pending and is_short(&row[SPARE_ROWS]):
        prefetch(row[SPARE_ROWS].data, row[SPARE_ROWS].stored + 4)
    if row[1].pending and not is_short(&row[1]):
        prefetch(row[1].data, min(row[1].stored, 2304))
        if row[1].compressed:
            prefetch_to_write(row[1].target, min(row[1].size, 2048))
    if row.pending:
        check_payload(row)


cdef void check_rows(void *context, size_t begin, size_t end) noexcept nogil:
    cdef Row *rows = <Row *>context
    cdef size_t i
    for i in range(begin, end):
        prefetch(<const uint8_t *>&rows[min(i + 4, end)], sizeof(Row))
        check_row(&rows[i])


cdef inline bint is_scattered(const int64_t *positions, Py_ssize_t count) noexcept nogil:
    return count > 1 and positions[count - 1] - positions[0] != count - 1


cdef inline bint turned_cold(Slots *slots, int64_t *clock) noexcept nogil:
    """Whether the rows since the last reading of the clock were slow because of the disk."""
    cdef int64_t earlier = clock[0]
    clock[0] = nanoseconds()
    if clock[0] - earlier > SUSPICIOUSLY_SLOW_NS and went_to_disk():
        slots.cold = True
        return True
    return False


cdef void request_frames(const Row *rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        will_need(rows[i].data, rows[i].extent)


cdef bint locate_mapped(
    Slots *slots, const int64_t *positions, Row *rows, Py_ssize_t count, int threads
) noexcept nogil:
    """Take each row as far as its length. False if a position's shard isn't attached.

    Scattered reads from disk are many times faster if all are requested before the first is
    awaited. That costs a system call each, so it is done only while pages prove cold. Runs of
    consecutive records are left to the kernel's own read-ahead.
    """
    cdef Py_ssize_t i
    cdef bint scattered = is_scattered(positions, count)
    # A long run is a scan, whose checks the pool can do while the caller uses the run before.
    cdef bint in_passing = scattered or threads == 1 or count < 1024
    cdef bint requested = scattered and slots.cold
    for i in range(count):
        if not find_mapped_slot(slots, positions[i], &rows[i]):
            return False
        if requested:
            will_need(rows[i].slot.offsets + 4 * rows[i].record, 8)
    for i in range(count):
        find_frame(&rows[i])
    if requested:
        request_frames(rows, count)
        slots.cold = went_to_disk()
    cdef int64_t clock = nanoseconds()
    cdef Py_ssize_t ahead = LOOK_AHEAD if in_passing else 3 * LOOK_AHEAD
    for i in range(min(count, ahead)):
        prefetch_frame(&rows[i], in_passing)
    for i in range(count):
        if scattered and i + ahead < count:
            prefetch_frame(&rows[i + ahead], in_passing)
        elif not scattered:
            prefetch(rows[i].data + 2048, 256)
        read_length(&rows[i])
        if in_passing:
            check_if_short(&rows[i])
        if scattered and not requested and i % ROWS_PER_TIMING == 0 and turned_cold(slots, &clock):
            requested = True
            request_frames(rows + i + 1, count - i - 1)
    return True
