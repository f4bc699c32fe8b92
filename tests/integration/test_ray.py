"""Ray looks for addresses and cloud services as it starts, so it gets only a loopback network.

One process in that namespace holds the cluster, and runs the cases of support/ray_cases.py.
"""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
CASES = [
    node.name
    for node in ast.parse((TESTS / "support" / "ray_cases.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("case_")
]
# With its own process numbers too, every process of the cluster ends when the first one does.
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE += ["--map-root-user"] * (os.geteuid() != 0)


@pytest.fixture(scope="module")
def isolated():
    """What to put before a command."""
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this machine refuses network namespaces")
    return [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$0" "$@"']


@pytest.fixture(scope="module")
def cluster(isolated):
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:
        search = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
        with subprocess.Popen(
            [*isolated, sys.executable, "-m", "support.ray_cases"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "RAY_ADDRESS": "", "RAY_TMPDIR": scratch, "PYTHONPATH": search},
        ) as process:
            try:
                yield process
                process.stdin.close()
                process.wait(60)
            finally:
                process.kill()


@pytest.mark.parametrize("case", CASES, ids=lambda name: name.removeprefix("case_"))
def test_ray(cluster, case, tmp_path):
    print(json.dumps([case, str(tmp_path)]), file=cluster.stdin, flush=True)
    reply = cluster.stdout.readline()
    assert reply, "the cluster's process died"
    name, failure = json.loads(reply)
    assert name == case
    if failure:
        pytest.fail(failure, pytrace=False)


def test_convert_says_when_there_is_no_cluster(isolated, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"n": 1}\n')
    command = [Path(sys.executable).with_name("recordio"), "convert", "rows.jsonl", "data"]
    done = subprocess.run(
        [*isolated, *command, "--ray", "auto"],
        cwd=tmp_path,
        env={**os.environ, "RAY_ADDRESS": "", "RAY_TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "Can't reach a Ray cluster" in done.stderr
    assert "Traceback" not in done.stderr
