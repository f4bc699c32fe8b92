"""Carries arrays from a worker to the training process, through shared memory that is reused.

PyTorch makes a new piece of shared memory for each tensor, which takes ten times as long as
reading a small batch. Here a worker copies arrays into a slot, and the loop copies them out.
"""

import itertools
import mmap
import os
import tempfile
import weakref
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
import torch

from recordio.integrations.torch.tensors import has_torch_type, tensor_of, to_tensor

SLOT_BYTES = 4 << 20
# An array that finds no room in the slot goes through the pipe if it is smaller than this.
_PIPED_BYTES = 64 << 10
_ALIGNMENT = 64
_SCALARS = frozenset([int, float, bool, type(None)])

_numbers = itertools.count()
_by_number: "weakref.WeakValueDictionary[int, Slots]" = weakref.WeakValueDictionary()


class Slots:
    """Shared with the workers that start after it is made. Unused slots take no memory."""

    def __init__(self, number: int, descriptor: int) -> None:
        self.number = number
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self.memory = mmap.mmap(descriptor, 0)

    @classmethod
    def create(cls, count: int) -> "Slots":
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("recordio")  # not limited by a container's small /dev/shm
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, count * SLOT_BYTES)
        slots = cls(next(_numbers), descriptor)
        _by_number[slots.number] = slots
        return slots

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_spawned_worker, (self.number, DupFd(self._descriptor))


def _in_spawned_worker(number: int, duplicate: Any) -> Slots:
    return Slots(number, duplicate.detach())


class _InSlot:
    """Stands for an array until the loop takes its step, so that the copy is fresh in the cache."""

    def __init__(self, number: int, offset: int, dtype: Any, shape: tuple[int, ...]) -> None:
        self._place = number, offset, dtype, shape

    def __reduce__(self) -> tuple[Any, ...]:
        return _InSlot, self._place

    def _view(self) -> Any:
        number, offset, dtype, shape = self._place
        return np.ndarray(shape, dtype, _by_number[number].memory, offset)

    def copy(self) -> Any:
        return tensor_of(self._view().copy())

    def pin_memory(self) -> Any:
        """DataLoader calls this on its own thread, if it was asked to pin."""
        return tensor_of(self._view()).pin_memory()


def out_of_slot(leaf: Any) -> Any:
    return leaf.copy() if type(leaf) is _InSlot else leaf


class _Piped:
    """Leaves a worker as an array, and arrives as a tensor."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor_of, (self._array,)


class SlotFiller:
    """Prepares the leaves of records for sending, and counts their bytes.

    It copies arrays at once, since a user's function may reuse its buffer for the next record.
    """

    def __init__(self, slots: Slots, slot: int) -> None:
        self._slots = slots
        self._offset, self._end = slot * SLOT_BYTES, (slot + 1) * SLOT_BYTES
        self.size = 0

    def __call__(self, leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic):
            return self._array(leaf)
        kind = type(leaf)
        if kind is torch.Tensor and (array := _as_array(leaf)) is not None:
            return self._array(array)
        if kind is list:
            self.size += sum(map(len, leaf))
        elif kind is str or kind is bytes:
            self.size += len(leaf)
        elif kind not in _SCALARS:
            self.size += SLOT_BYTES  # It may be large, or change later, so nothing more joins it.
        return to_tensor(leaf)

    def _array(self, array: Any) -> Any:
        offset, dtype, size = self._offset, array.dtype, array.nbytes
        size += -size % _ALIGNMENT
        self.size += size
        if has_torch_type(dtype) and offset + size <= self._end:
            np.ndarray(array.shape, dtype, self._slots.memory, offset)[...] = array
            self._offset += size
            return _InSlot(self._slots.number, offset, dtype, array.shape)
        if size >= _PIPED_BYTES and isinstance(tensor := tensor_of(array), torch.Tensor):
            return tensor.share_memory_()
        return _Piped(array.copy())


def _as_array(tensor: Any) -> Any:
    """None if the array wouldn't give the same tensor back."""
    try:
        array = tensor.numpy()
    except (TypeError, RuntimeError):  # on a GPU, sparse, needs a gradient, or a dtype of its own
        return None
    return array if array.flags.c_contiguous else None
