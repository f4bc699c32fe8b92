"""Running the steps so far on a thread, a bounded way ahead of the loop."""

from typing import Any

from recordio.pipeline.core.indexed import IndexedStep, InPlace
from recordio.pipeline.core.rows import Chunks
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.scanning import prefetched
from recordio.pipeline.core.step import Items, Step, step_value
from recordio.pipeline.steps.streams import Passing


class Prefetch(InPlace):
    name = "prefetch"
    traits = InPlace.traits._replace(prefetches=True, keeps_positions=True)

    def __init__(self, parent: IndexedStep, count: int) -> None:
        super().__init__(parent, count)

    def scan(self, run: Run, indices: range) -> Chunks:
        chunks = self.parent.scan(run, indices)
        return prefetched(chunks, self.settings[0], run, lambda chunk: len(chunk[1]) or 1)


class StreamPrefetch(Passing):
    name = "prefetch"
    traits = Passing.traits._replace(one_to_one=True, keeps_positions=True)

    def __init__(self, parent: Step, count: int) -> None:
        super().__init__(parent, settings=(count,))

    @step_value
    def fingerprint(self) -> str:
        fingerprint: str = self.inputs[0].fingerprint
        return fingerprint

    def stream(self, run: Run, state: Any) -> Items:
        # The thread meets a limit early, when the loop may yet end for another reason.
        ahead = run.child(run.epoch)
        yield from prefetched(self.inputs[0].stream(ahead, state), self.settings[0], run)
        run.limited = ahead.limited
