"""A progress bar on stderr, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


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
