"""The transform of `with_spec`, which raises on a record that doesn't fit."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.core.specs import Field, array_field, inferred
from recordio.pipeline.core.transform import Transform
from recordio.records.field_path import FieldPath, field_name
from recordio.records.kinds import describe, keys_of, kind_of, leaf_types


class Checker(Transform):
    def __init__(self, spec: Any) -> None:
        super().__init__("with_spec")
        _require_spec(spec, ())
        self._spec = spec

    def __call__(self, record: Any) -> Any:
        _check(record, self._spec, ())
        return record

    def spec(self, input_spec: Callable[[], Any]) -> Any:
        return self._spec


def _require_spec(spec: Any, path: FieldPath) -> None:
    if isinstance(spec, Mapping | tuple | list):
        for key in keys_of(spec):
            _require_spec(spec[key], (*path, key))
    elif not isinstance(spec, Field):
        raise InvalidTypeError(
            f"The spec of {field_name(path)} must be a recordio.Field(dtype, shape), not {spec!r}."
        )


def _check(value: Any, spec: Any, path: FieldPath) -> None:
    if isinstance(spec, Field):
        if not _fits(value, spec.dtype, spec.shape):
            found = inferred([value])
            _refuse(path, repr(found) if isinstance(found, Field) else describe(value), repr(spec))
        return
    container = Mapping if isinstance(spec, Mapping) else tuple if isinstance(spec, tuple) else list
    if not isinstance(value, container) or keys_of(value) != keys_of(spec):
        _refuse(path, describe(value), describe(spec))
    for key in keys_of(spec):
        _check(value[key], spec[key], (*path, key))


def _refuse(path: FieldPath, found: str, expected: str) -> None:
    raise InvalidError(
        f"A record doesn't fit the spec: {field_name(path)} is {found}, not {expected}."
    )


def _fits(value: Any, dtype: Any, shape: tuple[int | None, ...]) -> bool:
    if isinstance(dtype, type):
        if not shape:
            return dtype is object or (not isinstance(value, list) and leaf_types(value) == {dtype})
        sized = isinstance(value, list) and shape[0] in (None, len(value))
        return sized and all(_fits(item, dtype, shape[1:]) for item in value)
    if kind_of(value) != "array":
        return False
    found = array_field([value])
    # Python's numbers carry no dtype: an int passes for a float, and an empty list for anything.
    loose = isinstance(value, int | list) and found.dtype == np.int64
    passes = loose and (dtype == np.float64 or value == [])
    if found.dtype != dtype and not passes:
        return False
    axes = zip(shape, found.shape, strict=False)
    return len(shape) == len(found.shape) and all(wanted in (None, n) for wanted, n in axes)
