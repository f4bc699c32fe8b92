"""The function that `rename` maps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.core.specs import spec_of
from recordio.pipeline.core.step import Step
from recordio.records.kinds import SEPARATOR, Path, describe, keys_of, path_text
from recordio.records.nesting import Draft, is_free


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
        within = Counter(new[:depth] for new in targets for depth in range(len(new) + 1))
        for new in targets:
            if within[new] > 1:
                raise InvalidError(f"rename puts two fields at {path_text(new)!r}.")

    def __call__(self, record: Any) -> dict[Any, Any]:
        if self._arity is not None and not (
            isinstance(record, tuple | list) and len(record) == self._arity
        ):
            raise InvalidError(
                f"rename has {self._arity} names, but the record is {describe(record)}."
            )
        found = [(*_find(record, old), new) for old, new in self._moves]
        renamed = Draft(_without(record, [path for path, _, _ in found]))
        for _, value, new in found:
            if new is None:
                continue
            if not is_free(renamed.record, new):
                raise InvalidError(
                    f"rename would overwrite a field at {path_text(new)!r}. "
                    "Drop that one with None."
                )
            renamed.set(new, value)
        return renamed.record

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
        keys = keys_of(value) if isinstance(value, Mapping | tuple | list) else ()
        key = int(part) if not _has(keys, part) and str(part).isdecimal() else part
        if not _has(keys, key):
            place = repr(path_text(tuple(path))) if path else "the record"
            raise InvalidError(f"rename can't find {name!r}: {place} is {describe(value)}.")
        path.append(key)
        value = value[key]
    return tuple(path), value


def _has(keys: Any, key: Any) -> bool:
    # A range compares anything but an int with each of its numbers.
    return (type(key) is int or not isinstance(keys, range)) and key in keys


def _without(container: Any, paths: list[Path]) -> dict[Any, Any]:
    """A container that is left empty goes too."""
    fields = _as_dict(container)
    if fields is None:
        raise InvalidError(
            f"rename needs a dict or a tuple, but the record is {describe(container)}."
        )
    by_key: dict[Any, list[Path]] = {}
    for path in paths:
        by_key.setdefault(path[0], []).append(path[1:])
    kept = {}
    for key, value in fields.items():
        if not (inner := by_key.get(key)):
            kept[key] = value
        elif () not in inner and (rest := _without(value, inner)):
            kept[key] = rest
    return kept
