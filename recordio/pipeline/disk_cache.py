"""`cache(path)`: a dataset that is written once, and then read in place of its source."""

import os
import warnings
from typing import Any

from recordio.errors import (
    InvalidError,
    ReplacedError,
)
from recordio.pipeline.folders import Folder, origin_of, records_of
from recordio.pipeline.indexing import in_range
from recordio.pipeline.memory_cache import Cache, StreamCache
from recordio.pipeline.nodes import InPlace, Node, Reshuffle, Rows
from recordio.pipeline.specs import spec_of
from recordio.pipeline.steps import Step, lazy
from recordio.pipeline.stored import Stored


class DiskCache(InPlace):
    """Its input is the source, but its `parent`, from which it reads, is the stored copy."""

    name = "cache"
    volatile = True
    collates = True

    def __init__(self, source: Step, path: str | os.PathLike[str]) -> None:
        Node.__init__(self)
        self.inputs = (source,)
        self.batched = source.batched
        self._folder = Folder(path, "recordio cache")
        self._warned = False

    @lazy
    def parent(self) -> Node:
        (source,) = self.inputs
        stored, origin = self._folder.load_or_write(
            lambda: records_of(source), lambda: origin_of(source)
        )
        inner = (step for step in source.walk() if isinstance(step, DiskCache))
        knowable = all(step._folder.load() for step in inner)
        if not self._warned and knowable and origin != origin_of(source):
            self._warned = True
            warnings.warn(
                f"The cache {self._folder.path} was built from another source or other steps, and "
                "is used as it is. Call clear_cache() to have it built again.",
                RuntimeWarning,
                stacklevel=2,
            )
        return Stored(stored)

    @lazy
    def length(self) -> int | None:
        return self.parent.length

    @lazy
    def chunk(self) -> int:
        return self.parent.chunk

    @lazy
    def reshuffle(self) -> Reshuffle | None:
        return None

    @property
    def limited(self) -> bool:
        return False

    def move(self, rows: Rows) -> Rows:
        if not in_range(rows.positions, self.parent.end):
            raise ReplacedError(f"The cache {self._folder.path} was built again while in use.")
        return rows

    def restore(self, state: Any) -> tuple[Node, int]:
        return Node.restore(self, state)

    def spec(self) -> Any:
        return spec_of(self.parent)

    def close(self) -> None:
        if "parent" in vars(self):
            self.parent.close()

    def clear(self) -> None:
        self.close()
        self._folder.delete()


def build_caches(step: Step) -> None:
    if not any(isinstance(inner, DiskCache | Cache | StreamCache) for inner in step.walk()):
        raise InvalidError("There is no cache to build. Call cache() or cache(path) first.")
    waiting = [step]
    while waiting:
        step = waiting.pop()
        if isinstance(step, DiskCache):
            step.parent  # noqa: B018
        elif isinstance(step, Cache | StreamCache):
            for _ in records_of(step):
                pass
        else:
            waiting += step.inputs
