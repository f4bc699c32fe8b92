"""Ending the workers of a concat's inputs, once the loop has gone past them."""

from recordio.pipeline.core.graph import downwards
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.step import Step
from recordio.pipeline.steps.map import AnyMap
from recordio.reading.source import Positions

# A few stay, so that a short concat needn't start its workers again in every epoch.
_MOST_RETIRED = 8


def retire(step: Step, run: Run) -> None:
    """The loop is done with `step`, for now. Its workers start again if it comes back."""
    for inner in downwards(step, lambda above: [s for s in above.inputs if s.traits.has_workers]):
        if isinstance(inner, AnyMap) and inner.mapper.workers:
            run.retired[inner.mapper] = None
    for mapper in list(run.retired)[:-_MOST_RETIRED]:
        run.rest_one(mapper)


class Trail:
    """Follows the reads of a dataset's concat, which can't be told that they are in order."""

    def __init__(self) -> None:
        self._position = -1
        self._input: Step | None = None

    def in_order(self, positions: Positions, run: Run) -> bool:
        onwards = self._position <= positions[0] and bool((positions[:-1] <= positions[1:]).all())
        self._position = int(positions[-1])
        if not onwards:
            self._input = None
            run.retired.clear()
        return onwards

    def enter(self, step: Step, run: Run) -> None:
        left, self._input = self._input, step
        if left is not None and left is not step:
            retire(left, run)

    def rest(self) -> None:
        pass

    close = rest
