"""TFDS folders, written and read by real TFDS."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from google.protobuf import json_format
from support.protos import plain

import recordio

F = tfds.features
FEATURES = F.FeaturesDict(
    {
        "id": np.int64,
        "features": {"a/b": np.int8, "flag": np.bool_, "big": np.uint64},
        "label": F.ClassLabel(names=["cat", "dog", "émeu"]),
        "text": F.Text(),
        "image": F.Image(shape=(4, 4, 3)),
        "box": F.BBoxFeature(),
        "half": F.Tensor(shape=(2,), dtype=np.float16),
        "double": F.Tensor(shape=(2, 3), dtype=np.float64),
        "middle": F.Tensor(shape=(2, None, 2), dtype=np.int32),
        "words": F.Tensor(shape=(2, 2), dtype=np.str_),
        "raw": F.Tensor(shape=(3,), dtype=np.float64, encoding="bytes"),
        "packed": F.Tensor(shape=(None, None), dtype=np.uint16, encoding="zlib"),
        "audio": F.Audio(),
        "video": F.Video(shape=(None, 4, 4, 3)),
        "pair": F.Translation(["en", "fr"]),
        "versions": F.TranslationVariableLanguages(["en", "fr"]),
        "objects": F.Sequence({"name": F.Text(), "kind": F.ClassLabel(names=["x", "y"])}),
        "three": F.Sequence(np.int32, length=3),
        "ragged": F.Sequence(F.Sequence(F.Tensor(shape=(2,), dtype=np.int16))),
        "deep": F.Sequence(F.Sequence(F.Sequence(F.Text()))),
        "steps": F.Dataset(
            {
                "reward": np.float32,
                "state": {"depth": F.Tensor(shape=(2, 2), dtype=np.float32, encoding="zlib")},
            }
        ),
    }
)


def make_record(i):
    random = np.random.default_rng(i)
    n = i % 4
    return {
        "id": i,
        "features": {"a/b": -i, "flag": i % 2 == 0, "big": 2**64 - 1 - i},
        "label": i % 3,
        "text": f"héllo {i}",
        "image": random.integers(0, 256, (4, 4, 3), np.uint8),
        "box": F.BBox(0.1, 0.2, 0.3, 0.4),
        "half": random.random(2).astype(np.float16),
        "double": random.random((2, 3)),
        "middle": random.integers(-9, 9, (2, n + 1, 2), np.int32),
        "words": [["a", "b"], ["", str(i)]],
        "raw": random.random(3),
        "packed": random.integers(0, 2**16, (n + 1, 2), np.uint16),
        "audio": random.integers(-(2**15), 2**15, 5 * n + 1),
        "video": list(random.integers(0, 256, (n + 1, 4, 4, 3), np.uint8)),
        "pair": {"en": "one", "fr": "un"},
        "versions": {"en": "the", "fr": ["la", "le"]},
        "objects": [{"name": str(k), "kind": k % 2} for k in range(n)],
        "three": [i, 1, 2],
        "ragged": [[[k, j] for j in range(k)] for k in range(n)],
        "deep": [[["w"] * j for j in range(k)] for k in range(n + 1)],
        "steps": [
            {"reward": k / 2, "state": {"depth": random.random((2, 2), np.float32)}}
            for k in range(n + 1)
        ],
    }


class Everything(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features=FEATURES)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(30), "test": self._generate_examples(5)}

    def _generate_examples(self, count):
        return ((i, make_record(i)) for i in range(count))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    builder = Everything(data_dir=tmp_path_factory.mktemp("tfds"))
    config = tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    return builder.data_dir


def as_ours(value):
    """Time-major steps, lists for text, and a list of rows for a ragged tensor."""
    if isinstance(value, dict):
        return {name: as_ours(item) for name, item in value.items()}
    if isinstance(value, tf.data.Dataset):
        return as_ours(next(iter(value.batch(10_000))))
    if isinstance(value, tf.RaggedTensor):
        return [as_ours(row) for row in value]
    value = value.numpy()
    return value.tolist() if getattr(value, "dtype", None) == np.object_ else value


def read_with_tfds(folder, split, decoders=None):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    builder = tfds.builder_from_directory(str(folder))
    dataset = builder.as_dataset(split=split, read_config=config, decoders=decoders)
    return [as_ours(record) for record in dataset]


ENCODED = {"image": tfds.decode.SkipDecoding(), "video": tfds.decode.SkipDecoding()}


@pytest.mark.parametrize("split", ["train[4:19]+test[-2:]", "train[25%:75%]"])
def test_every_kind_of_feature_has_the_nesting_dtype_and_shape_that_tfds_gives(folder, split):
    assert plain(list(recordio.open(folder, split))) == plain(
        read_with_tfds(folder, split, ENCODED)
    )


def test_class_names_are_in_the_metadata(folder):
    names = recordio.info(folder).metadata["class_names"]
    assert names == {"label": ["cat", "dog", "émeu"], "objects/kind": ["x", "y"]}


def test_tfds_reads_a_repaired_folder(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    shard = min(copy.glob("*-test.tfrecord-*"))
    shard.write_bytes(bytes(40) + shard.read_bytes()[40:])
    sorted(copy.glob("*-train.tfrecord-*"))[1].unlink()
    assert recordio.repair(copy, tmp_path / "repaired").lost == 1 + 10
    expected = list(recordio.open(folder, "test[1:]+train[:10]+train[20:]"))
    assert plain(read_with_tfds(tmp_path / "repaired", "test+train", ENCODED)) == plain(expected)


@pytest.mark.parametrize("as_text", [False, True])
def test_the_dialect_with_proto_classes_reads_the_same(folder, tmp_path, as_text):
    copy = shutil.copytree(folder, tmp_path / "copy")
    body = FEATURES.to_json_content()
    node = {
        "type": "tensorflow_datasets.core.features.features_dict.FeaturesDict",
        "proto_cls": body.DESCRIPTOR.full_name,
        "content": (json_format.MessageToJson if as_text else json_format.MessageToDict)(body),
    }
    (copy / "features.json").write_text(json.dumps(node))
    assert plain(list(recordio.open(copy, "test"))) == plain(read_with_tfds(copy, "test", ENCODED))


def test_the_oldest_dialect_reads_the_same(folder, tmp_path):
    def node(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    def tensor(dtype, *shape):
        return node("feature.Tensor", shape=shape, dtype=dtype)

    objects = node("features_dict.FeaturesDict", name=node("text_feature.Text"))
    features = node(
        "features_dict.FeaturesDict",
        features=node("features_dict.FeaturesDict", flag=tensor("bool")),
        middle=tensor("int32", 2, None, 2),
        label=node("class_label_feature.ClassLabel", num_classes=3),
        box=node("bounding_boxes.BBoxFeature"),
        pair=node("translation_feature.Translation", languages=["en", "fr"]),
        versions=node("translation_feature.TranslationVariableLanguages", languages=["en", "fr"]),
        objects=node("sequence_feature.Sequence", feature=objects, length=None),
    )
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "features.json").write_text(json.dumps(features))
    assert plain(list(recordio.open(copy, "test"))) == plain(read_with_tfds(copy, "test"))


@pytest.mark.parametrize("split", ["train[120:260]", "validation"])
def test_c4_reads_as_tfds_reads_it(shared_data, split):
    folder = shared_data / "c4" / "tfds"
    assert list(recordio.open(folder, split)) == read_with_tfds(folder, split)


def test_robot_episodes_read_as_tfds_reads_them(shared_data):
    folder = shared_data / "bridge"
    cameras = tfds.builder_from_directory(str(folder)).info.features["steps"]["observation"]
    skipped = {n: tfds.decode.SkipDecoding() for n in cameras if isinstance(cameras[n], F.Image)}
    expected = read_with_tfds(folder, "train+val[:2]", {"steps": {"observation": skipped}})
    assert plain(list(recordio.open(folder, "train+val[:2]"))) == plain(expected)
