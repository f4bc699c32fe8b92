"""An approximate shuffle for streams."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from recordio.pipeline.core.positions import permute
from recordio.pipeline.core.rows import NEVER
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.step import Items, Step
from recordio.pipeline.core.traits import Traits

_DRAWS = 1024


class BufferShuffle(Step):
    """Each record that comes in takes a random slot, and pushes out the one that was there.

    The slots depend only on seed, epoch and position. So a state needs no records, just a mark in
    the input from before the oldest one in the buffer: resuming reads on from there, about
    size * log(size) records however long the stream has run.
    """

    name = "shuffle"
    traits = Traits(same_records=True, random=True)

    def __init__(self, parent: Step, seed: int, size: int) -> None:
        super().__init__(parent, settings=(seed, size))

    def stream(self, run: Run, state: Any) -> Items:
        seed, size = self.settings
        inner, oldest, consumed = state or (None, 0, 0)
        # The input is marked once per lap of `size` records: [its state, how many are still held].
        marks: deque[list[Any]] = deque()
        buffer: dict[int, tuple[Any, list[Any]]] = {}
        position = oldest * size
        slots = self._slots(position, run.epoch)
        ahead = run.child(run.epoch)
        for record, after in self.inputs[0].stream(ahead, inner):
            if position % size == 0:
                marks.append([inner, 0])
            marks[-1][1] += 1
            slot = next(slots)
            leaving = buffer.get(slot)
            buffer[slot] = record, marks[-1]
            position, inner = position + 1, after
            if leaving:
                leaving[1][1] -= 1
                while not marks[0][1]:
                    marks.popleft()
                    oldest += 1
                if position - size > consumed:
                    yield leaving[0], (marks[0][0], oldest, position - size)
        held = len(buffer)
        order = permute(np.arange(held, dtype=np.int64), held, seed, run.epoch).tolist()
        for emitted, slot in enumerate(order, position - held + 1):
            if emitted > consumed:
                yield buffer.pop(slot)[0], (marks[0][0], oldest, emitted)
        run.limited = ahead.limited

    def _slots(self, position: int, epoch: int) -> Iterator[int]:
        seed, size = self.settings
        yield from range(position, size)
        for start in count(max(position, size), _DRAWS):
            positions = np.arange(start, start + _DRAWS, dtype=np.int64)
            yield from (permute(positions, NEVER, seed, epoch) % size).tolist()
