"""A shard's digest: the SHA-256 of its pieces' SHA-256s, so that threads can share the work."""

import hashlib
from collections import deque
from collections.abc import Callable

from recordio.runtime.threads import SpareCall, SpareThreads

PIECE = 2**20

# One thread can't read or write faster than this many can hash.
_MOST_HELPERS = 4
_PIECES_PER_HELPER = 3


def _hash(parts: list[bytes | memoryview]) -> bytes:
    piece = hashlib.sha256()
    for part in parts:
        piece.update(part)
    return piece.digest()


class Hasher:
    """Takes a shard's bytes in order. They must not change until `finish` or `close`.

    `threads` says how many may work at the moment, the caller included.
    """

    def __init__(self, threads: Callable[[], int] = lambda: 1) -> None:
        self._threads = threads
        self._root = hashlib.sha256()
        self._parts: list[bytes | memoryview] = []
        self._room = PIECE
        self._pieces: deque[SpareCall[bytes] | bytes] = deque()
        self._pool: SpareThreads | None = None

    def update(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while len(view) >= self._room:
            self._start([*self._parts, view[: self._room]])
            view, self._parts, self._room = view[self._room :], [], PIECE
        if view:
            # A view would keep all of a huge record alive.
            self._parts.append(view if len(data) < 8 * PIECE else bytes(view))
            self._room -= len(view)

    def finish(self) -> bytes:
        if self._parts:
            self._pieces.append(_hash(self._parts))
        self._absorb(0)
        self.close()
        return self._root.digest()

    def close(self) -> None:
        if self._pool:
            self._pool.stop()

    def _start(self, parts: list[bytes | memoryview]) -> None:
        helpers = min(self._threads() - 1, _MOST_HELPERS)
        busy = sum(not (isinstance(piece, bytes) or piece.done()) for piece in self._pieces)
        if busy >= helpers * _PIECES_PER_HELPER:
            self._pieces.append(_hash(parts))
        else:
            self._pool = self._pool or SpareThreads(helpers, "recordio-digest")
            self._pieces.append(self._pool.submit(_hash, parts) or _hash(parts))
        self._absorb(2 * helpers * _PIECES_PER_HELPER)

    def _absorb(self, left: int) -> None:
        while len(self._pieces) > left:
            piece = self._pieces.popleft()
            self._root.update(piece if isinstance(piece, bytes) else piece.result())


def digest_of(data: bytes | memoryview) -> str:
    hasher = Hasher()
    hasher.update(data)
    return hasher.finish().hex()
