"""Columns to rows: batches that are split again, and arrays that serve as a source."""

from collections.abc import Iterator, Mapping
from typing import Any

from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.fields import Path, describe, field_name, keys_of, rebuilt
from recordio.pipeline.steps import Step
from recordio.pipeline.streams import FlatMap


class Unbatch(FlatMap):
    name = "unbatch"

    def __init__(self, parent: Step) -> None:
        super().__init__(parent, _RowsOf(parent))
        self.settings = ("a batch",)

    def __repr__(self) -> str:
        return f"{self.inputs[0]!r}.unbatch()"


class _RowsOf:
    """A list is a column, except that `batch` keeps the lists in records as lists of columns."""

    def __init__(self, parent: Step) -> None:
        batches = (step for step in parent.walk() if hasattr(step, "keeps_nesting"))
        self._lists_nest = parent.batched and all(step.keeps_nesting for step in batches)

    def __call__(self, batch: Any) -> Iterator[Any]:
        rows = range(row_count(batch, self._lists_nest))
        return (row_of(batch, row, self._lists_nest) for row in rows)


def _is_column(value: Any) -> bool:
    sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return sized and not isinstance(value, str | bytes | bytearray | memoryview)


def _nests(value: Any, lists_nest: bool) -> bool:
    if isinstance(value, list):
        return lists_nest and bool(value) and all(map(_is_column, value))
    return isinstance(value, Mapping | tuple)


def row_of(columns: Any, row: Any, lists_nest: bool = False) -> Any:
    if not _nests(columns, lists_nest):
        return columns[row]
    return rebuilt(columns, [row_of(columns[key], row, lists_nest) for key in keys_of(columns)])


def leaves(value: Any, lists_nest: bool = False, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if _nests(value, lists_nest):
        for key in keys_of(value):
            yield from leaves(value[key], lists_nest, (*path, key))
    else:
        yield path, value


def row_count(columns: Any, lists_nest: bool = False) -> int:
    """The length that all the columns share."""
    first: tuple[Path, int] | None = None
    for path, column in leaves(columns, lists_nest):
        if not _is_column(column):
            raise InvalidTypeError(
                f"Can't split {field_name(path)} into rows: it is {describe(column)}."
            )
        first = first or (path, len(column))
        if len(column) != first[1]:
            raise InvalidError(
                f"Can't split into rows: {field_name(path)} has {len(column)}, "
                f"but {field_name(first[0])} has {first[1]}."
            )
    return first[1] if first else 0
