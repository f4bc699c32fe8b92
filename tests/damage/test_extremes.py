import pytest
from support import craft

import recordio
from recordio.engine.kernels import find_frame, pack_frames


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_records_around_each_multiple_of_4_gib(tmp_path, io):
    """A sparse file. Readers go by the offsets, so they never see the holes between frames."""
    description = craft.describe()
    text, salt = craft.compact(description), craft.salt_of(description)
    offsets = [len(craft.header(text)), 2**32 - 15, 2**32 + 5, 2**33, 2**33 + 20, 2**33 + 40]
    records = [b"record %d" % n for n in range(5)]
    with open(tmp_path / "a.rio", "wb") as file:
        file.write(craft.header(text))
        for number, record in enumerate(records):
            file.seek(offsets[number])
            file.write(craft.frame(offsets[number], number, salt, record))
        file.write(craft.seal(craft.footer(offsets, text)))
    dataset = recordio.open(tmp_path / "a.rio", io=io)
    # With pread, a record before a hole would bring the hole along.
    numbers = [4, 1, 3] if io == "pread" else [4, 0, 2, 1, 3]
    assert dataset.read(numbers) == [records[n] for n in numbers]
    assert [dataset[n] for n in numbers] == [records[n] for n in numbers]
    assert recordio.verify(tmp_path / "a.rio", quick=True).ok


def test_a_plan_over_more_than_2_to_the_32_records(tmp_path):
    data, most = craft.shard([b"a", b"b", b"c"]), 2**32 - 1
    last = craft.entry("last.rio", data)
    entries = [last | {"file": f"{n}.rio", "records": most} for n in range(3)] + [last]
    (tmp_path / "last.rio").write_bytes(data)
    (tmp_path / "index.json").write_bytes(craft.index([craft.split(entries)]))
    dataset = recordio.open(tmp_path, f"train[{most + 7}:-1]")
    assert [step[1:] for step in dataset.plan] == [(7, -1, most - 7), (0, -1, most), (0, 2, 2)]
    assert (len(dataset), dataset[-1], list(dataset[-2:])) == (2 * most - 5, b"b", [b"a", b"b"])


@pytest.mark.parametrize("payload", [b"", b"x", bytes(256)])
def test_a_frame_is_found_after_any_stretch_of_zeros(payload):
    for zeros in range(40):
        data = bytes(zeros) + pack_frames([payload], b"\0", zeros, 0, 0)
        assert find_frame(data, 0, 0, len(data)) == zeros
        assert find_frame(bytes(zeros), 0, 0, 2**20) is None
