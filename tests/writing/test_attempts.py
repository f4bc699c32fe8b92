import os
import pickle
import shutil
import subprocess
import sys

import pytest

import recordio
from recordio.writing.attempts import Attempts


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "data")


def begun(path, mode="create"):
    job = Attempts(path, "train", mode, {"shard_records": 2})
    job.begin()
    return job


def litter(path):
    return [name for name in os.listdir(path) if not name.endswith((".rio", "index.json"))]


def test_only_returned_attempts_are_published_even_while_another_still_runs(path):
    job = begun(path)
    worker = pickle.loads(pickle.dumps(job))

    def overtaken():
        yield "slow"
        job.commit([worker.write(1, ["d"]), worker.write(0, ["a", "b", "c"])])
        job.end()
        yield "slower"

    worker.write(1, ["finished, and never returned"])
    worker.write(0, overtaken())
    assert list(recordio.open(path)) == ["a", "b", "c", "d"]
    with pytest.raises(recordio.Error, match="job is over"):
        worker.write(0, ["late"])

    os.remove(os.path.join(path, "index.json"))
    recordio.reindex(path)
    assert list(recordio.open(path)) == ["a", "b", "c", "d"]


def test_two_jobs_may_append_to_one_split_at_once(path):
    first = begun(path, "append")
    receipt = first.write(0, [1])
    second = begun(path, "append")
    second.commit([second.write(0, [2])])
    second.end()
    first.commit([receipt])
    first.end()
    assert (list(recordio.open(path)), litter(path)) == ([2, 1], [])


def test_the_next_job_removes_what_a_killed_one_left(path):
    program = (
        "import os, sys; from recordio.writing.attempts import Attempts;"
        "job = Attempts(sys.argv[1], 'train', 'create', {});"
        "job.begin(); job.write(0, ['lost']); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)
    assert litter(path)
    job = begun(path)
    job.commit([job.write(0, ["kept"])])
    job.end()
    assert (list(recordio.open(path)), litter(path)) == (["kept"], [])


def test_a_part_that_is_doubled_or_gone_stops_the_commit(path):
    job = begun(path)
    receipts = [job.write(0, [1, 2, 3]), job.write(0, [1, 2, 3]), job.write(1, [4])]
    with pytest.raises(recordio.Error, match="Two attempts"):
        job.commit(receipts)
    shutil.rmtree(os.path.join(path, ".work", f"train@{receipts[2].kind}-1"))
    with pytest.raises(recordio.Error, match="lacks records"):
        job.commit(receipts[1:])
    job.end()
    assert os.listdir(path) == []
