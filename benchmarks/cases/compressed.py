"""zstd: random batches of text, their size on disk, and what a second thread adds."""

from collections.abc import Iterator
from pathlib import Path

import bagz
import zstandard

import recordio
from benchmarks import stores, workloads
from benchmarks.cases.batches import measure
from benchmarks.harness import LIMIT, OURS, Contender, Row, compare, figures

ONE_THREAD = LIMIT + "recordio, threads=1"
WITH_DICTIONARY = "Bagz, given a dictionary"


def run(folder: Path) -> Iterator[Row]:
    if lines := workloads.gsm8k():
        yield from _text(folder, lines)
    records = workloads.medium()
    yield _verify(folder / "four", records, 4)
    yield _verify(folder / "one", records, 1)


def _verify(path: Path, records: list[bytes], shards: int) -> Row:
    recordio.write(path, records, shard_records=len(records) // shards)

    def verifying(name: str, threads: int | None) -> Contender:
        return Contender(name, lambda: [recordio.verify(path, threads=threads, progress=False)])

    return compare(
        f"verify, 200 MB in {shards} shard{'s' * (shards > 1)}",
        [verifying(OURS, None), verifying(ONE_THREAD, 1)],
        check=lambda _, report: report.ok and report.records == len(records),
        batch_size=sum(map(len, records)),
        targets={ONE_THREAD: 1.6},
        unit="bytes/s",
    )


def _text(folder: Path, lines: list[bytes]) -> Iterator[Row]:
    recordio.write(folder / "ours", lines, compression="zstd")
    plain = bagz.CompressionZstd()
    # Bagz neither trains nor stores a dictionary, but takes one as text: here, a trained one's.
    dictionary = (
        zstandard.train_dictionary(32 * 1024, list(lines))
        .as_bytes()[512:]
        .decode("ascii", "ignore")
    )
    trained = bagz.CompressionZstd(dictionary=dictionary)
    files = {
        "Bagz": stores.write_bagz(folder / "plain.bagz", lines, plain),
        WITH_DICTIONARY: stores.write_bagz(folder / "trained.bagz", lines, trained),
        "ArrayRecord": stores.write_array_record(folder / "data.array_record", lines, "zstd:3"),
    }
    ways = [
        (OURS, "defaults", recordio.open(folder / "ours").read),
        (ONE_THREAD, "", recordio.open(folder / "ours", threads=1).read),
        *stores.bagz_ways(files["Bagz"], plain),
        *stores.bagz_ways(files[WITH_DICTIONARY], trained, WITH_DICTIONARY),
        *stores.array_record_ways(files["ArrayRecord"]),
    ]
    yield measure("gsm8k with zstd, random batches", lines, ways, {"Bagz": 2.5, ONE_THREAD: 1.6})

    sizes = {OURS: sum(path.stat().st_size for path in (folder / "ours").iterdir())}
    sizes |= {name: path.stat().st_size for name, path in files.items()}
    sizes[WITH_DICTIONARY] += len(dictionary)
    shares = {name: [size / sum(map(len, lines))] for name, size in sizes.items()}
    yield figures("gsm8k with zstd, size", "of raw", shares, {"Bagz": 0.75})
