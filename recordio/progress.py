"""Progress: tasks report, whoever runs them listens, and a bar shows on a terminal's stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

Listener = Callable[[float, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(share: float, records: int) -> None:
    """Say how much of the current task is done."""
    if listener := _listener.get():
        listener(share, records)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def terminal_bars(enabled: bool) -> Iterator["Progress | None"]:
    """Each task needs the field `detail`, a text that follows its percentage."""
    if not (enabled and sys.stderr.isatty()):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[detail]}"),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield bar


@contextmanager
def progress_bar(label: str, total: int | None, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar. Any thread may call it."""
    with terminal_bars(enabled) as bars:
        if bars is None:
            yield lambda amount: None
        else:
            task = bars.add_task(label, total=total, detail="")
            yield lambda amount: bars.advance(task, amount)
