"""Which source each position of a mix draws from, as a function of the position alone.

Saved states depend on every result here, so none may change.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from recordio.pipeline.core.positions import permute
from recordio.pipeline.core.rows import NEVER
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


class _RoundRobin(NamedTuple):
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


Draws = _Only | _RoundRobin | _Fork


def draws_among(live: Sequence[int], shares: Shares, seed: int, start: int) -> Draws:
    """The draws from position `start` on, for as long as all the `live` sources last."""
    if shares is None:
        return _RoundRobin(live)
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
    stop: int
    taken: Positions
    taken_at_stop: Positions
    live: tuple[int, ...]
    ended: int
    """The source that is found empty at `stop`."""


def _after(taken: Positions, draws: Draws, count: int) -> Positions:
    places = taken.tolist()
    for source, drawn in draws.tally(count):
        places[source] += drawn
    return np.array(places, np.int64)


class Schedule:
    """The draws of a mix of datasets under one set of shares, once `taken` of each are consumed.

    Each phase follows from the one before, and costs time for every source. So a phase is worked
    out only when a position in it is wanted.
    """

    def __init__(
        self, ends: Sequence[int], taken: Sequence[int], shares: Shares, seed: int, drain: bool
    ) -> None:
        self._ends, self._shares, self._seed = np.array(ends), shares, seed
        self._dealt: dict[int, Draws] = {}
        """The draws of the phases that were read from, by their number."""
        live = drawn_sources(shares, len(ends))
        first = self._phase(sum(taken), np.array(taken, np.int64), live)
        self._phases = [first]
        self.start = first.start
        left = sum(ends[source] - taken[source] for source in live)
        self.end = min(self.start + left, NEVER) if drain else first.stop
        self.ended = live if drain else (first.ended,)
        """The sources that run out, if the mix has an end."""

    def _draws(self, start: int, live: tuple[int, ...]) -> Draws:
        return draws_among(live, self._shares, self._seed, start)

    def _phase(self, start: int, taken: Positions, live: tuple[int, ...]) -> Phase:
        draws = self._draws(start, live)
        count, ended = draws.first_miss((self._ends - taken).tolist())
        stop = min(start + count, NEVER)
        return Phase(start, stop, taken, _after(taken, draws, stop - start), live, ended)

    def _phases_to(self, position: int) -> list[Phase]:
        phases = self._phases
        while (last := phases[-1]).stop <= position and last.stop < self.end:
            taken, live = last.taken_at_stop, without(last.live, last.ended)
            # A new list each time, so that threads can share the schedule with no lock.
            phases = self._phases = [*phases, self._phase(last.stop, taken, live)]
        return phases

    def taken_at(self, position: int) -> Positions:
        phases = self._phases_to(position)
        phase = phases[bisect_right(phases, position, key=attrgetter("start")) - 1]
        return _after(phase.taken, self._draws(phase.start, phase.live), position - phase.start)

    def find(self, positions: Positions) -> tuple[Positions, Positions]:
        """Each position's source, and its position there. None may lie before `start`."""
        sources, places = np.empty_like(positions), np.empty_like(positions)
        phases = self._phases_to(positions.max(initial=0).item())
        numbers = np.searchsorted([phase.start for phase in phases], positions, "right") - 1
        for number in np.unique(numbers).tolist():
            phase, rows = phases[number], np.flatnonzero(numbers == number)
            if number not in self._dealt:
                self._dealt[number] = self._draws(phase.start, phase.live)
            for source, at, before in self._dealt[number].deal(rows, positions[rows] - phase.start):
                sources[at], places[at] = source, before + phase.taken[source]
        return sources, places
