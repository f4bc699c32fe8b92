import os

import numpy as np
from numpy.typing import NDArray


def read_ranges(
    descriptor: int, buffer: memoryview, ranges: NDArray[np.int64], threads: int
) -> None:
    for offset, start, end in ranges.tolist():
        while start < end:
            got = os.preadv(descriptor, [buffer[start:end]], offset)
            if not got:
                raise EOFError
            start += got
            offset += got
