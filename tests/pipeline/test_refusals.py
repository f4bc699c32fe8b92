"""What a chain says when a call doesn't suit it, or a user's function fails."""

import pytest
from support.fake_source import FakeSource

import recordio
from recordio.pipeline.sources.stored_dataset import stored_dataset


def test_len_of_a_stream_names_the_step_that_took_the_length():
    stream = recordio.source(range(5)).filter(bool).map(str)
    with pytest.raises(TypeError, match=r"len\(\) .*filter\(\) made.*where\(\)") as caught:
        len(stream)
    assert isinstance(caught.value, recordio.Error)
    assert stream
    assert list(stream) == ["1", "2", "3", "4"]


@pytest.mark.filterwarnings("ignore:Skipped a damaged record")
def test_full_batches_over_skipped_records_are_a_dataset_that_is_read_in_order():
    batches = stored_dataset(FakeSource([7], damaged=[1]), "skip").batch(3, drop_remainder=True)
    assert isinstance(batches.prefetch(), recordio.Dataset)
    assert [batch.tolist() for batch in batches] == [[0, 2, 3], [4, 5, 6]]
    for use in len, reversed, lambda b: b[0], lambda b: b.shuffle(0), lambda b: b.plan:
        with pytest.raises(TypeError, match=r"skipped records.*distribute\(\)"):
            use(batches)


def inverse(number):
    return 1 / (number - 7)


def note_from(iterator, kind=ZeroDivisionError):
    with pytest.raises(kind) as caught:
        list(iterator)
    (note,) = caught.value.__notes__
    return note


def test_an_error_in_a_filter_names_the_position_and_the_stored_record(tmp_path):
    recordio.write(tmp_path / "a.rio", range(10))
    iterator = iter(recordio.open(tmp_path / "a.rio")[2:].filter(inverse))
    expected = f"In filter(inverse), on the record at position 5 (record 7 of {tmp_path}/a.rio)."
    assert note_from(iterator) == note_from(iterator) == expected


def test_an_error_in_a_filter_of_a_stream_says_what_its_position_counts_from():
    iterator = iter(recordio.stream(lambda: range(10)).filter(inverse))
    assert note_from(iterator) == "In filter(inverse), on the record at position 7."
    assert note_from(iterator).endswith("position 0, counting from where the loop resumed.")


def test_stop_iteration_in_a_filter_is_not_the_end_of_the_data():
    stream = recordio.source([iter([1]), iter([])]).filter(next)
    assert note_from(stream, RuntimeError) == "In filter(next), on the record at position 1."


def test_an_error_in_where_names_where():
    with pytest.raises(ZeroDivisionError) as caught:
        recordio.source(range(10)).where(inverse)
    assert caught.value.__notes__ == ["In where(inverse), on the record at position 7."]


def test_a_field_name_as_a_position_gets_advice():
    with pytest.raises(TypeError, match="columns="):
        recordio.source([{"a": 1}])["a"]


@pytest.mark.parametrize("keep", [lambda ds, p: ds.cache(p), lambda ds, p: ds.where(bool, p)])
def test_a_cache_or_view_may_be_under_the_home_folder_but_not_at_a_url(keep, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert list(keep(recordio.source([1, 2]), "~/kept")) == [1, 2]
    assert (tmp_path / "kept" / "index.json").exists()
    with pytest.raises(ValueError, match="only on local files"):
        keep(recordio.source([1, 2]), "memory://bucket/kept")
