"""What lasts for one iteration: its epoch, and its threads and processes."""

import os
import sys
import threading
from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

from recordio.errors import InvalidError
from recordio.runtime.grace import Threaded, within_grace


class Resource(Protocol):
    def rest(self) -> None:
        """End threads and processes, losing no work. They start again when needed."""

    def close(self) -> None: ...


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
