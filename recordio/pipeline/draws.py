"""Which source each position of a mix draws from, as a function of the position alone.

Saved states depend on every result here, so none may change.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recordio.pipeline.indexing import permute
from recordio.pipeline.nodes import NEVER
from recordio.reading.source import Positions

# Weights become whole shares of this. Its many divisors keep everyday ratios exact, and its square
# fits 64 bits.
WHOLE = 2**6 * 3**3 * 5**2 * 7 * 11 * 13 * 17

Shares = tuple[int, ...] | None
"""One for each source. None takes the sources in turn."""
Dealt = Iterator[tuple[int, Positions, Positions]]
"""A source, the rows that it serves, and how many of its draws came before each."""


class _Only(NamedTuple):
    source: int

    def deal(self, rows: Positions, draws: Positions) -> Dealt:
        yield self.source, rows, draws

    def tally(self, draws: int) -> Iterator[tuple[int, int]]:
        """How many of the first draws go to each source."""
        yield self.source, draws

    def first_miss(self, left: Sequence[int]) -> tuple[int, int]:
        """The first draw that finds its source empty, and that source."""
        return left[self.source], self.source


class _Turns(NamedTuple):
    sources: Sequence[int]

    def deal(self, rows: Positions, draws: Positions) -> Dealt:
        laps, turns = np.divmod(draws, len(self.sources))
        for turn in np.unique(turns).tolist():
            at = turns == turn
            yield self.sources[turn], rows[at], laps[at]

    def tally(self, draws: int) -> Iterator[tuple[int, int]]:
        laps, extra = divmod(draws, len(self.sources))
        return ((source, laps + (turn < extra)) for turn, source in enumerate(self.sources))

    def first_miss(self, left: Sequence[int]) -> tuple[int, int]:
        lap = len(self.sources)
        return min((left[source] * lap + turn, source) for turn, source in enumerate(self.sources))


class _Fork(NamedTuple):
    """Shares draws between two sides, of which the rarer gets `share` in every `total`.

    The draws are cut into even stretches, and the rarer side gets one random slot in each. So
    neither side is ever a whole draw away from its due.
    """

    rare: "_Fork | _Only"
    common: "_Fork | _Only"
    share: int
    total: int
    seed: int
    tweak: int

    def deal(self, rows: Positions, draws: Positions) -> Dealt:
        share, total = self.share, self.total
        # Whole periods are set aside first, to keep the products within 64 bits.
        periods, within = np.divmod(draws, total)
        local = within * share // total
        first, stop = -(-local * total // share), -(-(local + 1) * total // share)
        stretches = periods * share + local
        slots = first + permute(stretches, NEVER, self.seed, self.tweak) % (stop - first)
        hit = within == slots
        if hit.any():
            yield from self.rare.deal(rows[hit], stretches[hit])
        if not hit.all():
            yield from self.common.deal(rows[~hit], (draws - stretches - (within > slots))[~hit])

    def _slot(self, stretch: int) -> int:
        first = -(-stretch * self.total // self.share)
        if first >= NEVER:
            return NEVER
        stop = -(-(stretch + 1) * self.total // self.share)
        luck: int = permute(np.array([stretch], np.int64), NEVER, self.seed, self.tweak).item()
        return first + luck % (stop - first)

    def tally(self, draws: int) -> Iterator[tuple[int, int]]:
        stretch = draws * self.share // self.total
        rare = stretch + (draws > self._slot(stretch))
        yield from self.rare.tally(rare)
        yield from self.common.tally(draws - rare)

    def first_miss(self, left: Sequence[int]) -> tuple[int, int]:
        rare, rare_source = self.rare.first_miss(left)
        common, common_source = self.common.first_miss(left)
        stretch = common * self.share // (self.total - self.share)
        draw = common + stretch + (common + stretch >= self._slot(stretch))
        return min((self._slot(rare), rare_source), (draw, common_source))


Draws = _Only | _Turns | _Fork


def draws_among(live: Sequence[int], shares: Shares, seed: int, start: int) -> Draws:
    """The draws from position `start` on, for as long as all the `live` sources last."""
    if shares is None:
        return _Turns(live)
    # Pairing the lightest first keeps the forks even, so that their errors don't add up.
    heap: list[tuple[int, int, _Fork | _Only]] = [(shares[s], s, _Only(s)) for s in live]
    heapq.heapify(heap)
    while len(heap) > 1:
        (share, _, rare), (rest, key, common) = heapq.heappop(heap), heapq.heappop(heap)
        tweak = (start * len(shares) + len(heap)) % NEVER
        fork = _Fork(rare, common, share, share + rest, seed, tweak)
        heapq.heappush(heap, (fork.total, key, fork))
    return heap[0][2]


def drawn_sources(shares: Shares, count: int) -> tuple[int, ...]:
    return tuple(source for source in range(count) if shares is None or shares[source])


def without(live: Sequence[int], ended: int) -> tuple[int, ...]:
    """The sources that are left, starting with the one whose turn is next."""
    at = live.index(ended)
    return (*live[at + 1 :], *live[:at])


class Phase(NamedTuple):
    """A run of positions in which no source ends. `taken` is each source's place at its start."""

    start: int
    taken: Positions
    draws: Draws

    def taken_at(self, position: int) -> Positions:
        taken = self.taken.copy()
        for source, count in self.draws.tally(position - self.start):
            taken[source] += count
        return taken


class Schedule:
    """All the draws of a mix of datasets, which begins with `taken` records of each consumed."""

    def __init__(
        self, ends: Sequence[int], taken: Sequence[int], shares: Shares, seed: int, drain: bool
    ) -> None:
        self.phases: list[Phase] = []
        self.ended: list[int] = []
        """The sources that run out, in order."""
        self.end = 0
        places = np.zeros(len(ends), np.int64)
        # The order of what was consumed under other weights isn't kept. Any order serves.
        for source in np.flatnonzero(taken).tolist():
            places = self._add(Phase(self.end, places, _Only(source)), taken[source])
        live = drawn_sources(shares, len(ends))
        while live and (drain or not self.ended) and self.end < NEVER:
            draws = draws_among(live, shares, seed, self.end)
            count, source = draws.first_miss((np.array(ends) - places).tolist())
            places = self._add(Phase(self.end, places, draws), min(count, NEVER - self.end))
            self.ended.append(source)
            live = without(live, source)
        self.starts = np.array([phase.start for phase in self.phases], np.int64)

    def _add(self, phase: Phase, count: int) -> Positions:
        self.phases.append(phase)
        self.end += count
        return phase.taken_at(self.end)

    def taken_at(self, position: int) -> Positions:
        return self.phases[self.starts.searchsorted(position, "right") - 1].taken_at(position)

    def find(self, positions: Positions) -> tuple[Positions, Positions]:
        """Each position's source, and its position there."""
        sources, places = np.empty_like(positions), np.empty_like(positions)
        numbers = self.starts.searchsorted(positions, "right") - 1
        for number in np.unique(numbers).tolist():
            phase, rows = self.phases[number], np.flatnonzero(numbers == number)
            for source, at, draws in phase.draws.deal(rows, positions[rows] - phase.start):
                sources[at], places[at] = source, draws + phase.taken[source]
        return sources, places
