"""`where`: a filter that is evaluated once."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from recordio.errors import InvalidError
from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.core.positions import positions_of
from recordio.pipeline.core.run import Run
from recordio.pipeline.core.step import digest, function_name
from recordio.pipeline.sources.stored import Stored
from recordio.pipeline.steps.derived import DerivedDataset, origin_of, records_of
from recordio.pipeline.steps.ingredients import identity_of_steps
from recordio.pipeline.steps.map import Map, Mapper
from recordio.pipeline.steps.map_function import MapFunction
from recordio.reading.source import Positions
from recordio.runtime.callers import warn

_POSITIONS_PER_RECORD = 1 << 20


def matching_positions(
    node: IndexedStep,
    predicate: Callable[[Any], Any],
    path: str | os.PathLike[str] | None,
    key: str | None,
    threads: int | None,
    processes: int | None,
) -> Positions:
    name = function_name("predicate", predicate)
    verdicts = Map(node, Mapper(MapFunction(predicate), threads, processes, call="where"))

    def evaluate() -> Positions:
        with closing(Run()) as run:
            chunks = verdicts.scan(run, range(node.end))
            return np.fromiter((index for index, (keep,) in chunks if keep), np.int64)

    def pieces() -> Iterator[Positions]:
        positions = evaluate()
        for start in range(0, len(positions), _POSITIONS_PER_RECORD):
            yield positions[start : start + _POSITIONS_PER_RECORD]

    if path is None:
        return evaluate()
    origin = digest(origin_of(node), name)
    folder = DerivedDataset(path, "recordio view", key)
    identity = partial(identity_of_steps, node, predicate=predicate)
    source, saved_origin = folder.load_or_write(pieces, lambda: origin, identity)
    with closing(source):
        if saved_origin != origin:
            raise InvalidError(
                f"The view {os.fspath(path)} was saved from other data, or with a predicate of "
                "another name. Delete it, or use another path."
            )
        saved = [np.empty(0, np.int64), *records_of(Stored(source))]
    positions = positions_of(np.concatenate(saved), node.end)
    if not (changed := folder.changed_parts(identity)):
        return positions
    # The difference may not matter, so refusing would be wrong. Reading the records settles it.
    fresh = evaluate()
    same = np.array_equal(fresh, positions)
    message = (
        f"The view {folder.path} was saved with other functions or values, so the records were "
        f"read again, and {'the same ones' if same else 'others'} match now. What differs: "
        f"{changed}. The saved view is left as it is. To save a new one, delete it or pass key=."
    )
    if same:
        logging.getLogger("recordio").warning("%s", message)
    else:
        warn(message)
    return fresh
