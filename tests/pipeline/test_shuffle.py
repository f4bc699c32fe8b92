import tracemalloc
from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest
from support.chains import assert_resumes_everywhere
from support.fake_source import FakeSource

import recordio
from recordio.pipeline.sources.stored_dataset import stored_dataset


def numbers(n):
    return recordio.source(range(n))


def order(n, seed, epochs=1):
    shuffled = recordio.source(np.arange(n)).shuffle(seed).repeat(epochs)
    return shuffled.batch(n * epochs)[0].reshape(epochs, n)


def test_it_is_a_bijection_at_every_small_size_and_around_powers_of_two():
    around = [2**power + offset for power in range(9, 19) for offset in (-1, 0, 1)]
    for n in [*range(1, 300), *around]:
        assert (np.sort(order(n, seed=n, epochs=2)) == np.arange(n)).all(), n


def test_the_order_is_pinned_since_saved_states_depend_on_it():
    assert order(10, 0, 2)[0].tolist() == [6, 7, 3, 1, 8, 0, 9, 5, 4, 2]
    assert order(10, 0, 2)[1].tolist() == [3, 8, 7, 0, 9, 6, 2, 5, 1, 4]
    assert numbers(10**10).shuffle(42).read([0, 1, 10**10 - 1]) == [
        2836959808,
        4960841254,
        8475812748,
    ]
    assert list(numbers(10).shuffle(0)[:5].repeat(2)) == [6, 7, 3, 1, 8, 7, 1, 3, 6, 8]
    assert list(numbers(10).shuffle(0, blocks=2, block_size=3)) == [8, 1, 7, 9, 6, 5, 0, 3, 2, 4]
    assert list(numbers(10).shuffle(0, buffer=4)) == [2, 3, 4, 1, 6, 5, 8, 0, 9, 7]


def test_the_first_batch_of_ten_billion_takes_next_to_no_memory():
    batches = numbers(10**10).shuffle(0).batch(256)
    tracemalloc.start()
    first = next(iter(batches))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    assert len(set(first.tolist())) == 256
    assert first.min() < 10**9 < 9 * 10**9 < first.max()


