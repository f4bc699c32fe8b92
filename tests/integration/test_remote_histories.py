# ruff: noqa: F811
"""Random histories of jobs against an S3 server. To the store, a killed job just falls silent."""

import itertools
import warnings

import pytest
from support.histories import History
from support.remote_fixtures import remote  # noqa: F401


@pytest.mark.parametrize("seed", [0])
def test_every_job_stores_its_records_once(remote, tmp_path, monkeypatch, seed):
    monkeypatch.setenv("HOME", str(tmp_path))

    def attempt(call, moment):
        if moment is None:
            call()
            return True
        late, changes, refused = moment > 0.5, itertools.count(), []
        counting = [] if late else [True]

        def fault(request):
            if request.method not in ("PUT", "DELETE"):
                return None
            if counting and next(changes) >= (0 if late else moment * 16):
                refused.append(request)
                return 403
            if request.path.endswith("index.json"):
                counting.append(True)
            return None

        remote.proxy.fault = fault
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*could not be removed")
                call()
        except PermissionError:
            assert refused
        finally:
            remote.proxy.reset()
        return not refused

    history = History(remote.url, tmp_path / "sources", attempt, seed, remote.options)
    history.play(8)
    assert any(what == "killed after its commit" for _, what in history.seen)
