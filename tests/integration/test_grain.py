import shutil
import subprocess
import sys

import grain
import pytest
from absl import flags
from support.training import write_numbered

import recordio

COUNT = 40


@pytest.fixture
def ds(tmp_path):
    flags.FLAGS.mark_as_parsed()  # Grain reads its own flags, which only absl's main() parses
    return write_numbered(tmp_path / "data", COUNT)


def loader(source, workers=0):
    sampler = grain.samplers.IndexSampler(
        len(source), grain.sharding.NoSharding(), shuffle=True, num_epochs=1, seed=0
    )
    operations = [grain.transforms.Batch(4)]
    return grain.DataLoader(
        data_source=source, sampler=sampler, operations=operations, worker_count=workers
    )


def ids(batches):
    return [n for batch in batches for n in batch["id"].tolist()]


def test_grain_reads_a_dataset_as_it_reads_a_list(ds):
    def batches(source):
        return grain.MapDataset.source(source).shuffle(seed=1).batch(8).to_iter_dataset()

    assert ids(batches(ds)) == ids(batches([{"id": n} for n in range(COUNT)]))
    assert sorted(ids(loader(ds, workers=1))) == list(range(COUNT))


def test_a_grain_checkpoint_suits_the_same_records_anywhere_and_no_others(ds, tmp_path):
    first = iter(loader(ds))
    taken = [next(first) for _ in range(3)]
    state = first.get_state()

    shutil.copytree(tmp_path / "data", tmp_path / "moved" / "data")
    resumed = iter(loader(recordio.open(tmp_path / "moved" / "data", threads=1)))
    resumed.set_state(state)
    assert ids([*taken, *resumed]) == ids(loader(ds))

    recordio.write(tmp_path / "data", ({"id": n} for n in range(COUNT)), mode="overwrite")
    with pytest.raises(ValueError, match="DataSource"):
        iter(loader(recordio.open(tmp_path / "data"))).set_state(state)


def test_the_repr_is_the_same_in_another_process(ds, tmp_path):
    view = "recordio.open(path)[[3, 1, 2]].map(lambda record: record).shuffle(seed=1)"
    program = f"import recordio, sys; path = sys.argv[1]; print({view})"
    command = [sys.executable, "-c", program, tmp_path / "data"]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert first == second
    assert "shuffle(1)" in first
