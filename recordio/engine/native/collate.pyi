"""This kernel's twin is the pipeline's own collation, which serves wherever the kernel declines.

A program has a step for each piece of a record, in stored order:
(index into ACTIONS, literal, item size, shape, whether smaller shapes are allowed).
"""

from typing import Any

from recordio.engine.native.payloads import Feed

ACTIONS: tuple[str, ...]
MAX_AXES: int

_Program = tuple[tuple[int, bytes, int, tuple[int, ...], bool], ...]

def measure(program: _Program, payloads: Feed) -> list[tuple[tuple[int, ...], bool]] | None:
    """For each step, the largest shape and whether shapes vary. None if a record doesn't fit."""

def fill(program: _Program, payloads: Feed, outputs: list[Any], threads: int) -> bool:
    """Fill each step's array in `outputs`, or put its list there. False if a record doesn't fit."""
