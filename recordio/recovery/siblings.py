"""What a damaged shard can borrow from the others: a dictionary, or a whole description."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from recordio.engine.constants import FRAME_OVERHEAD
from recordio.ondisk.shard import Description, Header, pack_header
from recordio.recovery.scanning import Head, record_number
from recordio.recovery.shard_ends import ShardEnds

_PIECE = 64
_FURTHEST_SIBLING = 64


class Siblings:
    def __init__(self, shards: Iterable[ShardEnds]) -> None:
        self._lenders: dict[str, list[ShardEnds]] = {}
        self._described: list[tuple[Description, bool]] = []
        self._taken: Counter[int] = Counter()
        for shard in shards:
            if shard.header:
                description = shard.header.description
                self._lenders.setdefault(description.dictionary_sha256, []).append(shard)
                self._described.append(
                    (description, bool(shard.trailer and shard.trailer.ends_part))
                )
                self._taken[description.salt] += 1
        self._vacancies: list[tuple[int, Description]] | None = None

    def dictionary(self, description: Description) -> bytes | None:
        """Any copy that verifies."""
        lenders = self._lenders.get(description.dictionary_sha256, [])
        while lenders:
            if (dictionary := lenders[-1].dictionary()) is not None:
                return dictionary
            lenders.pop()
        return None

    def header_for(self, head: Head) -> Header | None:
        """The header of the one vacancy, in the siblings' parts, whose salt suits this frame."""
        if self._vacancies is None:
            self._vacancies = self._find_vacancies()
        most = head.start // FRAME_OVERHEAD
        fits = [d for salt, d in self._vacancies if record_number(head.tag, salt) <= most]
        if len(fits) != 1:
            return None
        header = Header(fits[0], len(pack_header(fits[0].pack())))
        return header if header.frames_start <= head.start else None

    def _find_vacancies(self) -> list[tuple[int, Description]]:
        vacancies = {}
        for description, ends_part in self._described:
            for step in (-1,) if ends_part else (-1, 1):
                for distance in range(1, _FURTHEST_SIBLING):
                    sequence = description.sequence + step * distance
                    other = replace(description, sequence=sequence)
                    if sequence < 0 or other.salt in self._taken:
                        break
                    vacancies[other.salt, other.codec, other.dictionary_sha256] = other
        return [(key[0], description) for key, description in vacancies.items()]


def shows_traces(shard: ShardEnds, header: Header, dictionary: bytes) -> bool:
    """Whether some of this dictionary still stands in the shard, exactly where it would belong.

    Merged datasets share salts, so a salt alone doesn't prove whose dictionary a shard used.
    """
    there = shard.read(header.size, len(dictionary))
    pieces = (slice(at, at + _PIECE) for at in range(0, len(dictionary) - _PIECE + 1, _PIECE))
    return not dictionary or any(
        there[piece] == dictionary[piece] and len(set(there[piece])) > 8 for piece in pieces
    )
