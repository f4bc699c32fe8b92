"""Rescue a damaged TFRecord dataset: see the error, verify, skip, repair, convert, and check.

It makes its own files in a temporary folder, and damages them. TensorFlow is not needed.
"""

import tempfile
import warnings
from pathlib import Path

import recordio

FILES = 6
RECORDS_PER_FILE = 100


def text_of(number: int) -> bytes:
    return f"This is record {number:03}.".encode()


def make_files(folder: Path, scratch: Path) -> list[Path]:
    rows = [{"id": 1000 + n, "text": text_of(n)} for n in range(FILES * RECORDS_PER_FILE)]
    recordio.write(scratch, rows, shard_records=RECORDS_PER_FILE)
    folder.mkdir()
    paths = [folder / f"train-{n:05}-of-{FILES:05}" for n in range(FILES)]
    for n, path in enumerate(paths):
        recordio.convert(scratch, path, select=f"train[{n}shard]", to="tfrecord")
    return paths


def damage(paths: list[Path]) -> None:
    flipped, bad_length, cut, zeroed = (bytearray(path.read_bytes()) for path in paths[:4])
    size = len(flipped) // RECORDS_PER_FILE
    flipped[10 * size + 20] ^= 1
    bad_length[20 * size] ^= 1
    del cut[90 * size + 30 :]
    zeroed[40 * size : 45 * size] = bytes(5 * size)
    for path, content in zip(paths, (flipped, bad_length, cut, zeroed), strict=False):
        path.write_bytes(content)
    paths[4].unlink()


def rescue(damaged: Path, repaired: Path, converted: Path) -> None:
    print("1. Reading stops at the damage.")
    with warnings.catch_warnings(action="ignore"):  # verify is about to list it all
        try:
            list(recordio.open(damaged))
        except recordio.CorruptionError as error:
            print(error)

    print("\n2. `recordio verify` shows the extent.")
    print(*recordio.verify(damaged).problems, sep="\n")

    print('\n3. on_error="skip" reads what is sound, with a warning for each place.')
    with warnings.catch_warnings(action="ignore"):
        dataset = recordio.open(damaged, codec="example", on_error="skip")
        print(f"Read {sum(1 for _ in dataset)} records, and skipped {len(dataset.skipped)} places.")

    print("\n4. `recordio repair` also saves a record of which only the length is damaged.")
    report = recordio.repair(damaged, repaired)
    print(f"Saved {report.saved} records. Lost {'' if report.exact else 'at least '}{report.lost}.")

    print("\n5. `recordio convert` makes a dataset that counts its records, so any loss is known.")
    recordio.convert(repaired, converted, codec="example", compression="zstd")


def check(converted: Path) -> None:
    assert recordio.verify(converted).ok
    records = list(recordio.open(converted))
    assert all(record["text"] == [text_of(record["id"][0] - 1000)] for record in records)
    print(f"All {len(records)} records are as they were written.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        damage(make_files(folder / "damaged", folder / "original"))
        rescue(folder / "damaged", folder / "repaired", folder / "converted")
        check(folder / "converted")


if __name__ == "__main__":
    main()
