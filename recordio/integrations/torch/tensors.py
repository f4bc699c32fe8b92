"""Arrays to tensors, wherever they lie in a record."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

_SHARED_TYPES = frozenset("?bBhHiIlLqQefdFD")
_NATIVE_TYPES = frozenset(map(np.dtype, _SHARED_TYPES))
_TEXT = frozenset([str, bytes])


def has_torch_type(dtype: Any) -> bool:
    return dtype.char in _SHARED_TYPES and dtype.isbuiltin != 2


def tensor_of(array: Any) -> Any:
    """A tensor on the array's own memory. Text, dates and the like stay as they are."""
    borrowed, dtype = None, array.dtype
    if not has_torch_type(dtype):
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


def to_tensor(leaf: Any) -> Any:
    # A new batch needs none of the checks, which would add a tenth to a small one's time.
    is_new = type(leaf) is np.ndarray and leaf.base is None
    if is_new and leaf.dtype in _NATIVE_TYPES and leaf.flags.behaved:
        return torch.from_numpy(leaf)
    if isinstance(leaf, np.ndarray | np.generic):
        return tensor_of(leaf)
    # A view of a shard can't leave a worker, and the batches must not depend on there being one.
    return bytes(leaf) if type(leaf) is memoryview else leaf


def with_tensors(value: Any, convert: Callable[[Any], Any] = to_tensor) -> Any:
    """A copy of the nesting, with each leaf converted. A list of text counts as one leaf."""
    if isinstance(value, dict):
        converted = value.copy()
        for key, item in value.items():
            converted[key] = with_tensors(item, convert)
        return converted
    kind = type(value)
    if kind is list and _TEXT.issuperset(map(type, value)):
        return convert(value.copy())
    if kind is list or kind is tuple:
        return kind([with_tensors(item, convert) for item in value])
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return kind._make([with_tensors(item, convert) for item in value])
    return convert(value)
