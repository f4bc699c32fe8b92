"""Reads many byte ranges of many files into one buffer, joining those that lie close."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recordio.storage.files import File

Integers = NDArray[np.int64]


def fetch_ranges(
    files: Sequence[File], which: Integers, starts: Integers, ends: Integers, threads: int
) -> tuple[NDArray[np.uint8], Integers]:
    """Range i is starts[i]:ends[i] of files[which[i]]. Gives the buffer, and where each begins."""
    gap = max(file.merge_gap for file in files)
    # Lay the files along one axis, too far apart to join, and then one sort serves for all.
    bases = np.cumsum([0] + [file.size + gap + 1 for file in files[:-1]])[which]
    order = np.argsort(bases + starts, kind="stable")
    lows = (bases + starts)[order]
    highs = np.maximum.accumulate((bases + ends)[order])
    opens_run = np.concatenate([[True], lows[1:] > highs[:-1] + gap])
    firsts = np.flatnonzero(opens_run)
    sizes = highs[np.append(firsts[1:], len(order)) - 1] - lows[firsts]
    run_ends = np.cumsum(sizes)
    runs = np.stack([starts[order[firsts]], run_ends - sizes, run_ends], axis=1)

    buffer = np.empty(run_ends[-1], np.uint8)
    cuts = np.searchsorted(which[order[firsts]], np.arange(len(files) + 1))
    # All are begun before any is awaited, so that a store's requests travel together.
    waits = [
        file.start_into(buffer.data, runs[first:last], threads)
        for file, first, last in zip(files, cuts[:-1], cuts[1:], strict=True)
    ]
    for wait in waits:
        wait()

    places = np.empty_like(starts)
    places[order] = lows + (runs[:, 1] - lows[firsts])[np.cumsum(opens_run) - 1]
    return buffer, places
