"""Rows that have no record: whether that ends the loop, and the list of those skipped."""

import sys
import traceback
import warnings
from collections.abc import Hashable
from typing import NamedTuple

from recordio.errors import command_message

# A zeroed stretch can hold millions of records.
_MOST_WARNINGS = 20


class SkipLog:
    """Damaged records that were passed over, once each however many epochs meet them."""

    def __init__(self) -> None:
        self.errors: dict[Hashable, Exception] = {}

    def __getstate__(self) -> dict[str, object]:
        # Each process lists its own, and a user's exception may not pickle.
        return {**vars(self), "errors": {}}

    def add(self, key: Hashable, error: Exception) -> None:
        _drop_frames(error)
        if key in self.errors:
            return
        self.errors[key] = error
        if len(self.errors) <= _MOST_WARNINGS:
            last = len(self.errors) == _MOST_WARNINGS
            more = "\nFurther ones are only listed, in the dataset's `skipped`." if last else ""
            what = command_message(error)  # without the advice to skip
            warnings.warn(f"Skipped a damaged record: {what}{more}", RuntimeWarning, stacklevel=2)


class CappedSkipLog(SkipLog):
    """Records that a user's function failed on."""

    def __init__(self, cap: int | None) -> None:
        super().__init__()
        self._cap = cap

    def add(self, key: Hashable, error: Exception) -> None:
        import logging

        if key in self.errors:
            _drop_frames(error)
            return
        if self._cap is not None and len(self.errors) >= self._cap:
            error.add_note(f"More than max_errors={self._cap} records have failed.")
            raise error
        notes = getattr(error, "__notes__", [])
        place = " ".join(notes[-1:])
        if story := "".join(traceback.format_tb(error.__traceback__)).rstrip():
            notes.insert(-1, f"It was raised at:\n{story}")
        _drop_frames(error)
        self.errors[key] = error
        logging.getLogger("recordio").warning("Skipped a record: %r. %s", error, place)


def _drop_frames(error: BaseException) -> None:
    """A traceback keeps its frames and their callers' alive, and with them whole batches."""
    waiting: list[BaseException | None] = [error]
    seen = {id(sys.exception())}  # The loop may run inside the user's `except`.
    while waiting:
        inner = waiting.pop()
        if inner is not None and id(inner) not in seen:
            seen.add(id(inner))
            BaseException.with_traceback(inner, None)
            waiting += inner.__cause__, inner.__context__
            waiting += inner.exceptions if isinstance(inner, BaseExceptionGroup) else ()


class Failure(NamedTuple):
    """Why a row has no record. With a `log`, loops go on without it; `key` names it there."""

    error: Exception
    log: SkipLog | None = None
    key: Hashable = None
    also: "Failure | None" = None
    """Another part of the same row that failed, as in a zip."""

    def settle(self) -> None:
        """Count the row as skipped, or raise if it may not be."""
        if self.also:
            self.also.settle()
        if self.log is None:
            raise self.error
        self.log.add(self.key, self.error)
