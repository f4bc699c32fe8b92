"""TFDS folders. tests/integration/test_tfds.py has real TFDS judge the decoding."""

import json
import os
import pickle
import zlib

import numpy as np
import pytest
from support.protos import example, plain
from support.tfrecords import features_dict, framed, tensor, tfds_folder

import recordio
from recordio.formats.tfrecord.structured import StructuredDecoder
from recordio.records.collation import collate

FEATURES = features_dict(id=tensor("int32"), more=features_dict(tokens=tensor("uint8", -1)))
PAYLOADS = [example(**{"id": [i], "more/tokens": [i] * (1 + i % 2), "x": [0]}) for i in range(12)]


@pytest.fixture
def folder(tmp_path):
    train = [PAYLOADS[:4], PAYLOADS[4:8], PAYLOADS[8:10]]
    return tfds_folder(tmp_path / "1.0.0", FEATURES, train=train, test=[PAYLOADS[10:]])


def shard(folder, number):
    return folder / f"toy-train.tfrecord-0000{number}-of-00003"


def ids(records):
    return [int(record["id"]) for record in records]


def edit_info(folder, change):
    info = json.loads((folder / "dataset_info.json").read_text())
    change(info)
    (folder / "dataset_info.json").write_text(json.dumps(info))


def test_records_have_the_declared_features_and_no_others(folder):
    ds = pickle.loads(pickle.dumps(recordio.open(folder, "train[3:]+test")))
    assert ids(ds) == list(range(3, 12))
    assert plain(ds[0]) == plain({"id": np.int32(3), "more": {"tokens": np.uint8([3, 3])}})


def test_other_codecs_give_what_is_stored(folder):
    assert list(recordio.open(folder, "all", codec="bytes")) == PAYLOADS
    assert set(recordio.open(folder, "test", codec="example")[0]) == {"id", "more/tokens", "x"}


def test_without_features_json_the_records_are_examples(folder):
    (folder / "features.json").unlink()
    assert recordio.open(folder, "test")[0]["x"].tolist() == [0]


def test_a_plan_needs_only_its_own_shards(folder):
    shard(folder, 0).unlink()
    shard(folder, 2).write_bytes(b"rubbish")
    assert ids(recordio.open(folder, "train[4:8]")) == [4, 5, 6, 7]
    assert recordio.open(folder, "train[:2]").plan == [(str(shard(folder, 0)), 0, 2, 2)]
    with pytest.raises(FileNotFoundError, match="00000-of-00003 is missing"):
        recordio.open(folder, "train")[0]


def test_a_shard_with_another_count_is_refused(folder):
    shard(folder, 1).write_bytes(framed(PAYLOADS[5:8]))
    with pytest.raises(
        recordio.CorruptionError, match=r"has 3 records, and dataset_info\.json says 4"
    ):
        recordio.open(folder, "train")[4]


def test_records_after_a_lost_stretch_never_take_the_wrong_position(folder):
    lost = bytes(len(framed(PAYLOADS[5:7])))
    shard(folder, 1).write_bytes(framed(PAYLOADS[4:5]) + lost + framed(PAYLOADS[7:8]))
    with pytest.warns(RuntimeWarning):
        assert ids(recordio.open(folder, "train", on_error="skip")) == [0, 1, 2, 3, 4, 8, 9]


def test_a_template_names_the_files(folder):
    edit_info(
        folder,
        lambda i: i["splits"][1].update(filepathTemplate="{SPLIT}/{SHARD_INDEX}.{FILEFORMAT}"),
    )
    os.renames(folder / "toy-test.tfrecord-00000-of-00001", folder / "test" / "00000.tfrecord")
    assert ids(recordio.open(folder, "test")) == [10, 11]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda i: i.update(fileFormat="array_record"), "array_record.*convert"),
        (lambda i: i.pop("splits"), "'splits' is missing"),
        (lambda i: i.update(splits=7), "wrong type"),
        (lambda i: i["splits"][0].update(shardLengths=["-1"]), "malformed shardLengths"),
        (lambda i: i["splits"][0].update(shardLengths=[], numShards="3"), "no shardLengths"),
        (
            lambda i: i["splits"][0].update(filepathTemplate="../{SHARD_INDEX}"),
            "outside the folder",
        ),
        (lambda i: i["splits"][0].update(filepathTemplate="{SPLIT}"), "same name"),
        (lambda i: i["splits"][0].update(filepathTemplate="{WHAT}"), "'WHAT'"),
    ],
)
def test_an_unusable_description_is_explained(folder, change, message):
    edit_info(folder, change)
    with pytest.raises(recordio.Error, match=message):
        recordio.open(folder, "test")


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
@pytest.mark.parametrize("content", ["", "[]", "{}", "[" * 100_000], ids=len)
def test_a_file_that_is_not_what_tfds_writes_is_named(folder, name, content):
    (folder / name).write_text(content)
    with pytest.raises(recordio.Error, match=name):
        recordio.open(folder, "test")


