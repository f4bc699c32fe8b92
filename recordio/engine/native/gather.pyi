from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recordio.engine.native.payloads import Payloads
from recordio.engine.native.unzstd import Decompressor

class Layout(Protocol):
    """What it takes to check one file's frames."""

    @property
    def frames_end(self) -> int: ...
    @property
    def crossings(self) -> bytes: ...
    @property
    def salt(self) -> int: ...
    @property
    def decompressor(self) -> Decompressor | None: ...
    @property
    def tfrecord(self) -> bool: ...

class Batch:
    """Records being checked on the pool. Dropping it cancels the work."""

    def on_demand(self) -> Payloads:
        """For a batch gathered with 0 threads and no copy: payloads that `collate` checks one
        by one as it copies them, while each is in cache. Trust its result only after `finish`.
        """

    def finish(self) -> tuple[Any, dict[int, tuple[int, int]]]:
        """Wait, once. Gives the records, and row -> (Fault, byte offset) for the bad ones.

        The records are a list of bytes if copied, or else Payloads. A bad row is empty.
        """

class Table:
    """Maps positions to records: slot i holds positions boundaries[i] to boundaries[i + 1]."""

    def __init__(self, boundaries: NDArray[np.int64]) -> None: ...
    def attach(
        self,
        number: int,
        skip: int,
        layout: Layout,
        data: memoryview | None = None,
        offsets: memoryview | None = None,
        decode: Callable[[bytes], Any] | None = None,
    ) -> None:
        """Fill a slot, for good. With no `data`, its frames can be read only as `fetched`."""

    def get(self, position: int) -> Any | None:
        """One checked record, through its slot's `decode`.

        None if there is no such position, its slot has no data, or it is damaged or malformed.
        """

    def gather(
        self,
        positions: NDArray[np.int64],
        threads: int,
        copy: bool,
        fetched: tuple[memoryview, NDArray[np.int64]] | None = None,
    ) -> Batch | None:
        """Start on a batch. None if a position's slot isn't attached.

        `fetched` is a buffer with the frames, and for each position the frame's offset in its
        file and its start and end in the buffer.
        """
