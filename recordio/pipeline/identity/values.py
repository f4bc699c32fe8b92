"""Digests of plain values, which are the same in every process and under any hash seed."""

import datetime
import decimal
import enum
import fractions
import hashlib
import os
import pathlib
import re
import sys
from collections import deque
from collections.abc import Mapping
from operator import itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

# A value is read whole up to these sizes. A larger one is known by a sample.
MOST_ITEMS = 1_000_000
MOST_BYTES = 2**28
MOST_DEPTH = 32

_SAMPLE = 1024

CHANGEABLE = (list, dict, set, deque, bytearray, np.ndarray)
_SEQUENCES = (list, tuple, deque)
_MAPPINGS = (dict, MappingProxyType)
_CONTAINERS = (*_SEQUENCES, *_MAPPINGS, set, frozenset)
_PRINTED = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, fractions.Fraction)


class Composed:
    """One of our own objects that holds a user's functions or values.

    Our code changes between releases while its results don't, so only these parts identify it.
    """

    def _parts(self) -> Mapping[str, Any]:
        raise NotImplementedError


class Digested(NamedTuple):
    digest: str
    others: list[Any]
    """The objects within the value that aren't plain data. The digest says only where they lie."""


def digested(value: Any, whole_paths: bool = True) -> Digested:
    speller = _Speller(whole_paths)
    try:
        text = speller.spell(value, None)
    except _TooLargeError:
        speller = _Speller(whole_paths)
        text = speller.spell(value, _SAMPLE * _SAMPLE)
    return Digested(_hashed(text), speller.others)


class _TooLargeError(Exception):
    pass


class _Speller:
    """`sample` is how many items may be read within a value, or None to read them all."""

    def __init__(self, whole_paths: bool) -> None:
        self.others: list[Any] = []
        self._whole_paths = whole_paths
        self._open: set[int] = set()
        self._items = self._bytes = 0

    def _count(self, items: int, size: int) -> None:
        self._items += items
        self._bytes += size
        if self._items > MOST_ITEMS or self._bytes > MOST_BYTES:
            raise _TooLargeError

    def spell(self, value: Any, sample: int | None) -> str:
        kind = type(value)
        if kind is int:
            return hex(value)  # Python refuses to print very large numbers in decimal
        if value is None or kind in (float, bool, complex, range):
            return repr(value)
        if kind in (str, bytes, bytearray):
            return self._text(value, sample)
        if issubclass(kind, _CONTAINERS):
            return self._container(value, sample)
        if issubclass(kind, enum.Enum):
            return f"{kind.__name__}.{value._name_}"
        if issubclass(kind, np.ndarray | np.generic):
            return self._array(np.asarray(value), sample)
        if issubclass(kind, pathlib.PurePath):
            return ascii(os.fspath(value) if self._whole_paths else value.name)
        if issubclass(kind, (*_PRINTED, np.dtype)):
            return str(value)
        if kind is re.Pattern:
            return ascii((value.pattern, value.flags))
        if kind is slice:
            return self.spell((value.start, value.stop, value.step), sample)
        if issubclass(kind, str | bytes | int | float):
            return self.spell(value.__getnewargs__(), sample)
        if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
            return self._tensor(value, sample)
        self.others.append(value)
        return "object"

    def _text(self, text: str | bytes | bytearray, sample: int | None) -> str:
        size = len(text)
        if sample is None:
            self._count(0, size)
        else:
            text = text[:: 1 + size // max(sample, 1)]
        return f"{size} {_hashed(text) if size > 64 else ascii(text)}"

    def _container(self, value: Any, sample: int | None) -> str:
        if id(value) in self._open or len(self._open) >= MOST_DEPTH:
            return "..."
        # A subclass's own methods are a user's code, and may do real work.
        base: Any = next(kind for kind in _CONTAINERS if isinstance(value, kind))
        count, ordered = base.__len__(value), base in _SEQUENCES
        if sample is None:
            self._count(count, 0)
        elif count > sample and not (ordered and sample):
            return str(count)  # a set has no order to sample by that another process would share
        items = list(base.items(value) if base in _MAPPINGS else base.__iter__(value))
        if sample is not None:
            items = (
                items[:: 1 + (count - 1) // min(sample, _SAMPLE)] if ordered and count else items
            )
            sample //= len(items) + 1
        self._open.add(id(value))
        if ordered:
            parts = [self.spell(item, sample) for item in items]
        elif base in _MAPPINGS:
            pairs = sorted(((self._key(k, sample), v) for k, v in items), key=itemgetter(0))
            parts = [f"{key}:{self.spell(item, sample)}" for key, item in pairs]
        else:
            parts = sorted(self._key(item, sample) for item in items)
        self._open.remove(id(value))
        return _hashed(f"{ordered} {count} {','.join(parts)}")

    def _key(self, key: Any, sample: int | None) -> str:
        """Objects in a key are not listed, since their order can differ between processes."""
        listed = len(self.others)
        text = self.spell(key, sample)
        del self.others[listed:]
        return text

    def _array(self, array: np.ndarray[Any, Any], sample: int | None) -> str:
        if names := array.dtype.names:  # the gaps between fields hold whatever lay in memory
            return ascii([(name, self._array(array[name], sample)) for name in names])
        shape = array.shape
        if sample is None:
            self._count(array.size * array.dtype.hasobject, array.nbytes)
        else:
            array = array.flat[:: 1 + array.size // (1 + min(sample, _SAMPLE))]
        if array.dtype.hasobject:
            return f"{shape} {self.spell(array.reshape(-1).tolist(), sample)}"
        # Long doubles have such gaps too.
        dtype = np.dtype({"g": "f8", "G": "c16"}.get(array.dtype.char, array.dtype))
        content = np.ascontiguousarray(array, dtype.newbyteorder("<"))
        return f"{content.dtype.str} {shape} {_hashed(content.reshape(-1).view(np.uint8))}"

    def _tensor(self, tensor: Any, sample: int | None) -> str:
        try:
            return self._array(tensor.detach().numpy(), sample)
        except (TypeError, RuntimeError, ValueError):  # it is on a GPU, or numpy lacks its dtype
            return "tensor"


def _hashed(content: Any) -> str:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]
