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


cdef class Feed:
    cdef bint visit(self, Py_ssize_t begin, Py_ssize_t end, Take take, void *context) noexcept nogil:
        return False

    def __len__(self):
        return self.count


cdef class Payloads(Feed):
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

    cdef bint visit(self, Py_ssize_t begin, Py_ssize_t end, Take take, void *context) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(begin, end):
            if not take(context, row, self.spans[row], NULL):
                return False
        return True

    def __dealloc__(self):
        free(self.spans)

    def __getitem__(self, Py_ssize_t row):
        if not 0 <= row < self.count:
            raise IndexError(row)
        cdef _Window window = _Window.__new__(_Window)
        window.span = self.spans[row]
        window.owner = self.owner
        return memoryview(window)
