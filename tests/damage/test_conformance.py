import json
import runpy
from pathlib import Path

import pytest

import recordio
from recordio.errors import UnsupportedError

FOLDER = Path(__file__).parents[2] / "spec" / "conformance"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def shown(dataset, number):
    try:
        record = dataset[number]
    except recordio.CorruptionError:
        return None
    if hasattr(record, "dtype"):
        return f"{record.dtype} {record.tolist()}"
    return record.hex() if isinstance(record, bytes) else str(record)


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_file_gives_its_expected_result(name, io):
    path, expected = FOLDER / "files" / name, EXPECTED[name]
    if "refused" in expected:
        kinds = {"damaged": recordio.CorruptionError, "unsupported": UnsupportedError}
        with pytest.raises(kinds[expected["refused"]]):
            recordio.open(path, io=io)[0]
        return
    dataset = recordio.open(path, io=io)
    records = [shown(dataset, number) for number in range(len(dataset))]
    assert records == expected.get("records", expected.get("values"))
    assert recordio.verify(path).ok == ("damaged" not in expected)


def test_the_files_are_those_that_the_generator_makes():
    for path, content in runpy.run_path(str(FOLDER / "generate.py"))["generate"]().items():
        assert (FOLDER / path).read_bytes() == content, path


def test_the_writer_gives_the_bytes_of_the_spec(tmp_path):
    recordio.write(tmp_path / "a.rio", map(bytes.fromhex, EXPECTED["plain.rio"]["records"]))
    assert (tmp_path / "a.rio").read_bytes() == (FOLDER / "files" / "plain.rio").read_bytes()
