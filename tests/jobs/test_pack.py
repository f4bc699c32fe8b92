import json
import random
from itertools import islice, pairwise

import numpy as np
import pytest
from support.chains import assert_resumes_everywhere, listed
from support.packing import packed_model

import recordio

METHODS = ["cut", "fit"]


def sequences(sizes, first=1):
    ends = np.cumsum([first, *sizes]).tolist()
    return [list(range(start, end)) for start, end in pairwise(ends)]


def tokens_in(rows):
    return [token for row in listed(rows) for token in row["tokens"] if token]


def test_cutting_joins_sequences_and_pads_only_the_last_row():
    assert listed(recordio.source(sequences([3, 0, 3])).pack(4, pad=-1)) == [
        {"tokens": [1, 2, 3, 4], "segment_ids": [1, 1, 1, 2], "positions": [0, 1, 2, 0]},
        {"tokens": [5, 6, -1, -1], "segment_ids": [1, 1, 0, 0], "positions": [0, 1, 0, 0]},
    ]


def test_fitting_keeps_sequences_whole_unless_they_exceed_a_row():
    rows = recordio.source(sequences([3, 2, 1, 6])).pack(4, method="fit")
    assert [row["tokens"] for row in listed(rows)] == [[1, 2, 3, 6], [4, 5, 11, 12], [7, 8, 9, 10]]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(30))
def test_rows_match_the_model_hold_each_token_once_and_resume_anywhere(method, seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 1, 2, 3, 5, 8, 21]) for _ in range(rng.randrange(25))]
    length, bins, data = rng.choice([1, 4, 8]), rng.choice([1, 2, 5]), sequences(sizes)
    source = recordio.source([np.array(s, np.uint16) for s in data] if seed % 2 else data)
    rows = (source.filter(np.size) if seed % 3 else source).pack(length, method=method, bins=bins)
    assert sorted(tokens_in(rows)) == list(range(1, sum(sizes) + 1))
    assert_resumes_everywhere(rows, packed_model(data, length, method, bins))


@pytest.mark.parametrize("method", METHODS)
def test_resuming_reads_only_what_was_not_yet_in_rows(method):
    read = []
    source = recordio.source(range(5000)).map(lambda n: read.append(n) or [n] * 3)
    iterator = iter(rows := source.pack(8, method=method, bins=4))
    iterator.seek(1001)
    state, wanted = iterator.state_dict(), listed([next(iterator)])
    read.clear()
    resumed = iter(rows)
    resumed.load_state_dict(state)
    assert listed([next(resumed)]) == wanted
    assert len(read) < 12
    assert len(json.dumps(state)) < 200


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("streams", [False, True])
def test_no_token_is_lost_when_the_mix_below_is_reweighted_again_and_again(method, streams):
    sources = {
        "a": recordio.source(sequences([3, 9, 2, 4] * 3)),
        "b": recordio.source(sequences([5, 1, 6] * 4, first=55)),
    }
    if streams:
        sources["a"] = sources["a"].filter(len)
    for seed in range(25):
        rng, seen, state, more = random.Random(seed), [], None, True
        while more:
            weights = {"a": rng.choice([1, 9]), "b": 3}
            mixed = recordio.mix(sources, weights, stop="all", reweight=True)
            iterator = iter(mixed.pack(7, method=method, bins=3))
            if state:
                iterator.load_state_dict(state)
            seen += (more := tokens_in(islice(iterator, rng.randint(1, 4))))
            state = json.loads(json.dumps(iterator.state_dict()))
        assert sorted(seen) == list(range(1, 103))


@pytest.mark.parametrize("method", METHODS)
def test_a_run_resumed_with_more_input_loses_no_token(method):
    source = recordio.source(sequences([3, 3, 3, 1, 1, 1]))
    for steps in (1, 2, 3):
        iterator = iter(source.limit(3).pack(4, method=method))
        seen = tokens_in(islice(iterator, steps))
        longer = iter(source.pack(4, method=method))
        longer.load_state_dict(iterator.state_dict())
        assert sorted(seen + tokens_in(longer)) == list(range(1, 13))


def test_fields_are_packed_side_by_side_and_keep_their_dtypes(tmp_path):
    records = [
        {"id": n, "t": {"ids": np.full((n, 2), n, np.uint8)}, "loss": np.ones(n, bool)}
        for n in (1, 2)
    ]
    rows = recordio.source(records).pack(4, ["t/ids", "loss"], pad={"t/ids": 9})
    recordio.write(tmp_path / "rows", rows)
    (row,) = recordio.open(tmp_path / "rows")
    assert listed([row]) == [
        {
            "t": {"ids": [[1, 1], [2, 2], [2, 2], [9, 9]]},
            "loss": [True, True, True, False],
            "segment_ids": [1, 2, 2, 0],
            "positions": [0, 0, 1, 0],
        }
    ]
    assert (row["t"]["ids"].dtype, row["loss"].dtype) == (np.uint8, bool)


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (["text"], {}, "Tokenize"),
        ([b"text"], {}, "Tokenize"),
        ([[[1], [2, 3]]], {}, "not a sequence of numbers"),
        ([{"ids": [1], "id": 7}], {}, "'id'.*fields="),
        ([{"a": np.ones(1), "b": np.ones(1)}, {"a": np.ones(1), "b": np.ones(2)}], {}, "length 2"),
        ([{"a": [1]}, {"a": [1], "b": [1]}], {}, "those before it"),
        ([{"a": [1]}], {"fields": "b"}, "no field 'b'"),
        ([{"positions": [1]}], {}, "adds a field"),
        ([np.ones(1, np.uint8), np.array([300])], {}, "int64.*after uint8"),
        ([np.ones(1, np.uint8)], {"pad": -1}, "doesn't fit uint8"),
        ([{"a": [1]}], {"pad": {"b": 1}}, "pad names 'b'"),
    ],
)
def test_what_cannot_be_packed_is_named_with_its_position(records, options, message):
    with pytest.raises(recordio.Error, match=message) as caught:
        list(recordio.source(records).pack(4, **options))
    assert f"position {len(records) - 1}" in caught.value.__notes__[0]
