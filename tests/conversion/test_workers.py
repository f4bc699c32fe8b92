import os
import warnings
from functools import partial

import pytest

import recordio
from recordio import progress
from recordio.conversion.workers import LocalRunner


def test_results_warnings_and_progress_come_back_from_other_processes():
    shown = []
    tasks = [
        os.getpid,
        os.getpid,
        partial(print, "not a reply", flush=True),
        partial(warnings.warn, "mind this"),
        partial(progress.report, 1, 70),
    ]
    with pytest.warns(UserWarning, match="mind this"):
        results = LocalRunner(2, lambda *state: shown.append(state))("Stage", tasks)
    assert len({*results[:2], os.getpid()}) == 3
    assert results[2:] == [None] * 3
    assert shown[-1] == ("Stage", 1, 70)


def test_a_worker_that_dies_is_an_error_and_not_a_hang():
    with pytest.raises(recordio.Error, match="died with exit code 9"):
        LocalRunner(2)("Stage", [os.getpid, partial(os._exit, 9)])
