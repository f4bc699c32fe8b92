"""The function that `rename` maps."""

from collections.abc import Mapping, Sequence
from typing import Any

from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.fields import SEPARATOR, Path, describe, path_text
from recordio.pipeline.specs import spec_of
from recordio.pipeline.steps import Step


class Renamer:
    """Fields that aren't named stay where they are, and the input is never changed."""

    def __init__(self, names: Mapping[Any, Any] | Sequence[Any]) -> None:
        if isinstance(names, str | bytes) or not isinstance(names, Mapping | Sequence):
            raise InvalidTypeError(
                f"rename takes a dict of old names to new ones, or a list of names, not {names!r}."
            )
        self._arity = None if isinstance(names, Mapping) else len(names)
        moves = names.items() if isinstance(names, Mapping) else enumerate(names)
        self._moves = [(old, None if new is None else _split(new)) for old, new in moves]
        self.__qualname__ = f"rename({names!r})"
        targets = [new for _, new in self._moves if new is not None]
        for new in targets:
            if sum(other[: len(new)] == new for other in targets) > 1:
                raise InvalidError(f"rename puts two fields at {path_text(new)!r}.")

    def __call__(self, record: Any) -> dict[Any, Any]:
        if self._arity is not None and not (
            isinstance(record, tuple | list) and len(record) == self._arity
        ):
            raise InvalidError(
                f"rename has {self._arity} names, but the record is {describe(record)}."
            )
        found = [(*_find(record, old), new) for old, new in self._moves]
        renamed = _without(record, [path for path, _, _ in found])
        for _, value, new in found:
            if new is not None:
                renamed = _with(renamed, new, value, new)
        return renamed

    def on_batch(self, batch: Any) -> Any | None:
        """The batch of the renamed records; None where only the records can tell."""
        try:
            for old, _ in self._moves:
                inner = batch
                for key in _find(batch, old)[0]:
                    if isinstance(inner, list):
                        return None  # In a batch, a list's items may be rows and not fields.
                    inner = inner[key]
            return None if isinstance(batch, list) else self(batch)
        except InvalidError:
            return None

    def spec_after(self, parent: Step) -> Any:
        try:
            return self(spec_of(parent))
        except InvalidError:
            return None  # The name reaches inside a Field, so only a sample can tell.


def _split(name: Any) -> Path:
    if isinstance(name, tuple):
        return name
    return tuple(name.split(SEPARATOR)) if isinstance(name, str) else (name,)


def _as_dict(container: Any) -> Mapping[Any, Any] | None:
    if isinstance(container, tuple | list):
        return dict(enumerate(container))
    return container if isinstance(container, Mapping) else None


def _find(record: Any, name: Any) -> tuple[Path, Any]:
    """A key that holds the separator wins over a nested field of the same spelling."""
    if isinstance(record, Mapping) and name in record:
        return (name,), record[name]
    path: list[Any] = []
    value = record
    for part in _split(name):
        fields = _as_dict(value) or {}
        key = int(part) if part not in fields and str(part).isdecimal() else part
        if key not in fields:
            place = repr(path_text(tuple(path))) if path else "the record"
            raise InvalidError(f"rename can't find {name!r}: {place} is {describe(value)}.")
        path.append(key)
        value = fields[key]
    return tuple(path), value


def _without(container: Any, paths: list[Path]) -> dict[Any, Any]:
    """A container that is left empty goes too."""
    fields = _as_dict(container)
    if fields is None:
        raise InvalidError(
            f"rename needs a dict or a tuple, but the record is {describe(container)}."
        )
    kept = {}
    for key, value in fields.items():
        inner = [path[1:] for path in paths if path[0] == key]
        if not inner:
            kept[key] = value
        elif () not in inner and (rest := _without(value, inner)):
            kept[key] = rest
    return kept


def _with(container: Any, path: Path, value: Any, whole: Path) -> dict[Any, Any]:
    key, rest = path[0], path[1:]
    if not isinstance(container, Mapping) or (not rest and key in container):
        raise InvalidError(
            f"rename would overwrite a field at {path_text(whole)!r}. Drop that one with None."
        )
    return {**container, key: _with(container.get(key, {}), rest, value, whole) if rest else value}
