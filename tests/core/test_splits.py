import json
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio
from recordio import AbsoluteInstruction

CASES = json.loads(Path(__file__).with_name("splits.json").read_text())
RANGES, PLANS = CASES["ranges"], CASES["plans"]

layouts = st.lists(st.integers(0, 9), min_size=1, max_size=8)
bounds = st.none() | st.integers(-80, 80)


def execute(split, shard_lengths):
    """The (split, position) of each record that a plan reads."""
    files = {
        f"{name}-{shard:05d}": [(name, n) for n in range(stop - length, stop)]
        for name, lengths in shard_lengths.items()
        for shard, (length, stop) in enumerate(zip(lengths, accumulate(lengths), strict=True))
    }
    records = []
    for filename, skip, take, count in recordio.plan(split, shard_lengths):
        piece = files[filename][skip:] if take == -1 else files[filename][skip:][:take]
        assert len(piece) == count > 0
        assert (take == -1) == (skip + count == len(files[filename]))
        records += piece
    return records


def text(bound):
    return "" if bound is None else bound


@pytest.mark.parametrize(("split", "expected"), RANGES["cases"].items())
def test_published_ranges(split, expected):
    assert list(map(list, recordio.resolve_split(split, RANGES["shard_lengths"]))) == expected


@pytest.mark.parametrize("split", [*RANGES["errors"], "(train)", "(train)@2/2", "(" * 99, "a\x1b"])
def test_bad_splits_are_refused(split):
    with pytest.raises(recordio.Error) as caught:
        recordio.resolve_split(split, RANGES["shard_lengths"])
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(("split", "expected"), PLANS["cases"].items())
def test_published_plans(split, expected):
    plan = recordio.plan(split, PLANS["shard_lengths"], {"train": list("01234")})
    assert [[int(name), *rest] for name, *rest in plan] == expected


@given(layouts, bounds, bounds)
def test_a_slice_selects_what_a_list_would(lengths, start, stop):
    expected = [("train", n) for n in range(sum(lengths))][start:stop]
    assert execute(f"train[{text(start)}:{text(stop)}]", {"train": lengths}) == expected
    assert execute(AbsoluteInstruction("train", start, stop), {"train": lengths}) == expected


@given(layouts, layouts, bounds, bounds)
def test_all_is_the_splits_end_to_end(first, second, start, stop):
    lengths = {"z": first, "a": second}
    assert (
        execute(f"all[{text(start)}:{text(stop)}]", lengths) == execute("z+a", lengths)[start:stop]
    )


@given(
    layouts,
    st.integers(-1000, 1000).map(lambda n: f"{n / 10}%") | st.integers(-9, 9).map("{}shard".format),
)
def test_any_bound_partitions_a_split(lengths, bound):
    layout = {"train": lengths}
    assert execute(f"train[:{bound}]+train[{bound}:]", layout) == execute("train", layout)


@given(layouts, layouts, st.integers(1, 12))
def test_even_splits_partition_and_differ_by_at_most_one(first, second, n):
    layout = {"a": first, "b": second}
    parts = [execute(part, layout) for part in recordio.even_splits("a[1:]+b[:50%]", n)]
    assert [record for part in parts for record in part] == execute("a[1:]+b[:50%]", layout)
    assert len(parts) == n
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_even_splits_can_be_split_again_and_joined():
    half = recordio.even_splits(AbsoluteInstruction("a", 2, None), 2)[1]
    quarter = recordio.even_splits(half, 2)[0]
    assert recordio.resolve_split(f"{quarter}+a[:1]", {"a": [10]}) == [("a", 6, 8), ("a", 0, 1)]


def test_plans_go_past_four_billion_records():
    plan = recordio.plan("a[9_999_999_999:10_000_000_001]", {"a": [10**9] * 11})
    assert plan == [("a-00009", 10**9 - 1, -1, 1), ("a-00010", 0, 1, 1)]


@pytest.mark.parametrize("lengths", [None, [], [1, None], [-1], [1.5]])
def test_missing_shard_lengths_are_an_error(lengths):
    with pytest.raises(ValueError, match="shard lengths of split 'train'"):
        recordio.plan("train", {"train": lengths})


def test_an_unknown_split_lists_the_real_ones():
    with pytest.raises(ValueError, match=r"no split 'trian'.*'train', 'test'"):
        recordio.plan("trian", RANGES["shard_lengths"])


def test_a_syntax_error_points_at_the_spot():
    with pytest.raises(ValueError, match="character 10") as caught:
        recordio.plan("train[4:9;", RANGES["shard_lengths"])
    *_, shown, pointer = str(caught.value).splitlines()
    assert shown[pointer.index("^")] == ";"


@given(st.text("aé名_-.+[ %/1\n", max_size=4) | st.sampled_from(["all", "ALL", "..", "1shard"]))
def test_a_split_name_is_refused_or_reads_back(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names")
    try:
        recordio.write(folder, [b"a", b"b"], name)
    except recordio.Error:
        assert not list(folder.iterdir())
    else:
        assert list(recordio.open(folder, f"{name}[1:]+{name}")) == [b"b", b"a", b"b"]
