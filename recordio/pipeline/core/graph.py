"""Walks over the steps of a pipeline.

A loop can make a chain of any height, and one step can be the input of many. So nothing here
recurses, and each step is visited once, however many paths lead to it.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, Protocol, TypeVar


class Linked(Protocol):
    inputs: tuple[Any, ...]


Vertex = TypeVar("Vertex", bound=Linked)
Beneath = Callable[[Any], Iterable[Any]]

_inputs = attrgetter("inputs")
_MOST_USES = 2**22


def downwards(top: Vertex, beneath: Beneath = _inputs) -> Iterator[Vertex]:
    """Each step, where a walk from the top, through each input in turn, first meets it."""
    waiting, seen = [top], set()
    while waiting:
        if (step := waiting.pop()) not in seen:
            seen.add(step)
            yield step
            waiting += reversed(tuple(beneath(step)))


def upwards(top: Vertex, beneath: Beneath = _inputs) -> Iterator[Vertex]:
    """Each step, after all its inputs."""
    path, seen = [(top, iter(beneath(top)))], {top}
    while path:
        for step in path[-1][1]:
            if step not in seen:
                seen.add(step)
                path.append((step, iter(beneath(step))))
                break
        else:
            yield path.pop()[0]


def uses(top: Vertex, wanted: Callable[[Vertex], bool]) -> list[Vertex]:
    """The wanted steps from the top down, each as often as there are paths to it.

    Stored origins and states are made from such lists. Where one would run into millions, which no
    release could work through, it has each step once.
    """
    found: list[Vertex] = []
    spans: dict[Vertex, slice] = {}
    waiting: list[tuple[Vertex, int | None]] = [(top, None)]
    while waiting:
        step, first = waiting.pop()
        if first is not None:
            spans[step] = slice(first, len(found))
        elif step in spans:
            found += found[spans[step]]
            if len(found) > _MOST_USES:
                return list(filter(wanted, downwards(top)))
        else:
            waiting.append((step, len(found)))
            waiting += ((inner, None) for inner in reversed(step.inputs))
            if wanted(step):
                found.append(step)
    return found


def rewritten(top: Vertex, change: Callable[[Vertex, tuple[Vertex, ...]], Vertex]) -> Vertex:
    """`change` is given each step and its new inputs, and returns what takes its place."""
    made: dict[Vertex, Vertex] = {}
    for step in upwards(top):
        made[step] = change(step, tuple(made[inner] for inner in step.inputs))
    return made[top]
