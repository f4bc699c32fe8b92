import re
from pathlib import Path

import numpy as np
import pytest
from support import spec_reader

from recordio.ondisk.digest import PIECE, Hasher, digest_of

DATA = np.random.default_rng(0).bytes(21 * PIECE + 5)


def test_the_value_in_the_spec():
    spec = (Path(__file__).parents[2] / "spec" / "FORMAT.md").read_text()
    assert digest_of(bytes(2**20 + 1)) == re.search(r"zero bytes, it is `(\w+)`", spec)[1]


@pytest.mark.parametrize("threads", [1, 2, 9])
@pytest.mark.parametrize("size", [1, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE, len(DATA)])
@pytest.mark.parametrize("step", [70_001, PIECE, 9 * PIECE + 3])
def test_neither_threads_nor_the_sizes_of_updates_change_it(threads, size, step):
    hasher = Hasher(lambda: threads)
    for start in range(0, size, step):
        hasher.update(DATA[start : min(start + step, size)])
    assert hasher.finish() == spec_reader.digest_of(DATA[:size])
