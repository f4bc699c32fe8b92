"""Finding where a long line, cell or value ends, before it is taken into memory.

A quote or bracket that is never closed makes one record of the rest of a file. So once a record
passes `UNCHECKED` characters, a second reader goes ahead, keeping nothing, to see that it ends.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO

from recordio.formats.planning import files
from recordio.formats.planning.options import SourceOptions

UNCHECKED = 4 << 20
# Well under UNCHECKED, so that the second reader never has to go back, which is slow in gzip.
BLOCK = 1 << 18


class Lookahead(ExitStack):
    """Reads what `file` has yet to give, without moving it. Iterating over `file` prevents this."""

    def __init__(self, file: IO[str], path: str, options: SourceOptions) -> None:
        super().__init__()
        self._file, self._open = file, partial(files.open_text, path, options)
        self._second: IO[str] | None = None

    def blocks(self) -> Iterator[str]:
        self._second = self._second or self.enter_context(self._open())
        self._second.seek(self._file.tell())
        return iter(partial(self._second.read, BLOCK), "")


def lines(
    file: IO[str], path: str, options: SourceOptions, check_start: Callable[[str], str]
) -> Iterator[str]:
    """The lines, each read only when it is asked for.

    `check_start` gets the start of each long line. It refuses that, or else returns its place.
    """
    with Lookahead(file, path, options) as ahead:
        for line in iter(partial(file.readline, UNCHECKED), ""):
            if len(line) == UNCHECKED and line[-1] != "\n":
                line += _rest(line, file, ahead.blocks(), check_start)
            yield line


def _rest(
    start: str, file: IO[str], blocks: Iterator[str], check_start: Callable[[str], str]
) -> str:
    if start[-1] == "\r":  # The limit may have fallen between the two characters of a line's end.
        return file.readline() if next(blocks, "").startswith("\n") else ""
    place, size = check_start(start), len(start)
    for block in blocks:
        ends = [at for at in map(block.find, "\r\n") if at >= 0]
        size += min(ends, default=len(block))
        files.check_size(place, size)
        if ends:
            break
    return file.readline()
