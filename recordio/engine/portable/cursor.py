from collections.abc import Callable
from typing import Any, Self


class ListCursor:
    """A subclass's `_refill` sets `_items` and `_taken`, or raises StopIteration."""

    _refill: Callable[[], None]

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._taken = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while self._taken >= len(self._items):
            self._refill()
        self._taken += 1
        return self._items[self._taken - 1]


class Indexer:
    """Asks `_shortcut[0]` for a whole number, and a subclass's `_item` where that gives None."""

    _shortcut: list[Callable[[int], Any]]
    _item: Callable[[Any], Any]

    def __getitem__(self, key: Any) -> Any:
        record = self._shortcut[0](key) if type(key) is int else None
        return self._item(key) if record is None else record
