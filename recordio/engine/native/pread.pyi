import numpy as np
from numpy.typing import NDArray

def read_ranges(
    descriptor: int, buffer: memoryview, ranges: NDArray[np.int64], threads: int
) -> None:
    """Fill buffer[start:end] for each row (offset, start, end). May raise EOFError."""
