"""Iterators, and the states that they save."""

import json
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, Self

from recordio import engine
from recordio.arguments import whole_number
from recordio.engine.kernels import crc32c
from recordio.errors import InvalidError, PositionError, UnsupportedError
from recordio.pipeline.nodes import Node
from recordio.pipeline.steps import Run, Step

if TYPE_CHECKING or engine.COMPILED:
    from recordio.engine.native.cursor import ListCursor
else:
    from recordio.engine.portable.cursor import ListCursor

_VERSION = 1
# Some checkpoint libraries hand numbers and lists back as numpy values or tensors.
_encode = json.JSONEncoder(separators=(",", ":"), default=lambda value: value.tolist()).encode


def _checksum(key: str, position: str) -> int:
    return crc32c(f"{key} {position}".encode())


def pack_state(key: str, position: Any) -> dict[str, Any]:
    text = str(position) if type(position) is int else _encode(position)
    plain = position if type(position) is int else json.loads(text)
    return {
        "version": _VERSION,
        "fingerprint": key,
        "position": plain,
        "checksum": _checksum(key, text),
    }


def unpack_state(key: str, state: Any) -> Any:
    if not isinstance(state, Mapping) or "version" not in state:
        raise InvalidError(f"Expected what an iterator's state_dict() returned, not {state!r:.80}.")
    if state["version"] != _VERSION:
        raise UnsupportedError(
            f"The state has version {state['version']!r}, and this release reads {_VERSION}."
        )
    if not {"fingerprint", "position", "checksum"} <= state.keys():
        raise InvalidError(
            "The state is incomplete: it needs a fingerprint, position and checksum."
        )
    if state["fingerprint"] != key:
        raise InvalidError(
            "The state was saved from other data, another seed or another order of steps. "
            "To go on at some step regardless, call seek(step)."
        )
    try:
        text = _encode(state["position"])
    except (AttributeError, TypeError, ValueError, RecursionError):
        text = ""
    if state["checksum"] != _checksum(key, text):
        raise InvalidError(
            "The state was changed after it was saved: its position fails its checksum. "
            "To go to another step, call seek(step)."
        )
    return json.loads(text)


def checked_state(key: str, state: Any) -> dict[str, Any]:
    """A copy in plain values, whatever form a checkpoint gave it."""
    return pack_state(key, unpack_state(key, state))


class PipelineIterator:
    """A place in a dataset or stream. Use it from one thread at a time.

    An error leaves it where it was, so that `next` tries the same record again.
    """

    exhausted: bool
    """True once the source has run out; False before that, and if a limit ended the loop."""

    _run: Run | None = None
    _source: Generator[Any, None, None]

    def __iter__(self) -> Self:
        return self

    if TYPE_CHECKING:

        def __next__(self) -> Any: ...

    def state_dict(self) -> dict[str, Any]:
        """What has been consumed, as a small value that JSON can hold."""
        raise NotImplementedError

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state. One that was edited, or is from other data, is refused."""
        raise NotImplementedError

    def seek(self, step: int) -> None:
        """Go to where a new iterator would be after `step` calls of `next`."""
        raise NotImplementedError

    def close(self) -> None:
        """End the threads and processes now. The place is kept, and `next` starts them again."""
        run, self._run = self._run, None
        if run and not run.exiting():
            try:
                self._source.close()
            finally:
                run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


class DatasetIterator(ListCursor, PipelineIterator):
    def __init__(self, node: Node) -> None:
        super().__init__()
        node.refresh()
        self._origin = node
        self._go(node, 0)

    def _go(self, node: Node, index: int) -> None:
        self.close()
        self._node = node
        self._first, self._items, self._taken = index, [], 0
        self.exhausted = False

    def _refill(self) -> None:
        node = self._node
        self._first, self._items, self._taken = self._first + self._taken, [], 0
        if self._run is None or self._run.forked:
            self.close()
            run = Run()
            self._source, self._run = node.scan(run, range(self._first, node.end)), run
        try:
            self._first, self._items = next(self._source)
        except BaseException as error:
            if isinstance(error, StopIteration):
                self._first = max(self._first, node.end)
                self.exhausted = not node.limited
            self.close()
            raise

    def state_dict(self) -> dict[str, Any]:
        return pack_state(self._origin.state_key, self._node.save(self._first + self._taken))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._go(*self._origin.restore(unpack_state(self._origin.state_key, state)))

    def seek(self, step: int) -> None:
        step = whole_number("step", step)
        if step > self._origin.end:
            raise PositionError(f"Can't seek to step {step} of {self._origin.end}.")
        self._go(self._origin, step)


class StreamIterator(PipelineIterator):
    def __init__(self, step: Step) -> None:
        step.refresh()
        self._step = step
        self._go(None)

    def _go(self, state: Any) -> None:
        self.close()
        self._state = state
        self._ended = self.exhausted = False

    def __next__(self) -> Any:
        if self._ended:
            raise StopIteration
        run = self._run
        if run is None or run.forked:
            self.close()
            run = Run()
            self._source, self._run = self._step.stream(run, self._state), run
        try:
            record, self._state = next(self._source)
        except BaseException as error:
            if isinstance(error, StopIteration):
                self._ended, self.exhausted = True, not run.limited
            self.close()
            raise
        return record

    def state_dict(self) -> dict[str, Any]:
        key, position = self._step.state_key, self._state
        if position is None:
            # A dataset that shares this stream's states must be able to load the first one too.
            shared = (s for s in self._step.walk() if isinstance(s, Node) and s.state_key == key)
            position = next((node.save(0) for node in shared), None)
        return pack_state(key, position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._go(unpack_state(self._step.state_key, state))

    def seek(self, step: int) -> None:
        step = whole_number("step", step)
        self._go(None)
        for done in range(step):
            if next(self, self) is self:
                raise PositionError(f"Can't seek to step {step} of {done}.")
