import pyarrow as pa
import pyarrow.dataset
import pytest
from support.sources import exact, saved

import recordio
from recordio.formats.planning.sources import read_source

ROWS = [
    {"n": 0, "year": 999, "city": "a/b c=d", "zip": "007"},
    {"n": 1, "year": 2020, "city": None, "zip": "12"},
    {"n": 2, "year": 2020, "city": "Åre", "zip": "12"},
]


@pytest.fixture(params=["parquet", "arrow", "csv"])
def table(request, tmp_path):
    pyarrow.dataset.write_dataset(
        pa.Table.from_pylist(ROWS),
        tmp_path / "table",
        format=request.param,
        partitioning=["year", "city", "zip"],
        partitioning_flavor="hive",
    )
    saved(tmp_path / "table" / "_SUCCESS", "")
    return tmp_path / "table"


@pytest.mark.parametrize("pattern", ["", "**/part-*"])
def test_values_in_folder_names_become_columns(table, tmp_path, pattern):
    recordio.convert(table / pattern, tmp_path / "out", processes=1)
    assert exact(sorted(recordio.open(tmp_path / "out"), key=lambda row: row["n"])) == exact(ROWS)


def test_they_can_be_chosen_and_typed_like_other_columns(table):
    first = {"limit": 1, "types": {"zip": "int"}}
    assert list(read_source(table, columns=["zip"], **first)) == [{"zip": 7}]
    assert list(read_source(table, columns=["zip", "n"], **first)) == [{"zip": 7, "n": 0}]
    assert list(read_source(table, limit=1, columns=["n"])) == [{"n": 0}]


def test_a_files_own_value_comes_before_its_folders(tmp_path):
    saved(tmp_path / "day=1" / "a.jsonl", '{"day": 5}\n{}\n"text"\n')
    (tmp_path / "day=2").mkdir()
    assert list(read_source(tmp_path)) == [{"day": 5}, {"day": 1}, {"value": "text", "day": 1}]


def test_pictures_in_such_folders_are_still_classes(tmp_path):
    saved(tmp_path / "kind=cat" / "1.jpg", b"picture")
    assert [record["label"] for record in read_source(tmp_path)] == [0]
