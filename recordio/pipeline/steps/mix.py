"""`mix`: records drawn from several sources, by weight or in turn."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple, cast, overload

import numpy as np

from recordio.arguments import one_of
from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.chain import Chain, Stream, checked_seed, wrap
from recordio.pipeline.constructors import steps_of
from recordio.pipeline.core.graph import rewritten, uses
from recordio.pipeline.core.indexed import NEVER, IndexedStep, Reshuffle, Rows
from recordio.pipeline.core.routing import Route, Router
from recordio.pipeline.core.step import Items, Run, Step, digest, step_value
from recordio.pipeline.dataset import Dataset
from recordio.pipeline.steps.concat import shared_spec
from recordio.pipeline.steps.mix_labels import Label, labelled
from recordio.pipeline.steps.mix_order import (
    WHOLE,
    Schedule,
    Shares,
    drawn_sources,
    draws_among,
    without,
)
from recordio.reading.source import Positions
from recordio.records.field_path import checked_names

MOST_SOURCES = 1000
_DRAWS_AT_ONCE = 1024


class _Recipe(NamedTuple):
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
        sources = [(step.fingerprint, getattr(step, "length", None)) for step in inputs]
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
        return (any if self.stop == "all" else all)(inputs[source].endless for source in drawn)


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
    reweighted = False
    """Whether the state last loaded over this mix was from a run that its positions don't match."""

    def __init__(self, inputs: Sequence[IndexedStep], recipe: _Recipe) -> None:
        super().__init__(*inputs, settings=recipe.settings)
        self.endless = recipe.endless(inputs)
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
        return IndexedStep.restore(self.replace(taken=tuple(taken), earlier=kept), index)

    def spec(self) -> Any:
        return shared_spec(self.inputs)


class StreamMix(Step):
    """Makes the same draws as `Mix`, but learns that a source has ended by asking it."""

    name = "mix"

    def __init__(self, inputs: Sequence[Step], recipe: _Recipe) -> None:
        super().__init__(*inputs, settings=recipe.settings)
        self.endless = recipe.endless(inputs)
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
            each = each.replace(recipe=each.recipe._replace(shares=earlier[each]))
        return each.replace(inputs=inputs)

    return rewritten(step, as_it_was)


def _shares_of(names: tuple[str, ...], weights: Any) -> Shares:
    if weights is None:
        return None
    if not isinstance(weights, Mapping):
        raise InvalidTypeError(f"weights must be a dict of names to numbers, not {weights!r:.200}.")
    if set(weights) != set(names):
        raise InvalidError(f"The weights name {list(weights)}, but the sources are {list(names)}.")
    for name, weight in weights.items():
        if isinstance(weight, bool) or not isinstance(weight, numbers.Real):
            raise InvalidTypeError(f"The weight of {name!r} must be a number, not {weight!r}.")
        if weight < 0 or not math.isfinite(weight):
            raise InvalidError(f"The weight of {name!r} must be finite and at least 0: {weight}.")
    largest = max(map(float, weights.values()))
    if not largest:
        raise InvalidError("At least one weight must be above 0.")
    scaled = [float(weights[name]) / largest for name in names]
    total = math.fsum(scaled)
    return tuple(max(round(weight / total * WHOLE), int(weight > 0)) for weight in scaled)


@overload
def mix(  # type: ignore[overload-overlap]
    sources: Mapping[str, Dataset],
    weights: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    stop: Literal["first", "all"] = "first",
    source_key: str | tuple[str, ...] | None = None,
    fill: Mapping[Any, Any] | None = None,
    reweight: bool = False,
) -> Dataset: ...
@overload
def mix(
    sources: Mapping[str, Dataset | Stream],
    weights: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    stop: Literal["first", "all"] = "first",
    source_key: str | tuple[str, ...] | None = None,
    fill: Mapping[Any, Any] | None = None,
    reweight: bool = False,
) -> Stream: ...
def mix(
    sources: Mapping[str, Dataset | Stream],
    weights: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    stop: Literal["first", "all"] = "first",
    source_key: str | tuple[str, ...] | None = None,
    fill: Mapping[Any, Any] | None = None,
    reweight: bool = False,
) -> Dataset | Stream:
    """Draw records from named sources, each in its own order. A mix of datasets is a dataset.

    Args:
        sources: Datasets or streams, by name.
        weights: Each source's share of the records, on any scale. Without them, they take turns.
        seed: Fixes the order of weighted draws.
        stop: End at the "first" draw that finds its source empty, or once "all" are empty.
        source_key: A field to add to each record, with its source's name.
        fill: A value for each field that some sources lack. "a/b" names a nested one.
        reweight: Accept a state saved under other weights, and go on in each source from there.
    """
    if not isinstance(sources, Mapping) or not all(isinstance(name, str) for name in sources):
        raise InvalidTypeError(f"mix() takes a dict of names to datasets, not {sources!r:.200}.")
    for name, source in sources.items():
        if not isinstance(source, Chain):
            raise InvalidTypeError(
                f"The source {name!r} is a {type(source).__name__}, not a dataset or a stream. "
                "Make one with recordio.open(), recordio.source() or recordio.stream()."
            )
    if len(sources) > MOST_SOURCES:
        raise InvalidError(f"mix() takes up to {MOST_SOURCES} sources, not {len(sources)}.")
    if not isinstance(fill, Mapping | None):
        raise InvalidTypeError(f"fill must be a dict of fields to values, not {fill!r:.200}.")
    names, steps = tuple(sources), steps_of("mix()", sources.values())
    stop = one_of("stop", stop, ("first", "all"))
    recipe = _Recipe(names, _shares_of(names, weights), checked_seed(seed), stop, bool(reweight))
    added = [*(fill or {}), *([] if source_key is None else [source_key])]
    if added:
        checked_names("source_key, and each key of fill,", added)
        labels = (Label(name, source_key, fill or {}) for name in names)
        steps = list(map(labelled, steps, labels))
    make = Mix if all(isinstance(step, IndexedStep) for step in steps) else StreamMix
    return cast(Dataset | Stream, wrap(make(steps, recipe), *sources.values()))
