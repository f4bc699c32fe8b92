"""Where a JSON value ends, found from its quotes and brackets alone, a block at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recordio.formats.planning import files

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


class Extent(NamedTuple):
    is_nested: bool
    """It holds an array or an object."""
    is_last: bool
    """Only space follows it."""


def measure(blocks: Iterable[str], place: str) -> Extent | None:
    """Of the string, array or object that the text starts with. None if that never ends."""
    blocks = iter(blocks)
    size = depth = deepest = quotes = 0
    pending = ""
    for block in blocks:
        text = (pending + block).replace("\\\\", "..").replace('\\"', "..")
        pending = "\\" if text.endswith("\\") else ""
        # One byte for each character, so that offsets agree.
        codes = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
        steps, is_quote = _STEPS[codes], codes == ord('"')
        marks = np.flatnonzero(is_quote | (steps != 0))
        is_outside = (quotes + np.cumsum(is_quote[marks])) % 2 == 0
        depths = depth + np.cumsum(steps[marks] * is_outside)
        ends = np.flatnonzero(is_outside & (depths == 0))
        deepest = max(deepest, int(depths[: ends[0] if len(ends) else None].max(initial=0)))
        length = int(marks[ends[0]]) + 1 if len(ends) else len(text) - len(pending)
        files.check_size(place, size := size + length)
        if len(ends):
            is_last = not text[length:].strip() and all(map(str.isspace, blocks))
            return Extent(deepest > 1, is_last)
        quotes += int(is_quote.sum())
        depth = int(depths[-1]) if len(depths) else depth
    return None
