"""A batch of byte strings that kernels pass to each other with no Python object for each."""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from libc.stdlib cimport calloc, free


cdef class _Window:
    """Lends one span to a memoryview."""

    cdef Span span
    cdef object owner

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, <void *>self.span.data, self.span.size, 1, flags)


cdef class Payloads:
    @staticmethod
    cdef Payloads allocate(Py_ssize_t count, object owner):
        cdef Payloads self = Payloads.__new__(Payloads)
        self.spans = <Span *>calloc(count + 1, sizeof(Span))
        if self.spans == NULL:
            raise MemoryError
        self.count = count
        self.owner = owner
        return self

    @staticmethod
    def of(buffers):
        cdef list views = [memoryview(buffer).cast("B") for buffer in buffers]
        cdef Payloads self = Payloads.allocate(len(views), views)
        cdef Py_buffer *view
        for row in range(self.count):
            view = PyMemoryView_GET_BUFFER(views[row])
            self.spans[row] = Span(<const uint8_t *>view.buf, view.len)
        return self

    def __dealloc__(self):
        free(self.spans)

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t row):
        if not 0 <= row < self.count:
            raise IndexError(row)
        if self.check != NULL and not self.check(self.rows, row):
            raise ValueError("the record is damaged")
        cdef _Window window = _Window.__new__(_Window)
        window.span = self.spans[row]
        window.owner = self.owner
        return memoryview(window)
