"""Printing what `verify`, `repair` and `reindex` found."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from .output import show, show_json


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show_report(report: Any, as_json: bool, summary: str, totals: Iterable[str] = ()) -> None:
    """`totals` names the report's properties that the JSON has beside its fields."""
    if as_json:
        show_json({name: getattr(report, name) for name in ("ok", *totals)} | asdict(report))
    else:
        notes = [f"note: {note}" for note in getattr(report, "notes", ())]
        show([*(f"{problem.kind}: {problem}" for problem in report.problems), *notes, summary])
