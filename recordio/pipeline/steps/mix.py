"""The steps of `mix`: records drawn from several sources, by weight or in turn."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from recordio.errors import InvalidError
from recordio.pipeline.core.graph import rewritten, uses
from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.core.routing import Route, Router
from recordio.pipeline.core.rows import NEVER, Reshuffle, Rows
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.step import Caching, Items, Step, digest, replaced, step_value
from recordio.pipeline.core.traits import Traits
from recordio.pipeline.steps.concat import shared_spec
from recordio.pipeline.steps.mix_order import (
    WHOLE,
    Schedule,
    Shares,
    drawn_sources,
    draws_among,
    without,
)
from recordio.reading.source import Positions
from recordio.runtime.callers import warn

_DRAWS_AT_ONCE = 1024


class MixRecipe(NamedTuple):
    names: tuple[str, ...]
    shares: Shares
    seed: int
    stop: str
    reweight: bool

    @property
    def settings(self) -> tuple[Any, ...]:
        weights = tuple(share / WHOLE for share in self.shares) if self.shares else None
        return self.names, weights, self.seed, self.stop

    def state_key(self, inputs: Sequence[Step]) -> str:
        """The weights are no part of it: a state holds them, for `changes` to judge."""
        sources = [(step.fingerprint, step.length) for step in inputs]
        return digest("mix", self.names, self.seed, self.stop, sources)

    def changes(self, saved: Shares) -> bool:
        changed = (saved and tuple(saved)) != self.shares
        if changed and not self.reweight:
            raise InvalidError(
                "The state was saved from a mix with other weights. To carry each source's "
                "position into this one, pass reweight=True to mix()."
            )
        return changed

    def endless(self, inputs: Sequence[Step]) -> bool:
        drawn = drawn_sources(self.shares, len(inputs))
        return (any if self.stop == "all" else all)(
            inputs[source].traits.endless for source in drawn
        )


class Period(NamedTuple):
    """A stretch of a run under one set of shares. `taken` is each source's place at its start."""

    shares: Shares
    taken: tuple[int, ...]

    @classmethod
    def of(cls, shares: Any, taken: Any) -> "Period":
        """From a saved state, whose tuples have become lists."""
        return cls(shares and tuple(shares), tuple(taken))

    @property
    def start(self) -> int:
        return sum(self.taken)


class Mix(Router):
    """A state is a position, the shares, and each source's place when those shares took effect.

    Restored under other shares, a mix keeps the saved ones in `earlier`, so that it can still
    tell what the positions before the change held. A state from such a position lists them too.
    """

    name = "mix"
    traits = Traits(joins=True, random=True)
    reweighted = False
    """Whether the state last loaded over this mix was from a run that its positions don't match."""

    def __init__(self, inputs: Sequence[IndexedStep], recipe: MixRecipe) -> None:
        super().__init__(*inputs, settings=recipe.settings, endless=recipe.endless(inputs))
        self.taken = (0,) * len(inputs)
        self.earlier: tuple[Period, ...] = ()
        self.recipe = recipe

    def _schedule(self, period: Period) -> Schedule:
        ends, drain = [node.end for node in self.inputs], self.recipe.stop == "all"
        return Schedule(ends, period.taken, period.shares, self.recipe.seed, drain)

    @step_value
    def schedule(self) -> Schedule:
        return self._schedule(Period(self.recipe.shares, self.taken))

    @step_value
    def earlier_schedules(self) -> list[Schedule]:
        return [self._schedule(period) for period in self.earlier]

    @step_value
    def start_of_shares(self) -> int:
        return sum(self.taken)

    @property
    def known_from(self) -> int:
        """The order of what was consumed before this position wasn't saved."""
        return self.earlier[0].start if self.earlier else self.start_of_shares

    @step_value
    def length(self) -> int | None:
        return None if self.schedule.end == NEVER else self.schedule.end

    @step_value
    def reshuffle(self) -> Reshuffle | None:
        # A source's lanes don't survive the mixing.
        shuffles = (node.reshuffle for node in self.inputs if node.reshuffle)
        return next((Reshuffle(how.seed) for how in shuffles), None)

    @step_value
    def limited(self) -> bool:
        return any(self.inputs[source].limited for source in self.schedule.ended)

    def route(self, rows: Rows) -> Iterator[Route]:
        sources, places = self._find(rows.positions)
        for source in np.unique(sources).tolist():
            at = np.flatnonzero(sources == source)
            yield source, at, rows.take(at).moved(places[at])

    def _find(self, positions: Positions) -> tuple[Positions, Positions]:
        if not self.start_of_shares or positions.min(initial=NEVER) >= self.start_of_shares:
            return self.schedule.find(positions)
        sources, places = np.empty_like(positions), np.empty_like(positions)
        left = np.ones(len(positions), np.bool_)
        for schedule in (self.schedule, *reversed(self.earlier_schedules)):
            at = left & (positions >= schedule.start)
            sources[at], places[at] = schedule.find(positions[at])
            left &= ~at
        # The rest can only be wanted as padding, which is masked. Any order serves for that.
        stops = np.cumsum(self.earlier[0].taken if self.earlier else self.taken)
        sources[left] = stops.searchsorted(positions[left], "right")
        places[left] = positions[left] - np.append(0, stops)[sources[left]]
        return sources, places

    @property
    def state_key(self) -> str:
        return self.recipe.state_key(self.inputs)

    def save(self, index: int) -> Any:
        state = index, self.recipe.shares, self.taken
        return state if index >= self.start_of_shares else (*state, self.earlier)

    def restore(self, state: Any) -> tuple[IndexedStep, int]:
        index, shares, taken, *more = state
        earlier = [Period.of(*period) for period in more[0]] if more else []
        if self.recipe.changes(shares):
            earlier = [p for p in (*earlier, Period.of(shares, taken)) if p.start <= index]
            taken = self._schedule(earlier[-1]).taken_at(index).tolist()
        # At the start of a run there is nothing to remember.
        kept = tuple(earlier) if any(taken) else ()
        return IndexedStep.restore(replaced(self, taken=tuple(taken), earlier=kept), index)

    def spec(self) -> Any:
        return shared_spec(self.inputs)


