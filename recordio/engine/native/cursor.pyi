from collections.abc import Callable
from typing import Any, Self

class ListCursor:
    _items: list[Any]
    _taken: int
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...

class Indexer:
    _shortcut: list[Callable[[int], Any]]
    def __getitem__(self, key: Any) -> Any: ...