def test_the_folder_above_points_to_the_version(folder):
    with pytest.raises(recordio.Error, match=r"such as .*1\.0\.0"):
        recordio.open(folder.parent)


def test_columns_name_features_or_groups_of_them(folder):
    assert plain(recordio.open(folder, "test", columns=["more"])[0]) == plain(
        {"more": {"tokens": np.uint8([10])}}
    )
    with pytest.raises(recordio.Error, match=r"no feature 'tokens'.*more/tokens"):
        recordio.open(folder, "test", columns=["tokens"])


def test_a_feature_of_an_unknown_class_can_be_left_out(tmp_path):
    custom = {"pythonClassName": "my.Mesh", "jsonFeature": {"json": "{}"}}
    folder = tfds_folder(tmp_path, features_dict(id=tensor("int8"), x=custom), train=[PAYLOADS])
    with pytest.raises(recordio.Error, match=r"my\.Mesh.*columns="):
        recordio.open(folder)
    assert ids(recordio.open(folder, columns=["id"])) == list(range(12))


def test_a_missing_feature_is_none_if_optional_or_else_needs_a_default(tmp_path):
    features = features_dict(a=tensor("int8", optional=True), b=tensor("float32", 2))
    folder = tfds_folder(tmp_path, features, train=[[example()]])
    with pytest.raises(recordio.CorruptionError, match="'b' is missing"):
        recordio.open(folder)[0]
    assert plain(recordio.open(folder, defaults={"b": 1})[0]) == plain(
        {"a": None, "b": np.float32([1, 1])}
    )
    with pytest.raises(recordio.Error, match="'a' doesn't fit int8"):
        recordio.open(folder, defaults={"a": 300})


@pytest.mark.parametrize(
    ("feature", "stored", "message"),
    [
        (tensor("int64", 2), [1], "don't make shape"),
        (tensor("int64"), [0.5], "doesn't hold int64"),
        (tensor("string"), [1], "not bytes"),
        (
            tensor("uint8", 2, encoding="zlib"),
            [zlib.compress(bytes(10**6))],
            "expands past 2 bytes",
        ),
        (tensor("uint8", 2, encoding="zlib"), [b"no"], "zlib"),
        (tensor("uint16", -1, encoding="bytes"), [b"abc"], "doesn't hold uint16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_that_contradicts_its_features_is_named(tmp_path, feature, stored, message):
    folder = tfds_folder(tmp_path, features_dict(a=feature), train=[[example(a=stored)]])
    with pytest.raises(recordio.CorruptionError, match=f"record 0.*'a' .*{message}"):
        list(recordio.open(folder).batch(1))


@pytest.mark.parametrize(
    ("feature", "rows"),
    [
        (tensor("bool"), [[1], [0]]),
        (tensor("float64", 2, 1), [[0.5, 1.5], [2.5, 3.5]]),
        (tensor("int16", -1, 2), [[1, 2], [3, 4, 5, 6]]),
        (tensor("int16", 2, -1), [[1, 2], [3, 4]]),
        (tensor("string"), [[b"a"], [b"b"]]),
        (tensor("string", 1), [[b"a"], [b"b"]]),
        (tensor("string", -1), [[b"a"], [b"b", b"c"]]),
        (tensor("uint16", 1, encoding="bytes"), [[b"ab"], [b"cd"]]),
    ],
)
def test_the_engines_batch_equals_one_collated_from_records(tmp_path, monkeypatch, feature, rows):
    folder = tfds_folder(
        tmp_path, features_dict(a=feature), train=[[example(a=row) for row in rows]]
    )
    expected = collate(list(recordio.open(folder)), 0, str)
    monkeypatch.delattr(StructuredDecoder, "decode_all")
    assert plain(list(recordio.open(folder).batch(2, pad=0))) == plain([expected])
