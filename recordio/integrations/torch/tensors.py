"""Arrays to tensors, wherever they lie in a record."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

_SHARED_TYPES = frozenset("?bBhHiIlLqQefdFD")
# Below this, a worker's pipe is quicker than handing over a piece of shared memory.
_PIPED_BYTES = 64 << 10


def tensor_of(array: Any) -> Any:
    """A tensor on the array's own memory. Text, dates and the like stay as they are."""
    borrowed, dtype = None, array.dtype
    if dtype.char not in _SHARED_TYPES or dtype.isbuiltin == 2:
        # bfloat16 and its kin come from ml_dtypes, under the names that PyTorch gives them.
        borrowed = getattr(torch, dtype.name, None)
        if not isinstance(borrowed, torch.dtype) or not borrowed.is_floating_point:
            return array
    array = np.asarray(array)
    # A tensor can't be read-only: one write to a view of a mapped shard would crash the process.
    if not (array.flags.behaved and dtype.isnative) or min((0, *array.strides)) < 0:
        array = array.astype(dtype.newbyteorder("="), order="C")
    if borrowed:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(borrowed)
    return torch.from_numpy(array)


class _Piped:
    """Leaves a worker as an array, and arrives as a tensor."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor_of, (self._array,)


def tensor_on_arrival(array: Any) -> Any:
    # The queue pickles later, on a thread, and a user's function may reuse its buffer by then.
    return _Piped(array.copy()) if array.nbytes < _PIPED_BYTES else tensor_of(array)


def with_tensors(value: Any, convert: Callable[[Any], Any] = tensor_of) -> Any:
    kind = type(value)
    if kind is str or kind is bytes:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return convert(value)
    if isinstance(value, dict):
        converted = value.copy()
        for key, item in value.items():
            converted[key] = with_tensors(item, convert)
        return converted
    if kind is list or kind is tuple:
        return kind([with_tensors(item, convert) for item in value])
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return kind._make([with_tensors(item, convert) for item in value])
    # A view of a shard can't leave a worker, and the batches must not depend on there being one.
    return bytes(value) if kind is memoryview else value
