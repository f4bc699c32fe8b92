import pytest
from support.commands import output_of

import recordio


@pytest.mark.parametrize("name", ["convert", "merge"])
def test_a_named_job_appends_only_once(tmp_path, name):
    recordio.write(source := tmp_path / "in", [1, 2])
    paths = [source, tmp_path / "out"][:: 1 if name == "convert" else -1]
    for job in "monday", "monday", "tuesday":
        output_of(name, *paths, "--mode=append", "--job", job)
    assert list(recordio.open(tmp_path / "out")) == [1, 2] * 2
