"""How many records the steps of a pipeline keep alive."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from support.chains import listed

import recordio
from recordio.pipeline.steps import map as mapping

SIZE = 2**16


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large")
    recordio.write(path, (bytes([n]) * SIZE for n in range(256)))
    return recordio.open(path)


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(mapping, "_MOST_BYTES", 32 * SIZE)
    monkeypatch.setattr(mapping, "_PART_BYTES", 8 * SIZE)


def first_byte(record):
    return record[0]


@pytest.mark.parametrize(
    "shrunk",
    [
        lambda ds: ds.map(first_byte),
        lambda ds: ds.map(first_byte, threads=2),
        lambda ds: ds.map(bytearray).map(first_byte, threads=2),
        lambda ds: (
            recordio.source(range(256)).map(lambda n: np.full(SIZE, n, "u1")).map(first_byte)
        ),
    ],
)
def test_a_map_before_a_batch_holds_few_of_its_large_records(large, shrunk):
    batches = shrunk(large).batch(128)
    large[0]
    tracemalloc.start()
    try:
        assert listed(batches) == [list(range(128)), list(range(128, 256))]
        held = tracemalloc.get_traced_memory()[1] // SIZE
    finally:
        tracemalloc.stop()
    assert held < 64


@pytest.mark.parametrize("workers", [{}, {"threads": 2}])
def test_draws_and_skips_are_the_same_when_a_batch_is_mapped_in_parts(large, workers):
    def draw(record, rng):
        return int(rng.integers(2**40)) // bool(record[0] % 50)

    mapped = large.shuffle(0).map(draw, seed=0, on_error="skip", **workers)
    batches = mapped.repeat(2).batch(100)
    one_by_one = [*mapped, *mapped.repeat(2)[256:]]
    assert [x for batch in batches for x in batch] == one_by_one
    assert (len(one_by_one), len(mapped.skipped)) == (500, 6)


@pytest.mark.parametrize("workers", [{}, {"threads": 2}])
def test_skipped_errors_keep_no_records_but_still_say_where_they_arose(workers):
    made = []

    def make(n):
        record = np.array([n])
        made.append(weakref.ref(record))
        return record

    def check(record):
        try:
            return 1 // int(record[0] % 8)
        except ZeroDivisionError as error:
            raise ValueError("bad") from error

    ds = recordio.source(range(32)).map(make).map(check, on_error="skip", **workers).batch(8)
    assert sum(map(len, ds)) == 28
    gc.collect()
    assert (len(made), sum(record() is not None for record in made)) == (32, 0)
    story, place = ds.skipped[1].__notes__
    assert 'raise ValueError("bad")' in story
    assert "position 8" in place


def test_skipping_spares_the_traceback_of_an_error_that_the_caller_is_handling():
    try:
        raise KeyError
    except KeyError as handled:
        assert list(recordio.source([0]).map(lambda x: 1 // x, on_error="skip")) == []
        assert handled.__traceback__  # noqa: PT017
