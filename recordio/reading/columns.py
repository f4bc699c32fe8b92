"""`columns=`: which fields of each record to decode."""

from collections.abc import Iterable
from typing import Any

from recordio.errors import InvalidError, InvalidTypeError
from recordio.reading.options import Column

Tree = dict[Any, Any]
"""Each wanted key, with None for all of its value or a Tree for some of it."""


def checked_columns(columns: Iterable[Column] | None) -> tuple[Column, ...] | None:
    if columns is None:
        return None
    names = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else ()
    if not names or not all(isinstance(name, str | tuple) and name != () for name in names):
        raise InvalidTypeError(
            f'columns must be a list of field names, such as ["label", "image/pixels"], not '
            f"{columns!r:.200}. A tuple of keys names a field too."
        )
    return names


def flat_name(name: Column) -> str:
    """The name as text: "a/b" for ("a", "b")."""
    return "/".join(map(str, name)) if isinstance(name, tuple) else name


def _paths(column: Column) -> set[tuple[Any, ...]]:
    """Text with a "/" names a nested field, or a field that has the "/" in its own name."""
    return {(column,), tuple(column.split("/"))} if isinstance(column, str) else {column}


def column_tree(columns: Iterable[Column]) -> tuple[Tree, int]:
    """The tree of wanted keys, and how many of its leaves a complete record has."""
    tree: Tree = {}
    count = 0
    # Shallow names first, so that one that lies inside another is seen to add nothing.
    for paths in sorted(map(_paths, columns), key=lambda paths: max(map(len, paths))):
        are_new = [_insert(tree, path) for path in paths]
        count += all(are_new)
    return tree, count


def _insert(tree: Tree, path: tuple[Any, ...]) -> bool:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
        if tree is None:
            return False
    is_new = tree.get(path[-1], {}) is not None
    tree[path[-1]] = None
    return is_new


def twofold(columns: Iterable[Column]) -> list[tuple[str, str]]:
    """The names with a "/", each with its first key. A record that has both counts twice."""
    return [(name, name.split("/")[0]) for name in columns if isinstance(name, str) and "/" in name]


def has_all(columns: Iterable[Column], record: Any) -> bool:
    return all(any(_has(record, path) for path in _paths(column)) for column in columns)


def check_present(columns: Iterable[Column], record: Any) -> None:
    """Raise an error that names the first column which a whole record lacks."""
    for column in columns:
        if not has_all([column], record):
            has = f"the fields {list(record)!r:.500}" if isinstance(record, dict) else "no fields"
            raise InvalidError(f"there is no column {column!r}. The record has {has}.")


def _has(value: Any, path: tuple[Any, ...]) -> bool:
    return not path or (
        isinstance(value, dict) and path[0] in value and _has(value[path[0]], path[1:])
    )
