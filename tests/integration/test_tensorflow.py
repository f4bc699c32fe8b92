"""TFRecord files, written and read by real TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from support.protos import plain

import recordio
from recordio.formats.tfrecord.writing import write_tfrecord


def values(feature):
    kind = feature.WhichOneof("kind")
    if kind in (None, "bytes_list"):
        return kind and list(feature.bytes_list.value)
    return np.array(getattr(feature, kind).value, np.float32 if kind == "float_list" else np.int64)


def features(message):
    return {name: values(feature) for name, feature in message.feature.items()}


def time_major(steps):
    same = (
        len({step.shape for step in steps}) == 1 if {*map(type, steps)} == {np.ndarray} else False
    )
    return np.stack(steps) if same else steps


def payloads(paths):
    compression = "GZIP" if paths[0].suffix == ".gz" else ""
    return list(tf.data.TFRecordDataset(list(map(str, paths)), compression).as_numpy_iterator())


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_what_tensorflow_writes_reads_back_equal(tmp_path, compression):
    random = np.random.default_rng(0)
    records = [random.bytes(size) for size in [35615, 0, 1, 700_000, *range(300)]]
    with tf.io.TFRecordWriter(str(tmp_path / "data"), compression) as writer:
        for record in records:
            writer.write(record)
    assert list(recordio.open(tmp_path / "data")) == records


@pytest.mark.parametrize("name", ["data.tfrecord", "data.tfrecord.gz"])
def test_tensorflow_parses_what_we_write_to_the_batch_that_we_parse(tmp_path, name):
    images = np.random.default_rng(0).integers(0, 256, (9, 28, 28), np.uint8)
    records = [
        {"image": image, "meta": {"id": -i, "name": f"é{i}"}, "score": i / 4 if i % 3 else None}
        for i, image in enumerate(images)
    ]
    write_tfrecord(tmp_path / name, records)
    spec = {
        "image": tf.io.FixedLenFeature([784], tf.int64),
        "meta/id": tf.io.FixedLenFeature([1], tf.int64),
        "meta/name": tf.io.FixedLenFeature([1], tf.string),
        "score": tf.io.FixedLenFeature([1], tf.float32, [-1.0]),
    }
    parsed = {
        k: v.numpy() for k, v in tf.io.parse_example(payloads([tmp_path / name]), spec).items()
    }
    parsed["meta/name"] = parsed["meta/name"].tolist()
    assert (parsed["image"].reshape(images.shape) == images).all()
    assert parsed["meta/id"].ravel().tolist() == [-i for i in range(9)]
    [batch] = recordio.open(tmp_path / name, codec="example", defaults={"score": -1.0}).batch(9)
    assert plain(batch) == plain(parsed)


@pytest.mark.parametrize("pattern", ["taxi/examples/*", "tfrecord/example.tfrecord"])
def test_public_examples_have_the_values_that_tensorflow_gives(shared_data, pattern):
    messages = map(tf.train.Example.FromString, payloads(sorted(shared_data.glob(pattern))))
    expected = [features(message.features) for message in messages]
    assert plain(list(recordio.open(shared_data / pattern, codec="example"))) == plain(expected)


@pytest.mark.parametrize(
    "name", ["taxi/sequence_examples.gz", "tfrecord/sequence_example.tfrecord"]
)
def test_public_sequence_examples_have_the_values_that_tensorflow_gives(shared_data, name):
    expected = [
        {
            "context": features(message.context),
            "feature_lists": {
                key: time_major(list(map(values, steps.feature)))
                for key, steps in message.feature_lists.feature_list.items()
            },
        }
        for message in map(tf.train.SequenceExample.FromString, payloads([shared_data / name]))
    ]
    assert plain(list(recordio.open(shared_data / name, codec="sequence_example"))) == plain(
        expected
    )
