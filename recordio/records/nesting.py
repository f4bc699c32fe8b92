"""Reaching into nested dicts by name, where "a/b" is the field b of the field a."""

from collections.abc import Iterable, Mapping
from typing import Any

from recordio.errors import InvalidError, InvalidTypeError
from recordio.records.kinds import SEPARATOR, Path, describe, path_text

Name = str | tuple[str, ...]


def checked_names(role: str, names: Any) -> tuple[Name, ...]:
    """One name or a list of them. A tuple is one nested name, as it is in `columns=`."""
    listed = tuple(names) if isinstance(names, list) else (names,)
    parts = [part for name in listed for part in (name if type(name) is tuple else [name])]
    if not listed or not all(listed) or not all(isinstance(part, str) for part in parts):
        raise InvalidTypeError(f"{role} must be a field's name or a list of names, not {names!r}.")
    return listed


def path_in(record: Any, name: Name) -> Path:
    """A key that holds the separator wins over a nested field of the same spelling."""
    if isinstance(name, tuple):
        return name
    return (name,) if isinstance(record, Mapping) and name in record else (*name.split(SEPARATOR),)


def field_at(record: Any, path: Path) -> Any:
    for depth, key in enumerate(path):
        if not isinstance(record, Mapping) or key not in record:
            place = repr(path_text(path[:depth])) if depth else "the record"
            raise InvalidError(
                f"There is no field {path_text(path)!r}: {place} is {describe(record)}."
            )
        record = record[key]
    return record


def is_free(record: Any, path: Path) -> bool:
    """Whether a field can be set there without replacing anything."""
    for key in path:
        if not isinstance(record, Mapping):
            return False
        if key not in record:
            return True
        record = record[key]
    return False


class Draft:
    """A copy of a record, in which to set fields. No dict within it is copied more than once."""

    def __init__(self, record: Mapping[Any, Any]) -> None:
        self.record = dict(record)
        self._copies: dict[int, dict[Any, Any]] = {}

    def set(self, path: Path, value: Any) -> None:
        """The dicts on the way to the field are made where they are missing."""
        fields = self.record
        for key in path[:-1]:
            inner = fields.get(key, {})
            if id(inner) not in self._copies:
                inner = fields[key] = {**inner}
                self._copies[id(inner)] = inner
            fields = inner
        fields[path[-1]] = value


def with_fields(record: Mapping[Any, Any], fields: Iterable[tuple[Path, Any]]) -> dict[Any, Any]:
    draft = Draft(record)
    for path, value in fields:
        draft.set(path, value)
    return draft.record


def with_field(record: Mapping[Any, Any], path: Path, value: Any) -> dict[Any, Any]:
    """A copy with one field set. To set many, a `Draft` saves a copy for each."""
    return with_fields(record, [(path, value)])
