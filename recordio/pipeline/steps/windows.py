"""`windows`: runs of consecutive steps, each from within one episode."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from recordio.arguments import whole_number
from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.core.rows import Fetched, Pending, Reshuffle, Rows, name_record
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.skipping import Failure
from recordio.pipeline.core.step import Step, digest, step_value
from recordio.pipeline.steps.memory_cache import copied
from recordio.pipeline.steps.order import Select, require_end
from recordio.pipeline.steps.streams import FlatMap
from recordio.pipeline.steps.unbatch import row_count
from recordio.reading.source import Positions
from recordio.records.collation import dtype_holds
from recordio.records.drafts import Draft
from recordio.records.field_path import (
    FieldName,
    FieldPath,
    checked_names,
    field_at,
    field_name,
    is_free,
    path_in,
    path_text,
)
from recordio.records.kinds import keys_of, rebuilt

_LAID_OUT_EPISODES = 2**21


class Cutter:
    """Cuts one episode. Called, it yields all the episode's windows."""

    def __init__(
        self, field: Any, size: int, stride: int, drop: bool, pad: Any, mask_key: FieldName
    ) -> None:
        self._names = checked_names("field", field)
        self.size = whole_number("size", size, least=1)
        self.stride = whole_number("stride", stride, least=1)
        self._drop = bool(drop)
        if not isinstance(pad, int | float | np.number | np.bool_) and pad != "edge":
            raise InvalidTypeError(f'pad must be a number or "edge", not {pad!r}.')
        mask_path = mask_key if isinstance(mask_key, tuple) else (mask_key,)
        if not mask_path or not all(isinstance(key, str) for key in mask_path):
            raise InvalidTypeError(f"mask_key must be text or a tuple of keys, not {mask_key!r}.")
        self._pad = pad
        self._mask_path = mask_path
        self.settings = (self._names, self.size, self.stride, self._drop)

    def ingredients(self) -> dict[str, Any]:
        return {"pad=": self._pad, "mask_key=": self._mask_path}

    def steps_in(self, episode: Any) -> int:
        fields = {name: field_at(episode, path_in(episode, name)) for name in self._names}
        if not is_free(episode, self._mask_path):
            raise InvalidError(
                f"The episode already has a field at {path_text(self._mask_path)!r}. "
                "Choose another mask_key."
            )
        return row_count(fields)

    def count(self, steps: Any) -> Any:
        """The windows in an episode of so many steps, or in each of an array of them."""
        starts = np.maximum(steps - self.size + 1, 0) if self._drop else steps
        return -(-starts // self.stride)

    def window(self, episode: Any, steps: int, number: int) -> dict[Any, Any]:
        start = number * self.stride
        paths = [path_in(episode, name) for name in self._names]
        window = Draft(episode)
        for path in paths:
            window.set(path, self._cut(field_at(episode, path), start, path))
        window.set(self._mask_path, np.arange(self.size) < steps - start)
        # Windows overlap, and a later step may change one in place.
        return dict(copied(window.record))

    def _cut(self, value: Any, start: int, path: FieldPath) -> Any:
        if isinstance(value, Mapping | tuple):
            parts = [self._cut(value[key], start, (*path, key)) for key in keys_of(value)]
            return rebuilt(value, parts)
        part = value[start : start + self.size]
        missing = self.size - len(part)
        if isinstance(part, list):
            return part + [self._padding(part[-1], path)] * missing if missing else part
        part = np.asarray(part)
        if not missing:
            return part
        return np.concatenate([part, self._padding(part[-1:], path).repeat(missing, axis=0)])

    def _padding(self, last: Any, path: FieldPath) -> Any:
        if self._pad == "edge":
            return last
        if isinstance(last, Mapping | tuple | list):
            return rebuilt(last, [self._padding(last[key], path) for key in keys_of(last)])
        if isinstance(last, str | bytes | memoryview):
            return "" if isinstance(last, str) else b""
        if not isinstance(last, int | float | np.ndarray | np.generic):
            return None
        like = np.asarray(last)
        if like.dtype.kind in "SUO":
            return np.full_like(like, None if like.dtype.hasobject else "")
        if not dtype_holds(like.dtype, self._pad):
            raise InvalidError(
                f"Can't pad {field_name(path)}: {self._pad} doesn't fit {like.dtype}."
            )
        return np.full_like(like, self._pad) if type(last) is np.ndarray else type(last)(self._pad)

    def __call__(self, episode: Any) -> Iterator[dict[Any, Any]]:
        steps = self.steps_in(episode)
        return (self.window(episode, steps, number) for number in range(self.count(steps)))


class Windows(IndexedStep):
    """Reads its episodes by their places in the first epoch, where their lengths were found.

    Shuffled episodes take a new order in each later epoch, just as a slice of them would.
    """

    name = "windows"

    def __init__(self, parent: IndexedStep, cutter: Cutter, lengths: Any) -> None:
        require_end(parent, "windows()")
        super().__init__(parent, settings=cutter.settings)
        self._cutter = cutter
        self._given = None if lengths is None else _checked_lengths(lengths, parent.end)

    @step_value
    def steps(self) -> Positions:
        """Each episode's length. One that is skipped as damaged has none."""
        if self._given is not None:
            return self._given
        parent = self.inputs[0]
        steps = np.zeros(parent.end, np.int64)
        with closing(Run()) as run:
            for first, episodes in parent.scan(run, range(parent.end)):
                for position, episode in enumerate(episodes, first):
                    try:
                        steps[position] = self._cutter.steps_in(episode)
                    except ValueError as error:
                        raise self._noted(error, position) from None
        return steps

    def _noted(self, error: Exception, position: int) -> Exception:
        place = self.inputs[0].locate(Rows(np.array([position], np.int64)))
        error.add_note(f"In windows(), on {name_record(position, place)}.")
        return error

    @step_value
    def starts(self) -> Positions:
        return np.append(0, np.cumsum(self._cutter.count(self.steps)))

    @step_value
    def length(self) -> int | None:
        return int(self.starts[-1])

    @step_value
    def fingerprint(self) -> str:
        layout = digest(self.starts.astype("<i8").tobytes())
        return digest(self.name, self.settings, self.inputs[0].fingerprint, layout)

    @step_value
    def chunk(self) -> int:
        # Neighbouring windows share one read of their episode.
        return max(int(self.inputs[0].chunk), 16)

    @step_value
    def reshuffle(self) -> Reshuffle | None:
        how = self.inputs[0].reshuffle
        return Reshuffle(how.seed) if how else None

    @property
    def boundaries(self) -> Positions:
        return np.unique(self.starts[self.inputs[0].boundaries])

    @step_value
    def layouts(self) -> dict[int, tuple[Positions, Positions]]:
        return {}

    def _layout(self, order: int) -> tuple[Positions, Positions]:
        """The episodes in one of their orders, and where each one's windows then start."""
        layout = self.layouts.get(order)
        if layout is None:
            parent = self.inputs[0]
            everything = Rows(np.arange(parent.end, dtype=np.int64), 0, order)
            episodes = Select(parent, slice(None)).move(everything).positions
            layout = episodes, np.append(0, np.cumsum(np.diff(self.starts)[episodes]))
            if len(self.layouts) >= max(4, _LAID_OUT_EPISODES // parent.end):
                self.layouts.clear()
            self.layouts[order] = layout
        return layout

    def _find(self, rows: Rows) -> tuple[Rows, Positions]:
        """Each row's episode, and which of that episode's windows it is."""
        episodes, numbers = np.empty_like(rows.positions), np.empty_like(rows.positions)
        orders = np.broadcast_to(rows.orders if self.reshuffle else 0, episodes.shape)
        for order in np.unique(orders).tolist():
            (ordered, starts), at = self._layout(order), orders == order
            places = starts.searchsorted(rows.positions[at], "right") - 1
            episodes[at], numbers[at] = ordered[places], rows.positions[at] - starts[places]
        return Rows(episodes, rows.epochs), numbers

    def start(self, rows: Rows, run: Run) -> Pending:
        episodes, found = self._find(rows)
        numbers = found.tolist()
        rows_of: dict[tuple[int, int, int], list[int]] = {}
        for row, key in enumerate(episodes.each()):
            rows_of.setdefault(key, []).append(row)
        pending = self.inputs[0].start(episodes.take([at[0] for at in rows_of.values()]), run)

        def finish() -> Fetched:
            records, failed = pending()
            windows: list[Any] = [None] * len(numbers)
            failures: dict[int, Failure] = {}
            for index, ((position, _, _), at) in enumerate(rows_of.items()):
                if index not in failed:
                    try:
                        steps = self._checked_steps(records[index], position)
                        for row in at:
                            windows[row] = self._cutter.window(records[index], steps, numbers[row])
                    except ValueError as error:
                        failed[index] = Failure(self._noted(error, position))
                if index in failed:
                    failures.update(dict.fromkeys(at, failed[index]))
            return windows, failures

        return finish

    def _checked_steps(self, episode: Any, position: int) -> int:
        steps = self._cutter.steps_in(episode)
        if steps != self.steps[position]:
            origin = "it had when first read" if self._given is None else "that lengths= gives"
            raise InvalidError(
                f"The episode has {steps} steps, not the {self.steps[position]} {origin}."
            )
        return steps

    def ingredients(self) -> dict[str, Any]:
        return self._cutter.ingredients()

    def locate(self, row: Rows) -> Any:
        return self.inputs[0].locate(self._find(row)[0])

    def expect(self, rows: Rows) -> None:
        self.inputs[0].expect(self._find(rows)[0])


def _checked_lengths(lengths: Any, episodes: int) -> Positions:
    given = np.asarray(lengths)
    if given.shape != (episodes,) or (
        episodes and (given.dtype.kind not in "iu" or given.min() < 0)
    ):
        raise InvalidError(f"lengths must hold a count of steps for each of {episodes} episodes.")
    return given.astype(np.int64)


class StreamWindows(FlatMap):
    name = "windows"

    def __init__(self, parent: Step, cutter: Cutter, lengths: Any) -> None:
        if lengths is not None:
            raise InvalidError("A stream's episodes are cut as they come, so it takes no lengths=.")
        super().__init__(parent, cutter)
        self.settings, self._cutter = cutter.settings, cutter

    def ingredients(self) -> dict[str, Any]:
        return self._cutter.ingredients()
