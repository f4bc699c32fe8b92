"""Writing, timed until the data is on disk."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import bagz

import recordio
from benchmarks import stores, workloads
from benchmarks.harness import OURS, Contender, Row, compare


def _measure(
    title: str,
    folder: Path,
    records: list[Any],
    *,
    zstd: bool = False,
    target: float = 1,
    serialize: Callable[[Any], bytes] | None = None,
) -> Row:
    def prepare() -> None:
        shutil.rmtree(folder)
        folder.mkdir()
        os.sync()

    def ours(setting: str, threads: int | None) -> Contender:
        def work() -> Iterator[Callable[[], Iterable[bytes]]]:
            recordio.write(
                folder / "ours", records, compression="zstd" if zstd else None, threads=threads
            )
            yield lambda: as_bytes(recordio.open(folder / "ours"))

        return Contender(OURS, work, setting, prepare)

    def as_bytes(values: Iterable[Any]) -> Iterable[bytes]:
        return map(serialize, values) if serialize else values

    def with_bagz() -> Iterator[Callable[[], Iterable[bytes]]]:
        compression = bagz.CompressionZstd() if zstd else None
        path = stores.write_bagz(folder / "data.bag", as_bytes(records), compression)
        yield lambda: stores.open_bagz(path, 1, compression)

    return compare(
        f"Writing {title}",
        [ours("defaults", None), ours("threads=1", 1), Contender("Bagz", with_bagz, "", prepare)],
        check=lambda _, read: all(a == b for a, b in zip(read(), as_bytes(records), strict=True)),
        batch_size=len(records),
        targets={"Bagz": target},
        seconds=None,
        rounds=3 if len(records) * len(records[0]) > 10**9 else 5,
    )


def run(folder: Path) -> Iterator[Row]:
    yield _measure("50-350 B", folder, workloads.small())
    yield _measure("4 KiB", folder, workloads.medium())
    yield _measure("110 KB", folder, workloads.large())
    yield _measure("2 GB of 4 KiB", folder, workloads.medium() * 10)
    yield _measure(
        "28x28 images",
        folder,
        [{"image": image, "label": n} for n, image in enumerate(workloads.images()[0])],
        serialize=lambda record: record["image"].tobytes() + record["label"].to_bytes(8, "little"),
    )
    if lines := workloads.gsm8k():
        yield _measure("gsm8k with zstd, 4 MB", folder, lines, zstd=True)
        yield _measure("gsm8k 13 times with zstd, 54 MB", folder, lines * 13, zstd=True, target=2)
