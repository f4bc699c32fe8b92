"""This kernel's twin is the msgpack library, which serves wherever the kernel declines."""

from collections.abc import Callable
from typing import Any

import numpy as np

class Encoder:
    """`pack_head(dtype, ())` names a dtype; `pack_scalar` gives an extension's type and data."""

    def __init__(
        self,
        pack_head: Callable[[np.dtype[Any], tuple[int, ...]], bytes],
        pack_scalar: Callable[[np.generic], tuple[int, bytes]],
    ) -> None: ...
    def encode(self, record: Any) -> bytes | None:
        """None for a record that holds anything unusual, or that can't be stored."""
