"""The user's `columns` and `types`, applied to records. A cast that would lose meaning fails."""

import datetime
import itertools
import json
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from recordio.errors import InvalidError
from recordio.interop.conversion.files import SourceError, shorten
from recordio.interop.conversion.options import NUMPY_TYPES
from recordio.interop.conversion.pieces import Piece, Wrapper

CAST_ERRORS = (ValueError, TypeError, ArithmeticError, KeyError, RecursionError)
_SEARCHED_RECORDS = 10_000
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|nan|inf|infinity)\s*", re.I)


def _decimal(value: Any) -> Decimal:
    if not _NUMBER.fullmatch(str(value)):
        raise ValueError(value)
    return Decimal(str(value))


def _int(value: Any) -> int:
    number = value if isinstance(value, int | float) else _decimal(value)
    if int(number) != number:
        raise ValueError(value)
    return int(number)


def _str(value: Any) -> Any:
    # An Example holds all its text as lists of bytes.
    if isinstance(value, list) and all(isinstance(item, bytes) for item in value):
        return [item.decode() for item in value]
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, np.ndarray):
        raise TypeError(value)
    return str(value)


def _numpy(dtype: str, value: Any) -> Any:
    """A scalar, or an array from lists. Floats may round; nothing may overflow or be cut."""
    if isinstance(value, str):
        number = _int if "int" in dtype else _decimal
        value = json.loads(value) if value.lstrip().startswith("[") else number(value)
    exact = np.array(value, dtype=object)
    if any(item is None or isinstance(item, str | bytes) for item in exact.flat):
        raise TypeError(value)
    with np.errstate(all="raise", under="ignore"):
        result = exact.astype(dtype)
    if "int" in dtype and not (result.astype(object) == exact).all():
        raise ValueError(value)
    return result[()]


CASTS: dict[str, Callable[[Any], Any]] = {
    "str": _str,
    "int": _int,
    "float": lambda value: float(_decimal(value)),
    "bool": lambda value: _TRUTH[str(_str(value)).strip().lower()],
    "decimal": _decimal,
    "date": lambda value: datetime.date.fromisoformat(str(value).strip()),
    "time": lambda value: datetime.time.fromisoformat(str(value).strip()),
    "datetime": lambda value: datetime.datetime.fromisoformat(str(value).strip()),
    "json": lambda value: json.loads(value) if isinstance(value, str | bytes) else value,
    "bytes": lambda value: value if isinstance(value, bytes) else str.encode(_str(value)),
    **{dtype: partial(_numpy, dtype) for dtype in NUMPY_TYPES},
}


def bad_value(place: str, name: str, value: Any, kind: str) -> SourceError:
    hint = " Dates and times must be in ISO 8601 form." if "date" in kind or kind == "time" else ""
    return SourceError(f"{place}: {shorten(value)} in column {name!r} is no valid {kind}.{hint}")


def check_names(place: str, wanted: Collection[str], present: Collection[Any]) -> None:
    for name in wanted:
        if name not in present:
            listed = ", ".join(map(shorten, list(present)[:30])) or "none"
            raise InvalidError(f"{place}: there is no column {name!r}. The columns are: {listed}.")


def _chosen(record: dict[Any, Any], columns: Sequence[str]) -> dict[Any, Any]:
    """As in `recordio.open`, "a/b" names a nested field, unless a field has that very name."""
    kept = {}
    for name in columns:
        outer = name.partition("/")[0]
        if name in record:
            kept[name] = record[name]
        elif outer not in columns and isinstance(record.get(outer), dict):
            inner = [c.removeprefix(f"{outer}/") for c in columns if c.startswith(f"{outer}/")]
            if found := _chosen(record[outer], inner):
                kept[outer] = found
    return kept


@dataclass(frozen=True)
class Shaped(Wrapper):
    """Another piece's records with only `columns`, and with `types` applied."""

    columns: Sequence[str] | None
    types: Mapping[str, str]

    def records(self) -> Iterator[Any]:
        for number, record in enumerate(self.whole.records()):
            if not isinstance(record, dict):
                raise SourceError(
                    f"{self.place(number)}: --columns and --types need records with named fields, "
                    f"and this one is of type {type(record).__name__}."
                )
            if self.columns is not None:
                record = _chosen(record, self.columns)
            for name, kind in self.types.items():
                if (value := record.get(name)) is not None:
                    try:
                        record[name] = CASTS[kind](value)
                    except CAST_ERRORS:
                        raise bad_value(self.place(number), name, value, kind) from None
            yield record


def shaped(piece: Piece, columns: Sequence[str] | None, types: Mapping[str, str]) -> Piece:
    if columns is None and not types:
        return piece
    return Shaped(piece.path, piece.size, piece.count, piece, columns, types)


def require_fields(pieces: Sequence[Piece], columns: Sequence[str], typed: Collection[str]) -> None:
    """Refuse a name that no record has. It reads only until each name has been seen."""
    missing, seen = [*columns, *typed], dict[Any, None]()
    records = (record for piece in pieces for record in piece.records())
    for record in itertools.islice(records, _SEARCHED_RECORDS):
        if not isinstance(record, dict):
            return
        seen.update(dict.fromkeys(record))
        missing = [n for n in missing if not (n in record if n in typed else _chosen(record, [n]))]
        if not missing:
            return
    if any(True for _ in records):
        message = f"None of the first {_SEARCHED_RECORDS:,} records has {shorten(missing)}."
        warnings.warn(f"{pieces[0].path}: {message}", stacklevel=2)
    elif seen:
        check_names(pieces[0].path, missing, seen)
