"""The base of every step, and what lasts for one iteration."""

import hashlib
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol, Self, SupportsIndex, TypeVar

import numpy as np

from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.core.graph import downwards, upwards
from recordio.pipeline.core.skipping import SkipLog
from recordio.runtime import threads

Value = TypeVar("Value")
Items = Generator[tuple[Any, Any], None, None]
"""Records, each with the state after it."""

# How long leaving a loop waits, in all, for users' functions that are still running, in seconds.
GRACE = 2.0
_leaving = threading.local()


def within_grace(call: Callable[[], None]) -> None:
    """Make a call in which all waits for users' functions share one `GRACE`."""
    outer = getattr(_leaving, "deadline", None)
    try:
        _leaving.deadline = time.monotonic() + GRACE if outer is None else outer
        call()
    finally:
        _leaving.deadline = outer


def grace_left() -> float:
    deadline = getattr(_leaving, "deadline", None)
    return GRACE if deadline is None else max(deadline - time.monotonic(), 0)


# Of Python's recursion limit, what is left for the caller, the sources and users' functions.
_SPARE_FRAMES = 100
# Up to these heights, plain recursion serves.
_LOW_FOR_VALUES = 8
_LOW_FOR_PICKLE = 16
_FROM_INPUTS = {"length", "end", "chunk", "cycle", "reshuffle", "limited", "rank", "fingerprint"}
# A repr spells out at most this many steps with inputs, to at most this depth.
_MOST_SHOWN = 1000
_MOST_SHOWN_DEPTH = 64
_showing = threading.local()


class step_value(threads.lazy[Value]):
    """A step's value, found on first use. One that follows from the inputs' is found bottom up."""

    def __get__(self, step: Any, owner: Any = None) -> Value:
        if step is None:
            return self  # type: ignore[return-value]
        if step.height > _LOW_FOR_VALUES and self.name in _FROM_INPUTS:
            for inner in upwards(step, self._lacking):
                if inner is not step and isinstance(
                    getattr(type(inner), self.name, None), step_value
                ):
                    getattr(inner, self.name)
        value = step.__dict__[self.name] = self._compute(step)
        return value

    def _lacking(self, step: "Step") -> list["Step"]:
        return [s for s in step.inputs if s.height > _LOW_FOR_VALUES and self.name not in vars(s)]


