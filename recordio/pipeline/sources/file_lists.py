"""`files`: a dataset of paths, paired by stem."""

import errno
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from recordio.arguments import one_of
from recordio.errors import InvalidError, InvalidTypeError, NotFoundError
from recordio.pipeline.core.skipping import SkipLog
from recordio.pipeline.core.step import digest, step_value
from recordio.pipeline.dataset import Dataset
from recordio.pipeline.sources.sequences import SequenceSource
from recordio.storage.paths import Paths, local_path, matches, natural_order

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_MOST_REPORTED = 10


class FileList(SequenceSource):
    name = "files"

    def __init__(self, columns: dict[str, list[str]], problems: list[str]) -> None:
        super().__init__(columns)
        self.skip_log = SkipLog()
        self.skip_log.errors = {problem: InvalidError(problem) for problem in problems}

    @step_value
    def fingerprint(self) -> str:
        """From the files' names alone, so that a state survives a move of their folders."""
        names = {key: list(map(os.path.basename, paths)) for key, paths in self._data.items()}
        return digest(self.name, names)

    def ingredients(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        return f"files(<{self.length} of {', '.join(map(repr, self._data))}>)"


def files(
    patterns: Mapping[str, Paths],
    *,
    prefix: Mapping[str, str] | None = None,
    suffix: Mapping[str, str] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> Dataset:
    """A dataset of dicts of absolute paths: one file per key, paired by stem and sorted by it.

    Args:
        patterns: For each key, a glob or a list of paths and globs.
        prefix: For any key, text to take off the start of its stems before pairing.
        suffix: The same for their end, before the extension.
        on_error: "skip" leaves out files that have no partner or share a stem, with a warning,
            and lists them in the dataset's `skipped`.
    """
    if not isinstance(patterns, Mapping) or not patterns:
        raise InvalidTypeError(
            f'files() takes a dict such as {{"image": "img/*.png"}}, not {patterns!r:.200}.'
        )
    one_of("on_error", on_error, ("raise", "skip"))
    prefix, suffix = _affixes("prefix", prefix, patterns), _affixes("suffix", suffix, patterns)
    by_stem: dict[str, dict[str, list[str]]] = {}
    for key, paths in patterns.items():
        for path in _expanded(key, paths):
            stem = _stem(path, prefix.get(key, ""), suffix.get(key, ""))
            by_stem.setdefault(stem, {}).setdefault(key, []).append(path)
    columns: dict[str, list[str]] = {key: [] for key in patterns}
    problems = []
    for stem in sorted(by_stem, key=natural_order):
        found = by_stem[stem]
        # Under one key nothing is paired, so cat/1.jpg and dog/1.jpg are both welcome.
        if len(columns) > 1 and (problem := _problem(stem, found, columns)):
            problems.append(problem)
            continue
        for key, matched in found.items():
            columns[key] += sorted(matched, key=natural_order)
    if problems:
        more = len(problems) - _MOST_REPORTED
        lines = problems[:_MOST_REPORTED] + [f"... and {more} more."] * (more > 0)
        report = "\n  ".join([f"{len(problems)} of {len(by_stem)} stems can't be paired:", *lines])
        if len(problems) == len(by_stem):
            raise InvalidError(f"{report}\nIf the names differ by key, pass prefix= or suffix=.")
        if on_error == "raise":
            raise InvalidError(f'{report}\nPass on_error="skip" to go on without them.')
        warnings.warn(f"{report}\nThey are left out.", RuntimeWarning, stacklevel=2)
    return Dataset(FileList(columns, problems))


def _affixes(role: str, given: Any, patterns: Mapping[str, Any]) -> Mapping[str, str]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(text, str) for text in given.values()):
        raise InvalidTypeError(f"{role} must be a dict of keys to text, not {given!r:.200}.")
    for key in given:
        one_of(f"A key of {role}", key, patterns)
    return given


def _expanded(key: str, paths: Any) -> Iterable[str]:
    """A file that two patterns match counts once."""
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    found: dict[str, None] = {}
    for path in paths if several else [paths]:
        if os.path.isdir(pattern := local_path(path)):
            example = os.path.join(path, "*")
            raise InvalidError(f"{path}, for {key!r}, is a folder. Give a glob such as {example}.")
        matched = [os.path.abspath(match) for match in matches(path) if not os.path.isdir(match)]
        if not matched:
            raise NotFoundError(errno.ENOENT, f"No file for {key!r} matches", pattern)
        found.update(dict.fromkeys(matched))
    if not found:
        raise InvalidError(f"The list of files for {key!r} is empty.")
    return found


def _stem(path: str, prefix: str, suffix: str) -> str:
    name = os.path.basename(path)
    stem, extension = os.path.splitext(name)
    if extension.lower() in _COMPRESSED:
        stem = os.path.splitext(stem)[0]
    # People write the suffix of "1_mask.png" both with and without its extension.
    if suffix and name.endswith(suffix) and len(suffix) >= len(name) - len(stem):
        return name.removesuffix(suffix).removeprefix(prefix)
    return stem.removesuffix(suffix).removeprefix(prefix)


def _problem(stem: str, found: dict[str, list[str]], keys: Iterable[str]) -> str | None:
    for key, paths in found.items():
        if len(paths) > 1:
            return f"{stem!r} is ambiguous: {key!r} has {' and '.join(map(repr, sorted(paths)))}."
    if missing := [repr(key) for key in keys if key not in found]:
        present = " and ".join(repr(paths[0]) for paths in found.values())
        return f"{stem!r} is left over: there is {present}, but no {' or '.join(missing)}."
    return None