@pytest.mark.parametrize("n", [1000, 4096, 50_000])
def test_sorted_labels_mix_as_well_as_with_numpy(n):
    def unevenness(orders):
        """The chi-squared of the labels in batches of 50, and how often neighbours share one."""
        labels = orders * 10 // n
        batches = labels[:, : n // 50 * 50].reshape(-1, 50)
        counts = np.stack([(batches == label).sum(1) for label in range(10)])
        return ((counts - 5) ** 2 / 5).sum(0).mean(), (labels[:, 1:] == labels[:, :-1]).mean()

    epochs, rng = 500_000 // n, np.random.default_rng(0)
    theirs = np.stack([rng.permutation(n) for _ in range(epochs)])
    assert unevenness(order(n, 0, epochs)) == pytest.approx(unevenness(theirs), rel=0.03)


def test_every_order_of_four_records_is_equally_likely():
    counts = np.array(list(Counter(map(tuple, order(4, 0, 12_000).tolist())).values()))
    assert len(counts) == 24
    assert ((counts - 500) ** 2 / 500).sum() < 50  # chi-squared, 23 degrees: p = 0.001


def test_seeds_and_epochs_give_unrelated_orders():
    n = 10_000
    orders = np.concatenate([np.arange(n)[None], *(order(n, seed, 4) for seed in range(4))])
    others = ~np.eye(len(orders), dtype=bool)
    assert np.abs(np.corrcoef(orders)[others]).max() < 0.04
    assert (orders[:, None] == orders[None]).sum(2)[others].max() < 10
    neighbours = [set(pairwise(row)) for row in orders.tolist()]
    assert max(len(a & b) for a in neighbours for b in neighbours if a is not b) < 10


@pytest.mark.parametrize("options", [{}, {"blocks": 3, "block_size": 20}])
@pytest.mark.parametrize(
    "cut",
    [
        lambda ds: ds[:80],
        lambda ds: ds[80:][::-2],
        lambda ds: ds.limit(80),
        lambda ds: ds.shard(5, 1),
        lambda ds: ds[list(range(30))],
        lambda ds: ds.map(int)[10:].shuffle(1)[:50],
        lambda ds: ds.repeat(2)[:80],
        lambda ds: ds.where(lambda x: x % 2),
    ],
)
def test_a_slice_of_a_shuffle_keeps_its_records_in_a_new_order_each_epoch(cut, options):
    part = cut(numbers(100).shuffle(0, **options))
    epochs = [batch.tolist() for batch in part.repeat(3).batch(len(part))]
    assert epochs[0] == list(part)
    assert all(sorted(epoch) == sorted(part) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 3
    flat = [record for epoch in epochs for record in epoch]
    assert list(part.repeat(3)) == list(part.filter(lambda x: True).repeat(3)) == flat


def test_maps_beneath_a_slice_still_draw_anew_each_epoch():
    noisy = numbers(9).shuffle(0).map(lambda x, rng: (x, rng.random()), seed=0)[:4].repeat(3)
    assert len({x for x, _ in noisy}) == 4
    assert len(set(noisy)) == 12


def test_a_buffer_of_one_keeps_the_order():
    assert list(numbers(50).shuffle(3, buffer=1)) == list(range(50))


def test_a_buffer_bounds_how_early_a_record_comes_and_each_epoch_differs():
    stream = recordio.stream(lambda: range(1000)).shuffle(0, buffer=30)
    first, second = stream.repeat(2).batch(1000)
    assert sorted(first) == sorted(second) == list(range(1000))
    assert (first - np.arange(1000)).max() == 29
    assert (first != second).mean() > 0.9
    assert first.tolist() == list(stream)


@pytest.mark.parametrize("buffer", [1, 2, 5, 150, 151])
def test_a_buffered_shuffle_resumes_from_every_step(buffer):
    stream = numbers(150).shuffle(1, buffer=buffer)
    assert_resumes_everywhere(stream, list(stream))


def test_a_buffered_shuffle_resumes_without_replaying_its_whole_past():
    reads = []
    stream = numbers(10**6).map(lambda x: reads.append(x) or x).shuffle(0, buffer=20)
    iterator, resumed = iter(stream), iter(stream)
    iterator.seek(5000)
    resumed.load_state_dict(iterator.state_dict())
    expected = list(islice(iterator, 50))
    reads.clear()
    assert list(islice(resumed, 50)) == expected
    assert len(reads) < 400


@pytest.mark.parametrize("blocks", [1, 3, 500])
@pytest.mark.parametrize("lengths", [[], [0, 0], [1], [7, 0, 30, 1, 12], [16] * 9])
def test_a_block_shuffle_gives_every_record_once_per_epoch(lengths, blocks):
    n = sum(lengths)
    records = list(stored_dataset(FakeSource(lengths)).shuffle(0, blocks=blocks).repeat(2))
    assert sorted(records[:n]) == sorted(records[n:]) == list(range(n))
    assert n < 2 or records[:n] != records[n:]


@pytest.mark.parametrize("view", [lambda ds: ds, lambda ds: ds[150:-150], lambda ds: ds.map(int)])
def test_with_blocks_each_rank_reads_a_few_shards_of_its_own(view):
    fetched = 0
    for rank in range(4):
        source = FakeSource([100] * 64)
        shuffled = view(stored_dataset(source)).shuffle(0, blocks=8)
        steps = shuffled.distribute(32, rank=rank, world_size=4)
        shards = [{source.shard_of(x) for x in batch[mask]} for batch, mask in steps]
        assert max(map(len, shards[:-1])) <= 4
        used = set().union(*shards)
        fetched += len(used)
        hinted = [{source.shard_of(x) for x in hint} for hint in source.expected]
        assert set().union(*hinted) == used
        assert len(hinted[0]) == 4  # its two lanes' shards, and the next of each
        assert len(hinted) < 40
    assert fetched <= 64 + 4
