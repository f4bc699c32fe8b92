from collections.abc import Callable
from typing import Any

from recordio.engine.native.payloads import Payloads

class Unpacker:
    """Decodes msgpack records, with hooks for the extension types.

    `make_array(type, head, data)` gets a bytearray, or without `copy` a read-only view.
    `columns` maps each wanted key to None, or to the keys wanted within it. A record with fewer
    than `column_count` of them raises KeyError; a malformed one ValueError or TypeError.
    """

    def __init__(
        self,
        make_array: Callable[[int, bytes, bytearray | memoryview], Any],
        make_other: Callable[[int, bytes], Any],
        columns: dict[Any, Any] | None,
        column_count: int,
        copy: bool,
    ) -> None: ...
    def unpack(self, payload: bytes | memoryview) -> Any: ...
    def unpack_all(self, payloads: Payloads) -> list[Any]: ...

def nests_within_limit(payload: bytes) -> bool:
    """Whether a sound msgpack value has at most MAX_NESTING levels of containers."""
