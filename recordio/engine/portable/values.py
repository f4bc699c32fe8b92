from collections.abc import Callable, Iterable
from typing import Any

import msgpack

from recordio.engine.constants import MAX_NESTING, Extension

_TUPLE_MARK = msgpack.ExtType(Extension.TUPLE, b"")


class _Pairs(list[tuple[Any, Any]]):
    """A map whose keys aren't decoded yet."""


def _parse(payload: bytes | memoryview) -> Any:
    return msgpack.unpackb(payload, object_pairs_hook=_Pairs, strict_map_key=False)


class Unpacker:
    def __init__(
        self,
        make_array: Callable[[int, bytes, bytearray | memoryview], Any],
        make_other: Callable[[int, bytes], Any],
        columns: dict[Any, Any] | None,
        column_count: int,
        copy: bool,
    ) -> None:
        self._make_array, self._make_other = make_array, make_other
        self._columns, self._column_count = columns, column_count
        self._copy = copy

    def unpack(self, payload: bytes | memoryview) -> Any:
        found: list[Any] = []
        value = self._value(_parse(payload), self._columns, found, 0)
        if len(found) < self._column_count:
            raise KeyError("columns")
        return value

    def unpack_all(self, payloads: Iterable[memoryview]) -> list[Any]:
        return [self.unpack(payload) for payload in payloads]

    def _value(self, item: Any, columns: Any, found: list[Any], depth: int) -> Any:
        if isinstance(item, msgpack.ExtType):
            return self._extension(item.code, item.data)
        if isinstance(item, msgpack.Timestamp):
            return self._make_other(-1, item.to_bytes())
        if not isinstance(item, list):
            return item
        if depth >= MAX_NESTING:
            raise ValueError(f"it nests deeper than {MAX_NESTING} levels")
        if isinstance(item, _Pairs):
            return self._mapping(item, columns, found, depth + 1)
        is_tuple = item[:1] == [_TUPLE_MARK]
        items = [self._value(inner, None, found, depth + 1) for inner in item[is_tuple:]]
        return tuple(items) if is_tuple else items

    def _mapping(self, pairs: _Pairs, columns: Any, found: list[Any], depth: int) -> Any:
        fields = {}
        for key, item in pairs:
            key = self._value(key, None, found, depth)
            if columns is None:
                fields[key] = self._value(item, None, found, depth)
            elif key in columns:
                before = len(found)
                value = self._value(item, columns[key], found, depth)
                if columns[key] is None:
                    found.append(key)
                if len(found) > before:
                    fields[key] = value
        return fields

    def _extension(self, code: int, body: bytes) -> Any:
        if code not in (Extension.ARRAY, Extension.SCALAR):
            return self._make_other(code, body)
        name_end = body[0] + 1 if body else 0
        if len(body) <= name_end or len(body) < (head := name_end + 1 + 4 * body[name_end]):
            raise ValueError("an array's header is cut short")
        data = memoryview(body)[head:]
        return self._make_array(code, body[:head], bytearray(data) if self._copy else data)


def nests_within_limit(payload: bytes) -> bool:
    level = [_parse(payload)]
    for _ in range(MAX_NESTING):
        level = [
            inner
            for item in level
            if isinstance(item, list)
            for group in (item if isinstance(item, _Pairs) else [item])
            for inner in group
        ]
        if not level:
            break
    return not any(isinstance(item, list) for item in level)