def digest(*parts: Any) -> str:
    """Saved states hold these, so the parts are spelled as JSON: a repr may change any day."""
    text = json.dumps(parts, separators=(",", ":"), default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value.item()
    raise InvalidTypeError(f"A {type(value).__name__} can't be part of a fingerprint.")


def function_name(role: str, function: Any) -> str:
    """A name that is the same in every process, which a function's repr is not."""
    if not callable(function):
        raise InvalidTypeError(f"{role} must be a function, not {type(function).__name__}.")
    function = getattr(function, "func", function)
    # numpy's functions have a qualified name only in its newer releases.
    plain = getattr(function, "__name__", type(function).__qualname__)
    name = str(getattr(function, "__qualname__", plain))
    # From Python 3.12 on, comprehensions are no part of a name.
    return re.sub(r"<(list|set|dict)comp>\.", "", name)


class Resource(Protocol):
    def rest(self) -> None:
        """End threads and processes, losing no work. They start again when needed."""

    def close(self) -> None: ...


class Threaded:
    """A resource with threads of its own."""

    def halt(self) -> None:
        """Begin to close: start no more work, and wait for nothing."""
        raise NotImplementedError


Held = TypeVar("Held", bound=Resource)


class _Resources:
    def __init__(self) -> None:
        self.held: dict[Any, Any] = {}
        self.retired: dict[Any, None] = {}
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self.closed = False


class Run:
    """One pass over a step. A step that ends at a limit, with input to spare, sets `limited`."""

    exiting = staticmethod(sys.is_finalizing)
    """Then no thread runs and any module's globals may be gone, so there is nothing to end."""

    may_refuse = False
    """Whether a source may raise Oversize, as the caller can then ask for fewer records."""

    def __init__(self, epoch: int = 0, resources: _Resources | None = None) -> None:
        self.epoch = epoch
        self.limited = False
        self._resources = resources or _Resources()

    def child(self, epoch: int) -> "Run":
        """A pass over an input, with the same workers."""
        return Run(epoch, self._resources)

    @property
    def forked(self) -> bool:
        return self._resources.pid != os.getpid()

    @property
    def retired(self) -> dict[Any, None]:
        """The keys of the resources that the loop has gone past, oldest first."""
        return self._resources.retired

    def hold(self, key: Any, make: Callable[[], Held]) -> Held:
        """The resource for `key`, made on first use and closed with the run."""
        resources = self._resources
        with resources.lock:
            if resources.closed:
                raise InvalidError("The iterator was closed.")
            if key not in resources.held:
                resources.held[key] = make()
            resource: Held = resources.held[key]
            resources.retired.pop(key, None)
        return resource

    def release(self, key: Any) -> None:
        resource = self._resources.held.pop(key, None)
        if resource is not None and not self.exiting() and not self.forked:
            resource.close()

    def rest_one(self, key: Any) -> None:
        self.retired.pop(key, None)
        if (resource := self._resources.held.get(key)) is not None:
            resource.rest()

    def rest(self) -> None:
        within_grace(self._rest)

    def _rest(self) -> None:
        for resource in self._resources.held.copy().values():
            resource.rest()

    def close(self, source: Generator[Any, None, None] | None = None) -> None:
        """End the run, and first the generator that reads from it, if there is one."""
        if self.exiting():
            return
        # All halt before any is waited for, so that their running functions end side by side.
        for resource in () if self.forked else self._resources.held.copy().values():
            if isinstance(resource, Threaded):
                resource.halt()
        within_grace(lambda: self._close(source))

    def _close(self, source: Generator[Any, None, None] | None) -> None:
        # Oldest first: a prefetching thread must end before the workers that it waits for.
        held = self._resources.held
        try:
            if source is not None:
                source.close()
            while held:
                self.release(next(iter(held.copy()), None))
        finally:
            self._resources.closed = True
            if held:
                self._close(None)


class Step:
    """A recipe for records. It never changes, and holds nothing of any one iteration."""

    name = ""
    same_records = False
    """Whether each record is one of the first input's, so that its spec holds."""
    skip_log: SkipLog | None = None
    advice = ""
    """Why a source has no positions and what to do about it, where the usual advice is no help."""
    volatile = False
    """Whether `step_value` values may change between iterations, as when a cache is deleted."""
    one_to_one = False
    """Whether a stream gives one record for each that it takes, in order, but for its own skips."""
    frames = 3
    """The Python calls that a read nests in this step."""
    splices = False
    """Whether it only cuts or joins runs of records, so that a nest of them is read as one."""
    height: int
    """The steps on the longest way down to a source."""

    def __init__(self, *inputs: "Step", settings: tuple[Any, ...] = ()) -> None:
        self.inputs: tuple[Any, ...] = inputs
        self.settings = settings
        self.endless = self.batched = self.has_workers = False
        self.distributed = self.name == "distribute"
        height = depth = beneath = 0
        for step in inputs:
            self.endless |= step.endless
            self.batched |= step.batched
            self.has_workers |= step.has_workers
            self.distributed |= step.distributed
            height, depth = max(height, step.height + 1), max(depth, step._depth)
            beneath = max(beneath, step._beneath if self.splices and step.splices else step._depth)
        self.height = height
        # How deep a read nests: from here down, and beneath the splices that this step is one of.
        self._depth: int = max(depth, beneath + self.frames)
        self._beneath: int = beneath
        if self._depth > sys.getrecursionlimit() - _SPARE_FRAMES:
            raise InvalidError(
                f"With this {self.name}() the chain is {self.height:,} steps deep, which is more "
                "than Python can read through. If a loop adds the steps, make one of them: one "
                "map() or filter() that calls each function, one concat(*parts), or one list of "
                "positions. Or raise the limit with sys.setrecursionlimit()."
            )

    @step_value
    def rank(self) -> int:
        """The rank of a `distribute` among the inputs, so that later maps draw apart."""
        return max((step.rank for step in self.inputs), default=0)

    def stream(self, run: Run, state: Any) -> Items:
        raise NotImplementedError

    @step_value
    def fingerprint(self) -> str:
        """Names the records and their order. Threads, ranks and paths are no part of it."""
        inputs = [(step.fingerprint, getattr(step, "length", None)) for step in self.inputs]
        return digest(self.name, self.settings, inputs)

    @property
    def state_key(self) -> str:
        """Equal for the steps that can go on from each other's states."""
        return self.fingerprint

    def spec(self) -> Any:
        """The records' spec if it follows from the inputs'; None to have it found by sampling."""
        return None

    def close(self) -> None:
        """Let go of files. A later read opens them again."""

    def walk(self) -> Iterator["Step"]:
        """This step and all beneath it, each once."""
        return downwards(self)

    def forget(self) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), step_value):
                vars(self).pop(name, None)

    def refresh(self) -> None:
        steps = list(self.walk())
        if any(step.volatile for step in steps):
            for step in steps:
                step.forget()

    def replace(self, **changes: Any) -> Self:
        """A copy with other attributes, such as `inputs`."""
        if all(getattr(self, name) == value for name, value in changes.items()):
            return self
        step = _made(type(self), vars(self).copy())
        step.forget()
        vars(step).update(changes)
        return step

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.height <= _LOW_FOR_PICKLE:
            return super().__reduce_ex__(protocol)
        # Pickle recurses, so the high steps go in a flat list and name their inputs by number.
        high = upwards(self, lambda step: [s for s in step.inputs if s.height > _LOW_FOR_PICKLE])
        numbers = {step: number for number, step in enumerate(high)}
        flat = [(type(s), s._unlinked(), [numbers.get(i, i) for i in s.inputs]) for s in numbers]
        return _linked, (flat,)

    def _unlinked(self) -> dict[str, Any]:
        """The attributes, without the inputs or any lazy value that could lead to them."""
        return {
            name: value
            for name, value in vars(self).copy().items()
            if name != "inputs"
            and (
                isinstance(value, np.ndarray)
                or not isinstance(getattr(type(self), name, 0), step_value)
            )
        }

    def __repr__(self) -> str:
        settings = [repr(value) for value in self.settings]
        inputs = self._shown_inputs()
        if len(inputs) == 1:
            return f"{inputs[0]}.{self.name}({', '.join(settings)})"
        return f"{self.name}({', '.join([*inputs, *settings])})"

    def _shown_inputs(self) -> list[str]:
        """Their reprs, with "(...)" for what is too deep or too much."""
        depth = getattr(_showing, "depth", 0)
        _showing.count = _showing.count + 1 if depth else 1
        if depth >= _MOST_SHOWN_DEPTH or _showing.count > _MOST_SHOWN:
            return ["(...)" if step.inputs else repr(step) for step in self.inputs]
        try:
            _showing.depth = depth + 1
            return list(map(repr, self.inputs))
        finally:
            _showing.depth = depth


Kind = TypeVar("Kind", bound=Step)


def _made(kind: type[Kind], attributes: dict[str, Any]) -> Kind:
    step = kind.__new__(kind)
    vars(step).update(attributes)
    return step


def _linked(flat: list[tuple[type[Step], dict[str, Any], list[Any]]]) -> Step:
    steps: list[Step] = []
    for kind, attributes, inputs in flat:
        linked = tuple(steps[inner] if isinstance(inner, int) else inner for inner in inputs)
        steps.append(_made(kind, {**attributes, "inputs": linked}))
    return steps[-1]
