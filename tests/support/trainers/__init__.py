"""Jobs under real trainers. Each records the ids that reach the model, as a list for each step."""

import importlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import recordio

RECORDS, BATCH, STEPS = 22, 6, 4
TESTS = Path(__file__).parents[2]


def write_ids(folder):
    recordio.write(folder / "data", ({"id": n} for n in range(RECORDS)), shard_records=7)


def shuffled(folder):
    return recordio.open(folder / "data").shuffle(seed=0)


def steps_of(pipeline):
    """What a plain loop gives, on one rank."""
    return [batch["id"][mask].tolist() for batch, mask in pipeline]


def on_two_ranks(module, folder):
    """Runs `module.job(folder)` on two gloo ranks, and returns what each returned."""
    write_ids(folder)
    settings = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        # The group meets through a file. These only satisfy the trainers' checks.
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
        "OMP_NUM_THREADS": "1",
    }
    program = f"from {__name__} import be_a_rank; be_a_rank({module!r}, {str(folder)!r})"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=TESTS,
            env={**os.environ, **settings, "RANK": rank, "LOCAL_RANK": rank},
            start_new_session=True,
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(280) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            if rank.poll() is None:
                os.killpg(rank.pid, signal.SIGKILL)
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]


def be_a_rank(module, folder):
    import torch.distributed as dist

    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", init_method=f"file://{folder}/group", rank=rank, world_size=2)
    result = importlib.import_module(f"{__name__}.{module}").job(Path(folder))
    Path(folder, f"rank-{rank}.json").write_text(json.dumps(result))
    dist.barrier()
    os._exit(0)  # gloo's threads can abort a process that shuts down in the usual way


def joined(first, second):
    """The global batches, from two ranks' steps."""
    return [a + b for a, b in zip(first, second, strict=True)]
