"""All the datasets of a process share one budget of mappings."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import recordio
from recordio.storage import mapping

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc")

RECORDS = [b"record %d" % n for n in range(60)]
BUDGET = 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("budget")
    recordio.write(path, RECORDS, shard_records=1)
    return path


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    """What other tests left mapped doesn't count."""
    gc.collect()
    monkeypatch.setattr(mapping, "_addresses", set())
    monkeypatch.setattr(mapping, "_holders", type(mapping._holders)())
    monkeypatch.setattr(mapping, "budget", lambda: BUDGET)


def mapped(folder):
    with open("/proc/self/maps") as lines:
        return sum(str(folder) in line for line in lines)


@pytest.mark.parametrize(
    "read", [list, lambda ds: ds.read(range(15)), lambda ds: [ds[n] for n in range(15)]]
)
def test_idle_datasets_make_way_for_a_busy_one(folder, read):
    datasets = [recordio.open(folder, "train[:15]") for _ in range(8)]
    for dataset in datasets * 2:
        assert read(dataset) == RECORDS[:15]
        assert 0 < mapped(folder) <= BUDGET
        assert dataset._source._open.mapped


def test_the_dataset_with_the_most_lets_go_first(folder):
    small, large, new = (recordio.open(folder, f"train[:{n}]") for n in (3, 35, 10))
    for dataset in small, large, new:
        list(dataset)
    assert mapped(folder) == 13


def test_one_batch_may_span_more_shards_than_the_budget(folder):
    dataset = recordio.open(folder)
    assert dataset.read(range(60)) == RECORDS
    assert mapped(folder) <= BUDGET
    assert dataset[0] == RECORDS[0]
    assert mapped(folder) == 1


def test_views_that_fill_the_budget_put_others_on_pread_until_they_go(folder):
    lender, dataset = recordio.open(folder, zero_copy=True), recordio.open(folder)
    views = [lender[n] for n in range(60)]
    assert list(dataset) == views == RECORDS
    assert mapped(folder) == BUDGET
    del views
    assert dataset[0] == RECORDS[0]
    assert mapped(folder) == 1


def test_threads_may_drop_each_others_mappings(folder):
    def read(_):
        dataset = recordio.open(folder)
        return [list(dataset), [dataset[n] for n in range(60)], list(dataset[::-1])[::-1]]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(4))) == [[RECORDS] * 3] * 4


def test_closing_a_view_unmaps_what_indexing_its_dataset_mapped(folder):
    dataset = recordio.open(folder)
    assert dataset[0] == RECORDS[0]
    dataset[1:].close()
    assert mapped(folder) == 0
