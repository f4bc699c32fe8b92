"""`where`: a filter that is evaluated once."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from recordio.errors import InvalidError
from recordio.pipeline.folders import Folder, origin_of, records_of
from recordio.pipeline.indexing import positions_of
from recordio.pipeline.mapping import Map, Mapper
from recordio.pipeline.nodes import Node
from recordio.pipeline.steps import Run, digest, function_name
from recordio.pipeline.stored import Stored
from recordio.pipeline.tasks import Task
from recordio.reading.source import Positions

_POSITIONS_PER_RECORD = 1 << 20


def matching_positions(
    node: Node,
    predicate: Callable[[Any], Any],
    path: str | os.PathLike[str] | None,
    threads: int | None,
    processes: int | None,
) -> Positions:
    name = function_name("predicate", predicate)
    verdicts = Map(node, Mapper(Task(predicate), threads, processes, call="where"))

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
    source, saved_origin = Folder(path, "recordio view").load_or_write(pieces, lambda: origin)
    with closing(source):
        if saved_origin != origin:
            raise InvalidError(
                f"The view {os.fspath(path)} was saved from other data, or with a predicate of "
                "another name. Delete it, or use another path."
            )
        saved = [np.empty(0, np.int64), *records_of(Stored(source))]
    return positions_of(np.concatenate(saved), node.end)
