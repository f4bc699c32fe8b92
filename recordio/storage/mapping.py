"""Read-only mappings that hold no descriptor, as Python's own do before 3.13."""

import ctypes
import mmap
import os
import weakref

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MAP_FAILED = ctypes.c_void_p(-1).value
# ctypes builds a class for each array length, which is slow; so all mappings share this one.
_Span = ctypes.c_ubyte * 2**62


def map_file(descriptor: int, size: int) -> memoryview:
    """The file stays mapped for as long as any view of the result lives."""
    if not size:
        return memoryview(b"")
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    span = _Span.from_address(address)
    # Other threads may still be reading at exit.
    weakref.finalize(span, _libc.munmap, address, size).atexit = False
    return memoryview(span).cast("B")[:size].toreadonly()
