# cython: boundscheck=False, wraparound=False
"""Copies the fields of like-shaped msgpack records into the rows of a batch's arrays."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from recordio.engine.native.checksum cimport load32
from recordio.engine.native.intake cimport Intake, move, need
from recordio.engine.native.payloads cimport Feed, Span
from recordio.engine.native.tokens cimport *
from recordio.engine.native.workers cimport Job, end_job, start_job

cdef extern from * nogil:
    """
    #define rio_exchange(place, value) __atomic_exchange_n(place, value, __ATOMIC_RELAXED)
    """
    void *exchange "rio_exchange"(void **place, void *value)

cdef enum:
    MOST_AXES = 8
    LONGEST_TOKEN = 9  # without its body
    BLOCK_SIZE = 16 * 1024

cdef enum Action:
    MATCH, SKIP, COPY_ARRAY, COPY_INTS, COPY_FLOATS, COPY_BOOLS, FIND_TEXT, FIND_BYTES

MAX_AXES = MOST_AXES
ACTIONS = ("match", "skip", "array", "int", "float", "bool", "text", "bytes")


cdef struct Step:
    Action action
    const uint8_t *literal
    size_t literal_size
    int axes
    size_t item_size, row_size
    uint64_t[MOST_AXES] shape  # of a row of the output; while measuring, the largest seen
    bint varies  # whether a record's field may be smaller than that
    Py_buffer output


cdef struct Run:
    Step *steps
    Py_ssize_t step_count
    void *feed
    void *blocks  # texts saved from a fleeting feed. Each block starts with the next one's address
    bint measuring, failed


cdef struct Share:  # one thread's part in a run
    Run *run
    uint8_t *unused  # the rest of its latest block
    size_t room


cdef inline bint save_text(Share *share, Token *token, Intake *intake) noexcept nogil:
    """Move a token's bytes to where they last until the run ends."""
    cdef void **block
    cdef size_t size
    if share.room <= token.size:
        size = token.size + 1 if token.size > BLOCK_SIZE // 4 else BLOCK_SIZE
        block = <void **>malloc(sizeof(void *) + size)
        if block == NULL:
            return False
        block[0] = exchange(&share.run.blocks, block)
        share.unused, share.room = <uint8_t *>(block + 1), size
    move(intake, share.unused, token.data, token.size)
    token.data = share.unused
    share.unused += token.size
    share.room -= token.size
    return True


cdef inline bint same(const uint8_t *first, const uint8_t *second, size_t size) noexcept nogil:
    """For a few bytes, this beats a call to memcmp."""
    cdef size_t i
    for i in range(size):
        if first[i] != second[i]:
            return False
    return True


cdef inline bint take_extent(
    Step *step, int axis, uint64_t extent, size_t row, bint measuring
) noexcept nogil:
    if not measuring:
        return extent == step.shape[axis] or (step.varies and extent < step.shape[axis])
    step.varies |= row > 0 and extent != step.shape[axis]
    step.shape[axis] = max(extent, step.shape[axis]) if row else extent
    return True


cdef const uint8_t *copy_padded(
    const Step *step, const uint64_t *shape, int axis, uint8_t *target, size_t room,
    const uint8_t *data,
) noexcept nogil:
    cdef uint64_t i
    if axis == step.axes - 1:
        memcpy(target, data, shape[axis] * step.item_size)
        return data + shape[axis] * step.item_size
    room //= step.shape[axis]
    for i in range(shape[axis]):
        data = copy_padded(step, shape, axis + 1, target + i * room, room, data)
    return data


cdef inline bint take_array(
    Step *step, Cursor *cursor, size_t row, bint measuring, Intake *intake
) noexcept nogil:
    cdef Token token
    cdef uint64_t[MOST_AXES] shape
    cdef double size = step.item_size  # exact for any size that could match, and can't wrap
    cdef int axis
    # The literal is the extension type, then the dtype's name and the number of axes.
    cdef size_t name_size = step.literal_size - 1, head = name_size + 4 * step.axes
    if read_token(cursor, &token) != EXT or token.integer != step.literal[0] or token.size < head:
        return False
    if not same(token.data, step.literal + 1, name_size):
        return False
    for axis in range(step.axes):
        shape[axis] = load32(token.data + name_size + 4 * axis)
        size *= shape[axis]
        if not take_extent(step, axis, shape[axis], row, measuring):
            return False
    if size != token.size - head:
        return False
    if measuring or size == 0:
        return True
    cdef uint8_t *target = <uint8_t *>step.output.buf + row * step.row_size
    if size == step.row_size:
        move(intake, target, token.data + head, step.row_size)
    else:
        need(intake, token.data, token.size)
        copy_padded(step, shape, 0, target, step.row_size, token.data + head)
    return True


cdef inline bint take_numbers(
    Step *step, Cursor *cursor, size_t row, bint measuring, Intake *intake
) noexcept nogil:
    cdef Token token
    cdef uint64_t i, count = 1
    cdef Kind kind = (
        INT if step.action == COPY_INTS else FLOAT if step.action == COPY_FLOATS else BOOL
    )
    if step.axes:
        if read_token(cursor, &token) != LIST:
            return False
        if not take_extent(step, 0, token.size, row, measuring):
            return False
        count = token.size
        need(intake, cursor.at, count * LONGEST_TOKEN)
    cdef uint8_t *target = NULL if measuring else <uint8_t *>step.output.buf + row * step.row_size
    for i in range(count):
        if read_token(cursor, &token) != kind:
            return False
        if measuring:
            continue
        if kind == BOOL:
            target[i] = token.integer
        else:
            memcpy(
                target + 8 * i, <void *>&token.integer if kind == INT else <void *>&token.real, 8
            )
    return True


