# cython: boundscheck=False, wraparound=False
"""Finds, checks and copies a batch of records, from any number of shards, in one call.

Each stage runs over the whole batch before the next begins, so that its cache misses overlap. The
commonest batches take the shorter way of gather_walk.pxi, and come here if it fails.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_Clear
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc

from recordio.engine.native.checksum cimport (
    checksum, copy_with_checksum, length_check, load32, load64, record_tag, tfrecord_mask,
)
from recordio.engine.native.payloads cimport Feed, Payloads, Span, Take
from recordio.engine.native.unzstd cimport Decompressor, declared_size, expand
from recordio.engine.native.workers cimport Job, end_job, start_job

include "gather_rows.pxi"
include "gather_walk.pxi"


cdef const uint8_t *pin(object buffer, list pinned, size_t *size) except? NULL:
    """The address of a buffer, which stays valid while `pinned` lives."""
    view = memoryview(buffer).cast("B")
    pinned.append(view)
    size[0] = PyMemoryView_GET_BUFFER(view).len
    return <const uint8_t *>PyMemoryView_GET_BUFFER(view).buf


cdef size_t MOST_HEAP_KEPT = 31 * 1024 * 1024
cdef size_t heap_kept = 256 * 1024


cdef void keep_heap(size_t size) noexcept:
    """Stop glibc from giving a freed batch back to the kernel, only to fault it in for the next.

    Those faults cost several times the copy. glibc keeps twice the largest block that it has seen
    freed, up to 32 MiB, so we show it one. Other allocators just see an unused block.
    """
    global heap_kept
    size = min(size, MOST_HEAP_KEPT)
    if size > heap_kept:
        heap_kept = min(2 * size, MOST_HEAP_KEPT)
        PyMem_RawFree(PyMem_RawMalloc(heap_kept))


@cython.final
@cython.no_gc
cdef class Table:
    cdef Slots slots
    cdef list pinned
    cdef uint64_t attached_size, mapped_records
    cdef bint any_zstd

    def __cinit__(self, boundaries):
        cdef size_t size
        self.pinned = []
        self.slots.starts = <const int64_t *>pin(boundaries.astype("int64"), self.pinned, &size)
        self.slots.count = len(boundaries) - 1
        self.slots.each = <Slot *>calloc(len(boundaries), sizeof(Slot))
        if self.slots.each == NULL or self.slots.count < 0:
            raise MemoryError

    def __dealloc__(self):
        free(self.slots.each)

    def attach(self, Py_ssize_t number, int64_t skip, layout, data=None, offsets=None, decode=None):
        if not 0 <= number < self.slots.count or skip < 0:
            raise IndexError(number)
        cdef Slot slot
        cdef size_t size = 0
        cdef Decompressor decompressor = layout.decompressor
        slot.shift = skip - self.slots.starts[number]
        slot.frames_end = layout.frames_end
        slot.salt = layout.salt
        slot.tfrecord = layout.tfrecord
        slot.zstd = decompressor is not None
        slot.dictionary = decompressor.dictionary if slot.zstd else NULL
        self.pinned.append(decompressor)
        slot.crossings = pin(layout.crossings, self.pinned, &size)
        slot.crossing_count = size // 8
        self.pinned.append(decode)
        slot.decode = <void *>decode
        slot.data = slot.offsets = NULL
        if data is not None:
            slot.data = pin(data, self.pinned, &size)
            if size < slot.frames_end:
                raise ValueError("the frames end past the data")
            slot.offsets = pin(offsets, self.pinned, &size)
            if <int64_t>(size // 4) <= self.slots.starts[number + 1] + slot.shift:
                raise ValueError("too few offsets")
        slot.attached = False
        if not self.slots.each[number].attached:  # other threads may be reading it
            self.slots.each[number] = slot
            self.attached_size += slot.frames_end
            self.mapped_records += size // 4 if data is not None else 0
            self.any_zstd |= slot.zstd
            publish(&self.slots.each[number].attached)

    def get(self, position):
        cdef Row row
        cdef int overflow  # which gives -1, and no slot has that
        cdef int64_t at = PyLong_AsLongLongAndOverflow(position, &overflow)
        if not find_mapped_slot(&self.slots, at, &row):
            return None
        find_frame(&row)
        prefetch(row.data, min(row.extent, <uint32_t>SHORT))
        read_length(&row)
        if row.fault:
            return None
        record = PyBytes_FromStringAndSize(NULL, row.size)
        row.target = <uint8_t *>PyBytes_AS_STRING(record)
        if row.size < 32768:
            check_payload(&row)
        else:
            with nogil:
                check_payload(&row)
        if row.fault:
            return None
        decode = <object>row.slot.decode
        try:
            return record if decode is None else decode(record)
        except (ValueError, TypeError):
            return None

    cpdef Walk walk(self, positions):
        cdef size_t size = 0
        if self.any_zstd or not self.mapped_records or not len(positions):
            return None
        cdef Walk walk = Walk.__new__(Walk)
        walk.slots, walk.pinned = &self.slots, [self]
        walk.positions = <const int64_t *>pin(positions, walk.pinned, &size)
        walk.count = size // 8
        walk.effort = walk.count * (self.attached_size // self.mapped_records)
        return None if self.slots.cold and is_scattered(walk.positions, walk.count) else walk

    def gather(self, positions, int threads, bint copy, fetched=None):
        cdef Py_buffer view
        cdef Batch batch = Batch.__new__(Batch)
        cdef bint found
        cdef Walk walk = self.walk(positions) if copy and fetched is None else None
        if walk is not None and is_scattered(walk.positions, walk.count):
            batch.result = walk.short_copies()
            if batch.result is not None:
                return batch
        batch.pinned = [self]
        PyObject_GetBuffer(positions, &view, PyBUF_SIMPLE)
        try:
            batch.reserve(view.len // 8)
            if fetched is None:
                with nogil:
                    found = locate_mapped(
                        &self.slots, <int64_t *>view.buf, batch.rows, batch.count, threads
                    )
            else:
                found = self.locate_fetched(<int64_t *>view.buf, batch, fetched[0], fetched[1])
        finally:
            PyBuffer_Release(&view)
        if not found:
            return None
        if stored_size(batch.rows, batch.count) > self.attached_size:
            with nogil:
                drop_impostors(batch.rows, batch.count)
        batch.start(threads, copy)
        return batch

    cdef int locate_fetched(
        self, const int64_t *positions, Batch batch, buffer, const int64_t[:, ::1] places
    ) except -1:
        cdef size_t size = 0
        cdef const uint8_t *data = pin(buffer, batch.pinned, &size)
        cdef Row *row
        cdef Py_ssize_t i
        if places.shape[0] != batch.count or places.shape[1] != 3:
            raise ValueError("one place is needed for each position")
        for i in range(batch.count):
            row = &batch.rows[i]
            if not find_slot(&self.slots, positions[i], row):
                return False
            if not 0 <= places[i, 1] <= places[i, 2] <= <int64_t>size:
                raise ValueError("a place lies outside the buffer")
            row.offset = places[i, 0]
            row.data = data + places[i, 1]
            row.room = row.extent = places[i, 2] - places[i, 1]
            read_length(row)
            check_if_short(row)
        return True


@cython.final
@cython.no_gc  # the collector must not free the targets while threads write to them
cdef class Batch:
    cdef Row *rows
    cdef Py_ssize_t count
    cdef Job job
    cdef bint running
    cdef list pinned
    cdef object result

    cdef int reserve(self, Py_ssize_t count) except -1:
        self.rows = <Row *>malloc((count + SPARE_ROWS) * sizeof(Row))
        if self.rows == NULL:
            raise MemoryError
        self.count = count
        for i in range(SPARE_ROWS):
            self.rows[count + i].pending = False
        return 0

    cdef int start(self, int threads, bint copy) except -1:
        cdef size_t effort = 0, size = 0
        cdef Py_ssize_t i
        for i in range(self.count):
            effort += effort_of(&self.rows[i])
            size += self.rows[i].size
        keep_heap(size)
        self.result = self.new_records() if copy else self.new_payloads()
        self.job.run = check_rows
        self.job.context = self.rows
        self.job.count = self.count if effort else 0
        start_job(&self.job, effort, threads)
        self.running = True
        return 0

    cdef list new_records(self):
        cdef list records = PyList_New(self.count)
        cdef Row *row
        cdef Py_ssize_t i
        for i in range(self.count):
            row = &self.rows[i]
            if is_short(row):
                record = PyBytes_FromStringAndSize(<char *>row.data, row.size)
            else:
                record = PyBytes_FromStringAndSize(NULL, row.size)
                row.target = <uint8_t *>PyBytes_AS_STRING(record)
            Py_INCREF(record)
            PyList_SET_ITEM(records, i, record)
        return records

    cdef Payloads new_payloads(self):
        """Raw records stay where they lie; compressed ones share one new buffer."""
        cdef size_t expanded = 0
        cdef Py_ssize_t i
        cdef Row *row
        for i in range(self.count):
            expanded += self.rows[i].size if self.rows[i].compressed else 0
        arena = PyBytes_FromStringAndSize(NULL, expanded)
        cdef uint8_t *unused = <uint8_t *>PyBytes_AS_STRING(arena)
        cdef Payloads payloads = Payloads.allocate(self.count, (self.pinned, arena))
        for i in range(self.count):
            row = &self.rows[i]
            payloads.spans[i] = Span(row.data, row.size)
            if row.compressed:
                payloads.spans[i].data = row.target = unused
                unused += row.size
        return payloads

    def finish(self):
        cdef Py_ssize_t i
        cdef dict faults = {}
        if self.result is None:
            raise ValueError("the batch is already finished")
        result, self.result = self.result, None
        self.running = False
        if self.job.count:
            with nogil:
                end_job(&self.job, True)
        for i in range(self.count):
            if self.rows[i].compressed:
                # Another core may have written it, and fetching many at once hides the delay.
                prefetch_to_write(
                    self.rows[i].target - 48, min(self.rows[i].size, <uint32_t>SHORT) + 48
                )
            if self.rows[i].fault:
                faults[i] = (self.rows[i].fault, self.rows[i].offset)
                if type(result) is list:
                    result[i] = b""
                else:
                    (<Payloads>result).spans[i].size = 0
        return result, faults

    def __dealloc__(self):
        if self.running:
            end_job(&self.job, False)
        free(self.rows)
