"""Setting nested fields in a copy of a record."""

from collections.abc import Iterable, Mapping
from typing import Any

from recordio.records.field_path import FieldPath


class Draft:
    """A copy of a record, in which to set fields. No dict within it is copied more than once."""

    def __init__(self, record: Mapping[Any, Any]) -> None:
        self.record = dict(record)
        self._copies: dict[int, dict[Any, Any]] = {}

    def set(self, path: FieldPath, value: Any) -> None:
        """The dicts on the way to the field are made where they are missing."""
        fields = self.record
        for key in path[:-1]:
            inner = fields.get(key, {})
            if id(inner) not in self._copies:
                inner = fields[key] = {**inner}
                self._copies[id(inner)] = inner
            fields = inner
        fields[path[-1]] = value


def with_fields(
    record: Mapping[Any, Any], fields: Iterable[tuple[FieldPath, Any]]
) -> dict[Any, Any]:
    draft = Draft(record)
    for path, value in fields:
        draft.set(path, value)
    return draft.record
