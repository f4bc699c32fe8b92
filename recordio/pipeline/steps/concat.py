"""`concat`: the records of each input in turn."""

from collections.abc import Iterator, Sequence
from typing import Any

from recordio.errors import InvalidError
from recordio.pipeline.core.graph import downwards
from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.core.routing import Router, Share, gathered
from recordio.pipeline.core.rows import NEVER, Pending, Rows
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.specs import merged, spec_of
from recordio.pipeline.core.step import Items, Step, step_value
from recordio.pipeline.core.traits import Traits
from recordio.pipeline.steps.concat_flat import FlatPieces, end_to_end, flattened, part_of
from recordio.pipeline.steps.concat_workers import Trail, retire
from recordio.pipeline.steps.order import Select
from recordio.reading.source import Positions


class Concat(Router):
    name = "concat"
    traits = Traits(joins=True, frames=5)

    def __init__(self, inputs: Sequence[IndexedStep]) -> None:
        super().__init__(*inputs, splices=not any(node.traits.endless for node in inputs))

    @step_value
    def length(self) -> int | None:
        known = sum(node.length or 0 for node in self.inputs)
        if known >= NEVER:
            raise InvalidError("A dataset holds under 2**62 records. For no end, use repeat().")
        return None if self.inputs[-1].length is None else known

    @step_value
    def limited(self) -> bool:
        return bool(self.inputs[-1].limited)

    @step_value
    def first_pieces(self) -> FlatPieces:
        """For rows in their first order, in which no slice is shuffled again."""
        return self._flattened("first_pieces", through_shuffled=True)

    @step_value
    def later_pieces(self) -> FlatPieces:
        if not self.reshuffle:
            return self.first_pieces
        return self._flattened("later_pieces", through_shuffled=False)

    def _flattened(self, kept_as: str, through_shuffled: bool) -> FlatPieces:
        def open_up(node: IndexedStep) -> FlatPieces | None:
            if not node.traits.splices:
                return None
            if isinstance(node, Select):
                assert isinstance(node.picked, range)
                plain = through_shuffled or not node.reshuffle
                return part_of(node.parent, node.picked) if plain else None
            # Taken, not shared: a loop that reads after each concat would keep a table for each.
            known: FlatPieces | None = vars(node).pop(kept_as, None)
            return known or end_to_end(node.inputs)

        self.end  # noqa: B018  (refuses a length that would overflow)
        return flattened(end_to_end(self.inputs), open_up)

    @property
    def boundaries(self) -> Positions:
        return self.first_pieces.boundaries()

    def shares(self, rows: Rows, apart: bool = False) -> Iterator[Share]:
        first = not self.reshuffle or (isinstance(rows.orders, int) and not rows.orders)
        return (self.first_pieces if first else self.later_pieces).deal(rows, apart)

    def start(self, rows: Rows, run: Run) -> Pending:
        shares = self.shares(rows)
        if self.traits.has_workers and len(rows.positions):
            trail = run.hold(self, Trail)
            if trail.in_order(rows.positions, run):
                shares = _trailed(shares, trail, run)
        return gathered(shares, len(rows.positions), run)

    def spec(self) -> Any:
        return shared_spec(self.inputs)


def _trailed(shares: Iterator[Share], trail: Trail, run: Run) -> Iterator[Share]:
    for share in shares:
        trail.enter(share[0], run)
        yield share


class StreamConcat(Step):
    name = "concat"
    traits = Traits(joins=True, one_to_one=True, frames=1)

    def __init__(self, inputs: Sequence[Step]) -> None:
        super().__init__(*inputs)

    def stream(self, run: Run, state: Any) -> Items:
        first, inner = state or (0, None)
        for index in range(first, len(self.inputs)):
            step, part = self.inputs[index], run.child(run.epoch)
            for record, after in step.stream(part, inner if index == first else None):
                yield record, (index, after)
            if step.traits.has_workers and not isinstance(step, StreamConcat):
                retire(step, run)
        run.limited = part.limited

    def spec(self) -> Any:
        return shared_spec(self.inputs)


def shared_spec(inputs: Sequence[Step]) -> Any:
    """The spec that covers all these steps' records, if they have any."""

    def passes_on(step: Step) -> bool:
        if step.traits.joins or isinstance(step, Select):
            return True
        return step.traits.same_records and type(step).spec is Step.spec

    def filled(steps: Sequence[Step]) -> list[Step]:
        return [step for step in steps if step.length != 0]

    reached = dict.fromkeys(
        step
        for top in filled(inputs)
        for step in downwards(top, lambda above: filled(above.inputs) if passes_on(above) else ())
    )
    specs = [spec_of(step) for step in reached if not passes_on(step)]
    return merged(specs) if specs else None
