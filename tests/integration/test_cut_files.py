# ruff: noqa: F811
"""Mapped files that change, in the shard cache and in the workers of a real DataLoader."""

import os
import subprocess
import sys

import pytest
from support.remote_fixtures import numbered, remote  # noqa: F401

from recordio.pipeline.sources import stored
from recordio.reading import cached_reader
from recordio.storage import mapping


@pytest.mark.parametrize("size", [0, 5000])
def test_a_cached_shard_that_is_cut_is_fetched_again(remote, tmp_path, size):
    records = numbered(600)
    remote.fill(records, shard_records=200)
    first = remote.open(cache_dir=tmp_path / "cache")
    assert list(first) == records
    for path in (tmp_path / "cache").glob("*.rio"):
        os.truncate(path, size)
    assert first[199] == records[199]
    # It shares the first one's mappings, and reads their footers for itself.
    assert list(remote.open(cache_dir=tmp_path / "cache")) == records
    assert list(first) == records


def test_cached_datasets_share_the_budget_of_mappings(remote, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "_addresses", set())
    monkeypatch.setattr(mapping, "_holders", type(mapping._holders)())
    monkeypatch.setattr(mapping, "budget", lambda: 8)
    monkeypatch.setattr(cached_reader, "_MOST_DOWNLOADS", 1)
    records = numbered(36)
    remote.fill(records, shard_records=1)
    splits = [f"train[{n}:{n + 12}]" for n in (0, 12, 24)]
    parts = [remote.open(split, cache_dir=tmp_path / "cache") for split in splits]
    for position, record in enumerate(records):
        assert parts[position // 12][position % 12] == record
        # A download is mapped even with no room, and each dataset may have two under way.
        assert len(mapping._addresses) <= 8 + 2 * len(parts)


@pytest.mark.parametrize("cached", [False, True])
def test_a_loop_over_a_store_goes_through_large_records(remote, tmp_path, monkeypatch, cached):
    monkeypatch.setattr(stored, "_MOST_BYTES_AHEAD", 200_000)
    monkeypatch.setattr(stored, "_MOST_TIMES_THE_MEAN", 1)
    records = numbered(3000, 8) + numbered(40, 50_000) + numbered(100, 8)
    remote.fill(records)
    with remote.open(cache_dir=tmp_path / "cache" if cached else None) as dataset:
        assert list(dataset) == records
        assert list(dataset[::-1]) == records[::-1]


IN_WORKERS = """
import os, recordio, torch

class Cutting:
    def __init__(self, dataset):
        self.dataset = dataset
    def __len__(self):
        return 2
    def __getitem__(self, index):
        if index:
            os.truncate("a.rio", 0)
        return self.dataset[index]

if __name__ == "__main__":
    recordio.write("a.rio", [bytes(10_000)] * 2)
    dataset = recordio.open("a.rio")
    dataset[0]
    try:
        list(torch.utils.data.DataLoader(
            Cutting(dataset), num_workers=1, multiprocessing_context="fork"
        ))
    except recordio.CorruptionError as error:
        print(error)
"""


def test_a_worker_reports_a_cut_shard_though_torch_has_its_own_handler(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "job.py").write_text(IN_WORKERS)
    said = subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, text=True)
    assert "a.rio: record 1 (train[1]) can't be read: the file was cut short" in said
