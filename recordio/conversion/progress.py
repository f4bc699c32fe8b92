"""How far a conversion has got, over all the tasks of a stage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recordio.progress import terminal_bars

Display = Callable[[str, float, int], None]
"""Called with the stage, the share of it that is done, and the records read in it so far."""


@contextmanager
def terminal_display(enabled: bool) -> Iterator[Display | None]:
    """One bar on stderr, for whichever stage is running."""
    with terminal_bars(enabled) as bars:
        if bars is None:
            yield None
            return
        task = bars.add_task("Planning", total=None, detail="")

        def display(stage: str, share: float, records: int) -> None:
            if stage != bars.tasks[0].description:
                bars.reset(task, description=stage, total=1, detail="")
            bars.update(task, completed=share, detail=f"{records:,} records")

        yield display


class Tally:
    """Adds up the reports of one stage's tasks."""

    def __init__(self, stage: str, tasks: int, display: Display | None) -> None:
        self._stage, self._display = stage, display
        self._latest = [(0.0, 0)] * tasks
        self._share, self._records = 0.0, 0

    def update(self, task: int, share: float, records: int | None = None) -> None:
        share_before, records_before = self._latest[task]
        records = records_before if records is None else records
        self._latest[task] = share, records
        self._share += (share - share_before) / len(self._latest)
        self._records += records - records_before
        if self._display:
            self._display(self._stage, min(round(self._share, 6), 1.0), self._records)
