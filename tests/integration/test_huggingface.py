import datasets
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import recordio

ROWS = [{"n": n, "text": f"t{n}", "tags": ["a"] * (n % 3)} for n in range(600)]


def written(tmp_path, dataset, **options):
    recordio.write(tmp_path / "data", dataset, **options)
    return list(recordio.open(tmp_path / "data"))


@pytest.mark.parametrize(
    "view",
    [
        lambda ds: ds,
        lambda ds: ds.shuffle(seed=0).select(range(300)),
        lambda ds: ds.with_format(None, columns=["text"]),
        lambda ds: ds.with_transform(lambda batch: {"twice": [2 * n for n in batch["n"]]}),
        lambda ds: ds.to_iterable_dataset(3),
        lambda ds: ds.to_iterable_dataset().filter(lambda r: r["n"] % 2),
        lambda ds: ds.to_iterable_dataset().filter(lambda r: r["n"] % 2).map(lambda r: {"m": 1}),
    ],
    ids=["whole", "shuffled", "columns", "transform", "iterable", "filtered", "mapped"],
)
def test_write_stores_the_rows_that_the_dataset_gives(tmp_path, view):
    dataset = view(datasets.Dataset.from_list(ROWS))
    assert written(tmp_path, dataset) == list(dataset)


@pytest.mark.parametrize("streamed", [False, True])
def test_images_keep_their_encoded_bytes_and_labels_their_names(tmp_path, streamed):
    picture = tmp_path / "red.png"
    Image.new("RGB", (4, 4), "red").save(picture)
    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(names=["cat", "dog"]),
        grid=datasets.Array2D((2, 2), "int16"),
    )
    columns = {"image": [str(picture)], "label": [1], "grid": [[[1, 2], [3, 4]]]}
    dataset = datasets.Dataset.from_dict(columns, features)
    dataset = dataset.to_iterable_dataset() if streamed else dataset
    (record,) = written(tmp_path, dataset, metadata={"by": "me"})
    assert (record["image"]["bytes"], record["label"]) == (picture.read_bytes(), 1)
    np.testing.assert_array_equal(record["grid"], np.int16([[1, 2], [3, 4]]), strict=True)
    assert recordio.info(tmp_path / "data").metadata == {
        "class_names": {"label": ["cat", "dog"]},
        "by": "me",
    }

    picture.unlink()
    with pytest.raises(recordio.Error, match=r"red\.png"):
        written(tmp_path, dataset, mode="overwrite")


def test_a_dict_of_splits_is_refused_with_the_way_to_write_it(tmp_path):
    splits = datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS))
    with pytest.raises(recordio.Error, match=r"splits \['train'\].*split=name"):
        written(tmp_path, splits)


def test_a_dataset_goes_back_through_arrow(tmp_path):
    written(tmp_path, ROWS)
    assert list(datasets.Dataset(pa.table(recordio.open(tmp_path / "data")))) == ROWS
