"""From the flat features of an Example to the tensors that a TFDS feature declares."""

import math
import zlib
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from recordio.errors import InvalidError, import_extra
from recordio.formats.tfrecord.features import Leaf, Shape
from recordio.formats.tfrecord.framing import MAX_SIZE


class Tensor:
    """Decodes one leaf. Its methods raise ValueError if what is stored doesn't fit it."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf
        self.dtype = _dtype(leaf.dtype)
        self.encoded = leaf.encoding != "none"
        self.stores_shape = leaf.shape.count(None) > 1
        self.shape = (leaf.outer if len(leaf.outer) < 2 else (None,)) + leaf.shape
        base = leaf.name + ("/value" if self.stores_shape else "")
        suffix = "/ragged_flat_values" if len(leaf.outer) > 1 else ""
        self.key = base + suffix
        self.shape_key = f"{leaf.name}/shape{suffix}"
        self.row_keys = [f"{base}/ragged_row_lengths_{i}" for i in range(len(leaf.outer) - 1)]

    @property
    def keys(self) -> list[str]:
        return [self.key, *self.row_keys, *([self.shape_key] if self.stores_shape else [])]

    def decode(self, stored: Mapping[str, Any]) -> Any:
        values = stored.get(self.key)
        if values is None:
            if self.leaf.optional and not self.leaf.outer:
                return None
            if None not in self.shape or (self.encoded and not self.leaf.outer):
                raise ValueError("is missing")
            values = [] if self.encoded or self.dtype is None else np.empty(0, np.int64)
        if self.encoded:
            items = self.unpack(values, stored.get(self.shape_key))
            if self.leaf.outer:
                tensor = self.stack(items)
            elif len(items) == 1:
                tensor = items[0] if items[0].ndim else items[0][()]
            else:
                raise ValueError(f"has {len(items)} values, not one")
        else:
            tensor = self.shaped(values, self.shape)
        for key in reversed(self.row_keys):
            tensor = _split(tensor, stored.get(key))
        return tensor

    def default(self, feature: Any) -> Any:
        """The tensor that a user's default stands for. A single value fills a fixed shape."""
        try:
            if len(feature) == 1 and None not in self.shape:
                count = math.prod(_known(self.shape))
                feature = feature * count if isinstance(feature, list) else feature.repeat(count)
            tensor = self.shaped(feature, self.shape)
            if (
                self.dtype is not None
                and self.dtype.kind in "biu"
                and (np.ravel(tensor) != feature).any()
            ):
                raise ValueError(f"doesn't fit {self.dtype}")
        except ValueError as error:
            raise InvalidError(f"The default for {self.leaf.name!r} {error}.") from None
        return tensor

    def shaped(self, values: Any, shape: Shape) -> Any:
        """Flat values in this dtype and shape. Text makes nested lists, as numpy can't hold it."""
        if self.dtype is None:
            if not isinstance(values, list):
                raise ValueError("holds numbers, not bytes")
            if shape in ((None,), (len(values),)):
                return values
            if not shape and len(values) == 1:
                return values[0]
            return np.array(values, object).reshape(resolved(shape, len(values))).tolist()
        if isinstance(values, list) or (values.dtype.kind == "f" and self.dtype.kind in "biu"):
            raise ValueError(f"doesn't hold {self.dtype}")
        array = values.astype(self.dtype, copy=False)
        if not shape and len(array) == 1:
            return array[0]
        return array.reshape(resolved(shape, len(array)))

    def unpack(self, blobs: Any, sizes: Any) -> list[Any]:
        if not isinstance(blobs, list) or self.dtype is None:
            raise ValueError("doesn't hold an encoded array")
        shapes = [self.leaf.shape] * len(blobs)
        if self.stores_shape and blobs:
            if not _is_counts(sizes) or len(sizes) != len(blobs) * len(self.leaf.shape):
                raise ValueError("has no valid shape")
            shapes = sizes.reshape(len(blobs), -1).tolist()
        items = []
        for blob, shape in zip(blobs, shapes, strict=True):
            if self.leaf.encoding == "zlib":
                most = MAX_SIZE if None in shape else math.prod(_known(shape)) * self.dtype.itemsize
                blob = _inflate(blob, min(most, MAX_SIZE))
            if len(blob) % self.dtype.itemsize:
                raise ValueError(f"doesn't hold {self.dtype}")
            array = np.frombuffer(bytearray(blob), self.dtype)
            items.append(array.reshape(resolved(shape, len(array))))
        return items

    def stack(self, items: list[Any]) -> Any:
        if not items:
            return np.empty((0, *(size or 0 for size in self.leaf.shape)), self.dtype)
        return np.stack(items) if len({item.shape for item in items}) == 1 else items


def resolved(shape: Shape, count: int) -> list[int]:
    """The shape with its one unknown size worked out from the count of values."""
    known = math.prod(_known(shape))
    sizes = [count // (known or 1) if size is None else size for size in shape]
    if math.prod(sizes) != count or (count and shape.count(None) > 1):
        raise ValueError(f"has {count} values, which don't make shape {tuple(shape)}")
    return sizes


def _known(shape: Shape) -> list[int]:
    return [size for size in shape if size is not None]


def _dtype(name: str | None) -> np.dtype[Any] | None:
    if name == "string":
        return None
    if name == "bfloat16":
        name = import_extra("ml_dtypes", "bfloat16").bfloat16
    dtype: np.dtype[Any] = np.dtype(name)
    return dtype


def _is_counts(values: Any) -> bool:
    return (
        isinstance(values, np.ndarray) and values.dtype.kind == "i" and (values >= 0).all().item()
    )


def _inflate(blob: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(blob, most + 1)
    except zlib.error:
        raise ValueError("isn't valid zlib") from None
    if not inflater.eof:
        raise ValueError(f"is cut short, or expands past {most} bytes")
    return data


def _split(items: Any, lengths: Any) -> list[Any]:
    lengths = np.empty(0, np.int64) if lengths is None else lengths
    if not _is_counts(lengths) or sum(lengths.tolist()) != len(items):
        raise ValueError("has row lengths that don't add up to its values")
    return [items[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]
