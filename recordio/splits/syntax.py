"""Parses split text such as `train[:50%]+test`. It knows nothing of any dataset.

split = term {"+" term}
term  = name ["[" [bound] ":" [bound] "]" | "[" bound "]"] ["(" rounding ")"]
      | "(" split ")" "@" index "/" count
bound = number ["%" | "shard"]
"""

import re
from typing import NamedTuple, NoReturn

from recordio.errors import InvalidError
from recordio.ondisk.names import SPLIT_NAME

_MAX_DEPTH = 32
_DIGITS = r"[0-9](?:_?[0-9]){0,29}"
_NUMBER = rf"-?(?:{_DIGITS}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})"
_SPACE = re.compile(r"\s*")


class Slice(NamedTuple):
    name: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""
    """"", "%" or "shard"."""
    single_shard: bool = False
    drop_remainder: bool = False


class Share(NamedTuple):
    """One of `count` even parts of some terms."""

    terms: "list[Slice | Share]"
    number: int
    parts: int


class _Bound(NamedTuple):
    number: str
    unit: str
    at: int


def parse_split(text: str) -> list[Slice | Share]:
    parser = _Parser(text)
    terms = parser.terms(0)
    parser.expect(r"\Z", "'+' or the end")
    return terms


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def _fail(self, complaint: str, at: int) -> NoReturn:
        shown = self._text[max(0, at - 60) : at + 60]
        shown = "".join(char if char.isprintable() else "?" for char in shown)
        raise InvalidError(
            f"Bad split {shown!r}: {complaint} at character {at + 1}.\n"
            f"  {shown}\n  {' ' * min(at, 60)}^"
        )

    def _skip_space(self) -> int:
        self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
        return self._at

    def take(self, pattern: str) -> str | None:
        match = re.compile(pattern).match(self._text, self._skip_space())
        if match:
            self._at = match.end()
        return match[0] if match else None

    def expect(self, pattern: str, wanted: str) -> str:
        found = self.take(pattern)
        if found is None:
            self._fail(f"expected {wanted}", self._at)
        return found

    def terms(self, depth: int) -> list[Slice | Share]:
        terms: list[Slice | Share] = []
        while not terms or self.take(r"\+"):
            terms.append(self._share(depth + 1) if self.take(r"\(") else self._slice())
        return terms

    def _share(self, depth: int) -> Share:
        if depth > _MAX_DEPTH:
            self._fail(f"more than {_MAX_DEPTH} levels of brackets", self._at)
        terms = self.terms(depth)
        self.expect(r"\)\s*@", "')@' and a part, as in (train)@0/4,")
        at = self._skip_space()
        number, parts = map(
            int, self.expect(f"{_DIGITS}/{_DIGITS}", "a part such as 0/4").split("/")
        )
        if number >= parts:
            self._fail(f"part {number} of {parts} doesn't exist, as parts count from 0,", at)
        return Share(terms, number, parts)

    def _slice(self) -> Slice:
        term = Slice(self.expect(SPLIT_NAME.pattern, "a split name"))
        if self.take(r"\["):
            start = self._bound()
            if start and start.unit == "shard" and self.take(r"\]"):
                return Slice(term.name, self._value(start, "shard"), None, "shard", True)
            self.expect(":", "':', as in train[4:9],")
            stop = self._bound()
            self.expect(r"\]", "']'")
            if start and stop and start.unit and stop.unit and start.unit != stop.unit:
                self._fail("the two bounds have different units", stop.at)
            unit = max(bound.unit if bound else "" for bound in (start, stop))
            term = Slice(term.name, self._value(start, unit), self._value(stop, unit), unit)
        if self.take(r"\("):
            rounding = self.expect("closest|pct1_dropremainder", "closest or pct1_dropremainder")
            self.expect(r"\)", "')'")
            term = term._replace(drop_remainder=rounding != "closest")
        return term

    def _bound(self) -> _Bound | None:
        at = self._skip_space()
        number = self.take(_NUMBER)
        return _Bound(number, self.take("%|shard") or "", at) if number else None

    def _value(self, bound: _Bound | None, unit: str) -> float | None:
        if bound is None:
            return None
        if unit != "%":
            if "." in bound.number:
                self._fail("only a percentage can have a fraction", bound.at)
            return int(bound.number)
        if abs(float(bound.number)) > 100:
            self._fail("a percentage must lie between -100 and 100", bound.at)
        return float(bound.number)
