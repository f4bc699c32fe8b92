from pathlib import Path

import pytest
from support.chains import assert_resumes_everywhere

import recordio

PAIRS = {"image": "img/*", "label": "ann/**/*.json"}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    return [str(Path(name).absolute()) for name in names]


def test_files_pair_by_stem_in_natural_order_however_they_are_listed():
    images = touch("img/2.png", "img/10.JPG", "img/a.b.nii.gz")
    labels = touch("ann/z/2.json", "ann/10.json", "ann/a.b.json")
    touch("img/.DS_Store", "img/folder/x.png")
    expected = [{"image": i, "label": n} for i, n in zip(images, labels, strict=True)]
    assert_resumes_everywhere(recordio.files(PAIRS), expected)
    listed = {"image": map(Path, images[::-1]), "label": ["ann/*.json", *labels]}
    assert list(recordio.files(listed)) == expected


@pytest.mark.parametrize("suffix", ["_mask", "_mask.json"])
def test_a_prefix_and_a_suffix_are_left_out_of_the_stem(suffix):
    image, label = touch("img/scan_1.png", "ann/1_mask.json")
    paired = recordio.files(PAIRS, prefix={"image": "scan_"}, suffix={"label": suffix})
    assert list(paired) == [{"image": image, "label": label}]
    with pytest.raises(ValueError, match="prefix= or suffix="):
        recordio.files(PAIRS, on_error="skip")


def test_leftover_and_ambiguous_files_are_reported_or_skipped():
    image, label = touch("img/1.png", "ann/1.json")
    touch("img/2.png", "img/3.png", "img/3.jpg", "ann/3.json", "ann/4.json")
    report = r"(?s)3 of 4.*2\.png.*no 'label'.*ambiguous.*3\.jpg.*3\.png.*4\.json.*no 'image'"
    with pytest.raises(recordio.Error, match=report):
        recordio.files(PAIRS)
    with pytest.warns(RuntimeWarning, match=report):
        paired = recordio.files(PAIRS, on_error="skip")
    assert list(paired) == [{"image": image, "label": label}]
    assert len(paired.shuffle().skipped) == 3


def test_one_key_may_repeat_a_stem():
    paths = touch("cat/1.jpg", "dog/1.jpg")
    assert [record["image"] for record in recordio.files({"image": "*/*.jpg"})] == paths


def test_a_state_survives_a_move_but_not_another_file():
    touch("old/1.png", "old/2.png")
    iterator = iter(recordio.files({"image": "old/*"}))
    next(iterator)
    Path("old").rename("new")
    moved = iter(recordio.files({"image": "new/*"}))
    moved.load_state_dict(iterator.state_dict())
    assert next(moved)["image"].endswith("new/2.png")
    Path("new/1.png").rename("new/3.png")
    with pytest.raises(ValueError, match="other data"):
        iter(recordio.files({"image": "new/*"})).load_state_dict(iterator.state_dict())


@pytest.mark.parametrize(
    ("patterns", "options", "message"),
    [
        ({"image": "img/*.gif"}, {}, "No file for 'image'.*gif"),
        ({"image": ["img/1.png", "img/2.png"]}, {}, "2.png"),
        ({"image": "img"}, {}, "is a folder"),
        ({"image": []}, {}, "is empty"),
        ("img/*", {}, "takes a dict"),
        ({"image": "img/*"}, {"suffix": {"mask": "_m"}}, "not 'mask'"),
    ],
)
def test_mistakes_are_named(patterns, options, message):
    touch("img/1.png")
    with pytest.raises(recordio.Error, match=message):
        recordio.files(patterns, **options)
