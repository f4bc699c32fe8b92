import json
import os
import signal
import subprocess
import sys

from support import training
from support.training import JOB_EPOCHS, JOB_RECORDS, write_numbered


def run_job(folder, world_size, workers, die_after=0):
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", training.__name__, str(folder)]
            + [str(number) for number in (rank, world_size, workers, die_after)],
            cwd=os.path.dirname(os.path.dirname(training.__file__)),
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
            start_new_session=True,
        )
        for rank in range(world_size)
    ]
    try:
        return [rank.wait(240) for rank in ranks]
    finally:
        for rank in ranks:
            if rank.poll() is None:
                os.killpg(rank.pid, signal.SIGKILL)


def test_a_job_killed_on_two_ranks_and_resumed_on_three_sees_each_record_once(tmp_path):
    write_numbered(tmp_path / "data", JOB_RECORDS)

    # It dies two steps after its last checkpoint, with more batches in its workers' queues.
    assert -signal.SIGKILL in run_job(tmp_path, world_size=2, workers=2, die_after=8)
    saved = json.loads((tmp_path / "checkpoint.json").read_text())
    assert sum(map(sum, saved["visits"])) == 60

    assert run_job(tmp_path, world_size=3, workers=1) == [0, 0, 0]
    for rank in range(3):
        steps, visits = json.loads((tmp_path / f"result-{rank}.json").read_text())
        assert visits == [[1] * JOB_RECORDS] * JOB_EPOCHS
        assert steps == 2 * 11 - 6
