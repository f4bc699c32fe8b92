"""Both engines' Example parsers must agree with each other on any bytes, and never crash.

python tests/fuzz/fuzz_examples.py -max_total_time=60
"""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["recordio"]):
    from recordio.engine.portable import examples as portable

import numpy as np
from support.protos import part, plain

from recordio.engine.native import examples as native
from recordio.engine.native.payloads import Payloads


def compare(data):
    # The bytes also stand in for each inner message, which chance would seldom reach.
    batch = [data]
    for path in ([1, 1], [1, 1, 2], [1, 1, 2, 1], [1, 1, 2, 2], [1, 1, 2, 3, 1], [2, 1, 2]):
        payload = data
        for number in reversed(path):
            payload = part(number, payload)
        batch.append(payload)
    # An array ends where its allocation does, so a sanitizer sees a read of one byte too many.
    views = [memoryview(np.frombuffer(payload, np.uint8).copy()) for payload in batch]
    for call in ("features", "feature_lists"):
        expected = getattr(portable, call)(views)
        assert plain(getattr(native, call)(Payloads.of(views))) == plain(expected)
    for rows in zip(views, views[1:] + views[:1], strict=True):
        for skip_others in (False, True):
            expected = portable.columns(rows, ["", "a"], skip_others)
            assert plain(native.columns(Payloads.of(rows), ["", "a"], skip_others)) == plain(
                expected
            )


if __name__ == "__main__":
    atheris.Setup(sys.argv, compare)
    atheris.Fuzz()
