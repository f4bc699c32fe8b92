"""An iterator over one list after another, so that `next` runs no Python frame per record."""


cdef class ListCursor:
    cdef public list _items
    cdef public Py_ssize_t _taken

    def __cinit__(self):
        self._items = []

    def __iter__(self):
        return self

    def __next__(self):
        while self._taken >= len(self._items):
            self._refill()
        self._taken += 1
        return self._items[self._taken - 1]
