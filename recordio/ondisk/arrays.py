"""numpy arrays and scalars as msgpack extensions: a head of dtype and shape, then the data."""

import math
import re
import struct
from functools import lru_cache
from typing import Any

import numpy as np

from recordio.engine.constants import MAX_RECORD_SIZE, Extension
from recordio.errors import import_extra

MAX_AXES = 32

_PLAIN_DTYPE = re.compile(
    r"\|(b1|[iu]1|S\d{1,10})"
    r"|[<>]([iu][248]|f[248]|c8|c16|U\d{1,9}|[Mm]8(\[([1-9]\d{0,8})?([YMWDhms]|[munpfa]s)\])?)",
    re.ASCII,
)
_ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


@lru_cache(maxsize=4096)
def pack_head(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """Raises TypeError, with the reason, for what can't be stored."""
    name = dtype.name if dtype.name in _ML_DTYPES and dtype.isnative else dtype.str
    if name not in _ML_DTYPES and not (_PLAIN_DTYPE.fullmatch(name) and np.dtype(name) == dtype):
        raise TypeError(
            f"the dtype {dtype} isn't plain numbers, times or fixed-width strings; convert it with "
            "astype() or tolist()"
        )
    if len(shape) > MAX_AXES or max(shape, default=0) > MAX_RECORD_SIZE:
        raise TypeError(f"an array is limited to {MAX_AXES} axes, each shorter than 2**31")
    if math.prod(shape) * dtype.itemsize > MAX_RECORD_SIZE:
        raise TypeError("a record must be smaller than 2 GiB")
    if shape and not dtype.itemsize:
        raise TypeError("the items of an array must have a width")
    return struct.pack(
        f"<B{len(name)}sB{len(shape)}I", len(name), name.encode(), len(shape), *shape
    )


@lru_cache(maxsize=4096)
def parse_head(head: bytes) -> tuple[np.dtype[Any], tuple[int, ...], int]:
    """The dtype, the shape, and the size of the data in bytes."""
    name = head[1 : 1 + head[0]].decode("latin-1")
    shape = struct.unpack_from(f"<{head[1 + head[0]]}I", head, 2 + head[0])
    if name in _ML_DTYPES:
        dtype = np.dtype(getattr(import_extra("ml_dtypes", "bfloat16"), name))
    elif _PLAIN_DTYPE.fullmatch(name):
        dtype = np.dtype(name)
    else:
        raise ValueError(f"an array has the unknown dtype {name!r}")
    if len(shape) > MAX_AXES or max(shape, default=0) > MAX_RECORD_SIZE:
        raise ValueError("an array's shape is past the limits")
    if shape and not dtype.itemsize:
        raise ValueError("an array's items have no width")
    return dtype, shape, math.prod(shape) * dtype.itemsize


def make_array(code: int, head: bytes, data: bytearray | memoryview) -> Any:
    """An array over `data`, or a scalar."""
    dtype, shape, size = parse_head(head)
    if len(data) != size:
        raise ValueError(f"an array of shape {shape} and dtype {dtype} has {len(data)} bytes")
    if dtype.kind == "U" and size and np.frombuffer(data, f"{dtype.str[0]}u4").max() > 0x10FFFF:
        raise ValueError("an array of text holds something that is no character")
    array = np.ndarray(shape, dtype, data)
    if code == _ARRAY:
        return array
    if shape:
        raise ValueError("a scalar has a shape")
    # Indexing would drop a string's trailing NULs, which a scalar keeps.
    if dtype.kind == "S":
        return np.bytes_(bytes(data))
    if dtype.kind == "U":
        order = "be" if dtype.str[0] == ">" else "le"
        return np.str_(bytes(data).decode(f"utf-32-{order}", "surrogatepass"))
    return array[()]


_ARRAY = int(Extension.ARRAY)