cdef bint skip_in_pieces(Cursor *cursor, Intake *intake) noexcept nogil:
    """As `skip_value`."""
    cdef Token token
    cdef Kind kind
    cdef uint64_t left = 1
    while left:
        need(intake, cursor.at, LONGEST_TOKEN)
        kind = read_token(cursor, &token)
        if kind == INVALID:
            return False
        if kind == TEXT or kind == BYTES or kind == EXT:
            move(intake, NULL, token.data, token.size)
        left += (token.size if kind == LIST else 2 * token.size if kind == MAP else 0) - 1
    return True


cdef bint take_record(void *context, size_t row, Span payload, Intake *intake) noexcept nogil:
    cdef const Run *run = (<Share *>context).run
    cdef Cursor cursor = Cursor(payload.data, payload.data + payload.size)
    cdef Token token
    cdef Step *step
    cdef Py_ssize_t i
    cdef bint taken
    for i in range(run.step_count):
        step = &run.steps[i]
        need(intake, cursor.at, LONGEST_TOKEN + step.literal_size + 4 * MOST_AXES)
        if step.action == MATCH:
            if <size_t>(cursor.end - cursor.at) < step.literal_size:
                return False
            taken = same(cursor.at, step.literal, step.literal_size)
            cursor.at += step.literal_size
        elif step.action == SKIP:
            taken = skip_value(&cursor) if intake == NULL else skip_in_pieces(&cursor, intake)
        elif step.action == COPY_ARRAY:
            taken = take_array(step, &cursor, row, run.measuring, intake)
        elif step.action < FIND_TEXT:
            taken = take_numbers(step, &cursor, row, run.measuring, intake)
        else:
            taken = read_token(&cursor, &token) == (TEXT if step.action == FIND_TEXT else BYTES)
            if taken and not run.measuring:
                if (<Feed>run.feed).fleeting:
                    taken = save_text(<Share *>context, &token, intake)
                (<Span *>step.output.buf)[row] = Span(token.data, token.size)
        if not taken:
            return False
    return cursor.at == cursor.end


cdef void take_records(void *context, size_t begin, size_t end) noexcept nogil:
    cdef Run *run = <Run *>context
    cdef Share share = Share(run, NULL, 0)
    if not run.failed and not (<Feed>run.feed).visit(begin, end, take_record, &share):
        run.failed = True


cdef class _Pass:
    """One trip of a program over a batch."""

    cdef Run run
    cdef tuple program

    def __cinit__(self, tuple program not None, Feed payloads not None):
        cdef Step *step
        cdef bytes literal
        cdef tuple shape
        self.program = program
        self.run.feed = <void *>payloads
        self.run.steps = step = <Step *>calloc(len(program) + 1, sizeof(Step))
        if step == NULL:
            raise MemoryError
        self.run.step_count = len(program)
        for step.action, literal, step.item_size, shape, step.varies in program:
            step.literal, step.literal_size = <const uint8_t *><const char *>literal, len(literal)
            if len(shape) > MOST_AXES:
                raise ValueError("too many axes")
            step.row_size = step.item_size
            for extent in shape:
                step.shape[step.axes] = extent
                step.row_size *= step.shape[step.axes]
                step.axes += 1
            step += 1

    def __dealloc__(self):
        for i in range(self.run.step_count):
            PyBuffer_Release(&self.run.steps[i].output)
        free(self.run.steps)
        cdef void *block
        while self.run.blocks != NULL:
            block = self.run.blocks
            self.run.blocks = (<void **>block)[0]
            free(block)


def measure(tuple program, Feed payloads not None):
    cdef _Pass trip = _Pass(program, payloads)
    cdef Step *steps = trip.run.steps
    trip.run.measuring = True
    with nogil:
        take_records(&trip.run, 0, payloads.count)
    if trip.run.failed:
        return None
    return [
        (tuple([steps[i].shape[axis] for axis in range(steps[i].axes)]), steps[i].varies)
        for i in range(trip.run.step_count)
    ]


def fill(tuple program, Feed payloads not None, list outputs not None, int threads):
    cdef _Pass trip = _Pass(program, payloads)
    cdef Py_ssize_t i, row, count = payloads.count
    cdef size_t effort = 0
    cdef Step *step
    cdef Span *spans
    cdef Job job
    if len(outputs) != trip.run.step_count:
        raise ValueError("one output is needed for each step")
    for i in range(trip.run.step_count):
        step = &trip.run.steps[i]
        if step.action >= FIND_TEXT:
            step.row_size = sizeof(Span)
            outputs[i] = bytearray(count * sizeof(Span))
        if step.action > SKIP:
            PyObject_GetBuffer(outputs[i], &step.output, PyBUF_WRITABLE)
            if <size_t>step.output.len != count * step.row_size:
                raise ValueError("an output has the wrong size")
            effort += step.output.len

    job.run, job.context, job.count = take_records, &trip.run, count
    with nogil:
        # A payload is in cache once it is checked, so copying it is cheap.
        start_job(&job, payloads.effort + effort // 4, threads)
        end_job(&job, True)
    if trip.run.failed:
        return False

    for i in range(trip.run.step_count):
        step = &trip.run.steps[i]
        spans = <Span *>step.output.buf
        if step.action == FIND_BYTES:
            outputs[i] = [(<const char *>spans[row].data)[:spans[row].size] for row in range(count)]
        elif step.action == FIND_TEXT:
            try:
                outputs[i] = [
                    PyUnicode_DecodeUTF8(<const char *>spans[row].data, spans[row].size, NULL)
                    for row in range(count)
                ]
            except UnicodeDecodeError:
                return False
    return True
