import numpy as np
from numpy.typing import NDArray

from recordio.engine.native.payloads import Payloads

def scan(data: bytes | memoryview, start: int, most: int) -> NDArray[np.int64]: ...
def find_header(data: bytes | memoryview, start: int) -> int: ...
def check(
    data: bytes | memoryview, offsets: NDArray[np.int64]
) -> tuple[Payloads, NDArray[np.bool_]]: ...