class StreamMix(Step):
    """Makes the same draws as `Mix`, but learns that a source has ended by asking it."""

    name = "mix"
    traits = Traits(joins=True, random=True)

    def __init__(self, inputs: Sequence[Step], recipe: MixRecipe) -> None:
        super().__init__(*inputs, settings=recipe.settings, endless=recipe.endless(inputs))
        self.recipe = recipe

    @property
    def state_key(self) -> str:
        return self.recipe.state_key(self.inputs)

    def stream(self, run: Run, state: Any) -> Items:
        recipe, shares = self.recipe, self.recipe.shares
        live = drawn_sources(shares, len(self.inputs))
        position, saved, start, saved_live, states = state or (0, shares, 0, live, None)
        start, live = (position, live) if recipe.changes(saved) else (start, tuple(saved_live))
        states = list(states or [None] * len(self.inputs))
        runs = [run.child(run.epoch) for _ in states]
        sides = [step.stream(*at) for step, *at in zip(self.inputs, runs, states, strict=True)]
        while live:
            for source in self._sources(live, start, position):
                item = next(sides[source], None)
                if item is None:
                    break
                record, states[source] = item
                position += 1
                yield record, (position, shares, start, live, tuple(states))
            start, live = position, without(live, source) if recipe.stop == "all" else ()
        for side in sides:
            side.close()
        run.limited = any(side.limited for side in runs)

    def _sources(self, live: Sequence[int], start: int, position: int) -> Iterator[int]:
        draws = draws_among(live, self.recipe.shares, self.recipe.seed, start)
        rows = np.arange(_DRAWS_AT_ONCE, dtype=np.int64)
        for first in count(position - start, _DRAWS_AT_ONCE):
            sources = np.empty_like(rows)
            for source, at, _ in draws.deal(rows, rows + first):
                sources[at] = source
            yield from sources.tolist()

    def spec(self) -> Any:
        return shared_spec(self.inputs)


def _mixes_within(step: Step) -> list[Any]:
    return uses(step, lambda each: isinstance(each, Mix | StreamMix))


def shares_within(step: Step) -> tuple[Shares, ...]:
    return tuple(mix.recipe.shares for mix in _mixes_within(step))


def with_shares(step: Step, saved: Iterator[Shares]) -> Step:
    """The step as it was when `shares_within` gave `saved`: the same object, if that is as now."""
    earlier: dict[Step, Shares] = {}
    for mix, listed in zip(_mixes_within(step), saved, strict=True):
        shares = listed and tuple(listed)
        if earlier.setdefault(mix, shares) != shares:
            raise InvalidError(
                "The state is from two mixes with different weights, where one mix is now used "
                "twice. Call mix() once for each use."
            )

    def as_it_was(each: Step, inputs: tuple[Step, ...]) -> Step:
        if isinstance(each, Mix | StreamMix) and each.recipe.changes(earlier[each]):
            each = replaced(each, recipe=each.recipe._replace(shares=earlier[each]))
        return replaced(each, inputs=inputs)

    return rewritten(step, as_it_was)


def warn_if_reweighted(step: Step) -> None:
    """A dataset never changes, so it can't follow a state that one of its iterators loaded."""
    while len(step.inputs) == 1 and not isinstance(step, Mix | Caching):
        step = step.inputs[0]
    if isinstance(step, Mix) and step.reweighted:
        warn(
            "An iterator of this mix resumed a run that began under other weights. The dataset's "
            "positions are those of a run with the new weights from the start. For the steps of "
            "the resumed run, call locate(step) or read(steps) on that iterator."
        )
