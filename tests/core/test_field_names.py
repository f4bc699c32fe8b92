"""The first release's calls differ in which names they accept. Each keeps its own rule."""

import json

import pytest

import recordio

RECORD = {"a": {"b/c": 1, "d": 2}, "x/y": 3, "x": {"y": 4}, "items": [{"n": 5}, {"n": 6}]}


@pytest.fixture
def stored(tmp_path):
    recordio.write(tmp_path / "stored", [RECORD])
    return tmp_path / "stored"


def converted(tmp_path, **options):
    (tmp_path / "in.jsonl").write_text(json.dumps(RECORD))
    recordio.convert(tmp_path / "in.jsonl", tmp_path / "out", processes=1, **options)
    return recordio.open(tmp_path / "out")[0]


def renamed(name):
    return recordio.source([RECORD]).rename({name: "new"})[0]["new"]


def test_only_convert_finds_an_inner_key_with_a_slash_by_text(tmp_path, stored):
    assert converted(tmp_path, columns=["a/b/c"]) == {"a": {"b/c": 1}}
    with pytest.raises(recordio.Error, match="no column 'a/b/c'"):
        recordio.open(stored, columns=["a/b/c"])[0]
    with pytest.raises(recordio.Error, match="can't find 'a/b/c': 'a' is a dict"):
        renamed("a/b/c")


def test_a_tuple_finds_an_inner_key_with_a_slash(stored):
    assert recordio.open(stored, columns=[("a", "b/c")])[0] == {"a": {"b/c": 1}}
    assert renamed(("a", "b/c")) == 1


def test_only_rename_counts_a_lists_items(tmp_path, stored):
    assert renamed("items/1/n") == renamed(("items", 1, "n")) == 6
    with pytest.raises(recordio.Error, match="'items' is a list of 2"):
        renamed("items/2/n")
    with pytest.raises(recordio.Error, match="no column"):
        recordio.open(stored, columns=["items/1/n"])[0]
    with pytest.raises(recordio.Error, match="no column"):
        converted(tmp_path, columns=["items/1/n"])


def test_a_name_with_two_meanings_gives_open_both_and_the_others_the_key(tmp_path, stored):
    assert recordio.open(stored, columns=["x/y"])[0] == {"x/y": 3, "x": {"y": 4}}
    assert converted(tmp_path, columns=["x/y"]) == {"x/y": 3}
    assert renamed("x/y") == 3
