"""A JSON array, or JSON values one after another, read an element at a time."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from recordio.interop.conversion import files
from recordio.interop.conversion.files import SourceError
from recordio.interop.conversion.formats import jsonl
from recordio.interop.conversion.options import ReadOptions
from recordio.interop.conversion.pieces import Piece, Request, Source

_BLOCK = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
# What a block's end can cut off and so make look wrong: "-Infinit", "1e+", half a \u pair.
_LONGEST_TOKEN = 16


class _Scanner:
    """A window on the text, which holds at least the value being read."""

    def __init__(self, path: str, file: IO[str]) -> None:
        self._path, self._file = path, file
        self._text, self._at, self._first_line = "", 0, 1
        self._decode = json.JSONDecoder().raw_decode

    def place(self, at: int | None = None) -> str:
        line = self._first_line + self._text.count("\n", 0, self._at if at is None else at)
        return f"{self._path}: line {line}"

    def peek(self) -> str:
        """The next character that isn't space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", self._at)
                cut = "Unterminated" in str(error) or at + _LONGEST_TOKEN > len(self._text)
                if not (cut and self._extend()):
                    problem = jsonl.json_problem(error)
                    raise SourceError(f"{self.place(at)} is not JSON: {problem}.") from None
            else:
                if end + _LONGEST_TOKEN <= len(self._text) or not self._extend():
                    self._at = end
                    return value

    def _extend(self) -> bool:
        held = len(self._text) - self._at
        if held > files.LONGEST_RECORD:
            raise SourceError(f"{self.place()}: a value is over 2 GiB, the limit of a record.")
        # Doubling keeps the repeated attempts at one long value linear.
        more = self._file.read(max(_BLOCK, held))
        if more:
            self._first_line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _elements(scanner: _Scanner) -> Iterator[Any]:
    if not scanner.take("]"):
        while True:
            scanner.peek()
            yield scanner.value()
            if scanner.take("]"):
                break
            if not scanner.take(","):
                raise SourceError(f"{scanner.place()}: the array lacks a ',' or its closing ']'.")
    if scanner.peek():
        raise SourceError(
            f"{scanner.place()}: more follows the array's end. "
            "If each line is a record, use --format jsonl."
        )


def _values(scanner: _Scanner) -> Iterator[Any]:
    for number in itertools.count():
        if not scanner.peek():
            return
        value = scanner.value()
        if number == 0 and not scanner.peek() and _may_wrap_records(value):
            raise SourceError(
                f"{scanner.place()}: the file is one object, with the keys "
                f"{files.shorten(list(value))}, and not an array of records. "
                "Take the records out first, as with: jq -c '.KEY[]'"
            )
        yield value


def _may_wrap_records(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(item, list | dict) for item in value.values())


@dataclass(frozen=True)
class _Document(Piece):
    options: ReadOptions

    def records(self) -> Iterator[Any]:
        return (record for _, record in self._scan())

    def place(self, number: int) -> str:
        scanner, _ = next(itertools.islice(self._scan(), number, None))
        return f"{scanner.place()} (the end of record {number})"

    def _scan(self) -> Iterator[tuple[_Scanner, Any]]:
        with files.open_text(self.path, self.options) as file:
            scanner = _Scanner(self.path, file)
            for record in (_elements if scanner.take("[") else _values)(scanner):
                yield scanner, record


def _is_json_lines(path: str, options: ReadOptions) -> bool:
    """Much JSON Lines is named .json. It starts with a whole value on one line, and has more."""
    with files.open_text(path, options) as file:
        first, _, rest = file.read(_BLOCK).lstrip().partition("\n")
    try:
        json.loads(first)
        json.loads(rest.lstrip().partition("\n")[0])
    except (ValueError, RecursionError):
        return False
    return True


def plan(paths: Sequence[str], request: Request) -> Source:
    found: list[Piece] = []
    for path in paths:
        if _is_json_lines(path, request.options):
            found += jsonl.plan([path], request).pieces
        else:
            found.append(_Document(path, files.content_size(path), None, request.options))
    return Source(found)
