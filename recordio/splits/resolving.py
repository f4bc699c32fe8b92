"""From split text to ranges of records. Pure: it needs only shard lengths."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio.arguments import whole_number
from recordio.errors import InvalidError, InvalidTypeError
from recordio.splits.syntax import Share, Slice, parse_split


class AbsoluteInstruction(NamedTuple):
    """The records `from_` to `to` of a split. The bounds work as in a Python slice."""

    splitname: str
    from_: int | None = None
    to: int | None = None


Split = str | AbsoluteInstruction | Sequence[AbsoluteInstruction]
ShardLengths = Mapping[str, Sequence[int] | None]


def resolve_split(split: Split, shard_lengths: ShardLengths) -> list[AbsoluteInstruction]:
    """The non-empty ranges that a split selects, in order and with plain bounds.

    >>> resolve_split("train[-10%:]", {"train": [100, 150]})
    [AbsoluteInstruction(splitname='train', from_=225, to=250)]
    """
    return [AbsoluteInstruction(*span) for span in Resolver(shard_lengths).ranges(split)]


def even_splits(split: Split, n: int) -> list[str]:
    """Cut a split into `n` consecutive parts whose lengths differ by at most one record.

    >>> even_splits("train", 2)
    ['(train)@0/2', '(train)@1/2']
    """
    n = whole_number("n", n, least=1)
    text = split_text(split)
    parse_split(text)
    return [f"({text})@{number}/{n}" for number in range(n)]


def split_text(split: Split) -> str:
    if isinstance(split, str):
        return split
    instructions = [split] if isinstance(split, AbsoluteInstruction) else split
    try:
        return "+".join(f"{i.splitname}[{_bound(i.from_)}:{_bound(i.to)}]" for i in instructions)
    except (AttributeError, TypeError):
        raise InvalidTypeError(
            "A split must be text such as 'train[4:9]', or AbsoluteInstructions with whole "
            f"numbers, not {split!r:.200}. Join several splits with '+'."
        ) from None


def _bound(value: int | None) -> str:
    return "" if value is None else str(operator.index(value))


Range = tuple[str, int, int]


class Resolver:
    """Resolves splits against one set of shard lengths."""

    def __init__(self, shard_lengths: ShardLengths) -> None:
        self._lengths = shard_lengths
        self._boundaries: dict[str, NDArray[np.int64]] = {}

    def boundaries(self, name: str) -> NDArray[np.int64]:
        """Where each of a split's shards starts, and then the split's length."""
        if name not in self._boundaries:
            if name not in self._lengths:
                known = ", ".join(map(repr, self._lengths)) or "none"
                raise InvalidError(f"There is no split {name!r}. The splits are: {known}.")
            lengths = np.asarray(self._lengths[name])
            if lengths.ndim != 1 or not lengths.size:
                raise InvalidError(f"The shard lengths of split {name!r} are missing.")
            if (
                lengths.dtype.kind not in "iu"
                or lengths.min() < 0
                or lengths.sum(dtype=float) > 9e18
            ):
                raise InvalidError(f"The shard lengths of split {name!r} must be record counts.")
            self._boundaries[name] = np.append(0, np.cumsum(lengths, dtype=np.int64))
        return self._boundaries[name]

    def ranges(self, split: Split) -> list[Range]:
        if isinstance(split, list | tuple) and not split:
            return []
        return self._join(parse_split(split_text(split)))

    def _join(self, terms: list[Slice | Share]) -> list[Range]:
        return [
            span
            for term in terms
            for span in (self._share(term) if isinstance(term, Share) else self._slice(term))
        ]

    def _share(self, share: Share) -> Iterator[Range]:
        whole = self._join(share.terms)
        size, extra = divmod(sum(stop - start for _, start, stop in whole), share.parts)
        start, stop = (n * size + min(n, extra) for n in (share.number, share.number + 1))
        return _cut(whole, start, stop)

    def _slice(self, term: Slice) -> Iterator[Range]:
        is_union = term.name == "all" and "all" not in self._lengths
        names = list(self._lengths) if is_union else [term.name]
        whole = [(name, 0, int(self.boundaries(name)[-1])) for name in names]
        total = sum(stop for _, _, stop in whole)
        if term.unit == "shard":
            lengths = [np.diff(self.boundaries(name)) for name in names]
            start, stop = _shard_bounds(term, np.cumsum(np.concatenate([[0], *lengths])))
        else:
            bounds = (_record_bound(term, bound, total) for bound in (term.start, term.stop))
            start, stop, _ = slice(*bounds).indices(total)
        return _cut(whole, start, stop)


def _cut(whole: list[Range], start: int, stop: int) -> Iterator[Range]:
    """Records `start` to `stop` of ranges laid end to end."""
    for name, low, high in whole:
        if max(start, 0) < min(stop, high - low):
            yield name, low + max(start, 0), min(low + stop, high)
        start, stop = start - (high - low), stop - (high - low)


def _record_bound(term: Slice, bound: float | None, total: int) -> int | None:
    if bound is None or term.unit != "%":
        return None if bound is None else int(bound)
    if term.drop_remainder:
        if total < 100:
            raise InvalidError(
                f"pct1_dropremainder needs at least 100 records, and {term.name!r} has {total}."
            )
        records = int(bound * (total // 100))
    else:
        # In floating point as TFDS does it, so that published splits keep their records.
        records = round(bound * total / 100) if abs(bound) < 100 else int(bound) // 100 * total
    return total if bound < 0 and records == 0 else records


def _shard_bounds(term: Slice, boundaries: NDArray[np.int64]) -> tuple[int, int]:
    count = len(boundaries) - 1
    first, last, _ = slice(term.start, term.stop).indices(count)
    if term.single_shard:
        if not -count <= (term.start or 0) < count:
            raise InvalidError(f"{term.name!r} has {count} shards, so no shard {term.start}.")
        last = first + 1
    return int(boundaries[first]), int(boundaries[last])
