"""Writes byte records in each format, and lists each library's good ways to read a batch."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import bagz
import lmdb
import pyarrow as pa
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from numpy.typing import NDArray

import recordio
from benchmarks.harness import LIMIT, OURS, Contender

CORES = os.cpu_count() or 1
Positions = NDArray[Any]
Way = tuple[str, str, Callable[[Positions], Any]]
"""A name, a setting, and a call that reads the records at some positions."""


def contenders(ways: Iterable[Way], batches: Iterable[Positions]) -> list[Contender]:
    def contender(name: str, setting: str, read: Callable[[Positions], Any]) -> Contender:
        return Contender(name, lambda: map(read, batches), setting)

    return [contender(*way) for way in ways]


def sync(path: Path) -> None:
    for each in path, path.parent:
        descriptor = os.open(each, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def ours(path: Path, **options: Any) -> Iterator[Way]:
    yield OURS, "defaults", recordio.open(path, **options).read
    yield OURS, "threads=1", recordio.open(path, threads=1, **options).read


def write_bagz(path: Path, records: Iterable[bytes], compression: Any = None) -> Path:
    options = bagz.Writer.Options(compression=compression or bagz.CompressionNone())
    with bagz.Writer(str(path), options) as writer:
        write = writer.write
        for record in records:
            write(record)
    sync(path)
    return path


def open_bagz(path: Path, threads: int = 1, compression: Any = None) -> Any:
    options = bagz.Reader.Options(
        compression=compression or bagz.CompressionNone(),
        limits_storage=bagz.LimitsStorage.IN_MEMORY,
        max_parallelism=threads,
    )
    return bagz.Reader(str(path), options)


def bagz_ways(path: Path, compression: Any = None, name: str = "Bagz") -> Iterator[Way]:
    for threads in sorted({1, CORES}):
        yield (
            name,
            f"read_indices, threads={threads}",
            open_bagz(path, threads, compression).read_indices,
        )
    item = open_bagz(path, 1, compression).__getitem__
    yield name, "reader[i]", lambda positions: list(map(item, positions.tolist()))


def write_array_record(path: Path, records: Iterable[bytes], codec: str = "uncompressed") -> Path:
    writer = ArrayRecordWriter(str(path), f"group_size:1,{codec}")
    for record in records:
        writer.write(record)
    writer.close()
    sync(path)
    return path


def array_record_ways(path: Path, thread_counts: Iterable[int] = (0, CORES)) -> Iterator[Way]:
    def way(threads: int) -> Way:
        reader = ArrayRecordReader(
            str(path),
            f"readahead_buffer_size:0,max_parallelism:{threads}",
            file_reader_buffer_size=4096,
        )
        return (
            "ArrayRecord",
            f"threads={threads}",
            lambda positions: reader.read(positions.tolist()),
        )

    return map(way, thread_counts)


def mapped_arrow(path: Path, table: Any) -> Any:
    """As one record batch, which is the fastest to take from."""
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)
    sync(path)
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_next_batch()


def arrow_ways(path: Path, records: list[bytes]) -> Iterator[Way]:
    import datasets

    column = mapped_arrow(path, pa.table({"record": pa.array(records, pa.large_binary())}))[0]
    yield "Arrow", "take, to_numpy", lambda p: column.take(p).to_numpy(zero_copy_only=False)
    yield "Arrow", "take, to_pylist", lambda p: column.take(p).to_pylist()
    yield LIMIT + "Arrow take with no Python objects", "", column.take
    dataset = datasets.Dataset.from_file(str(path))
    yield "Hugging Face", "ds[list]", lambda p: dataset[p.tolist()]["record"]


def lmdb_ways(path: Path, records: list[bytes]) -> Iterator[Way]:
    environment = lmdb.open(str(path), map_size=2**36, readahead=False)
    keys = [number.to_bytes(8, "big") for number in range(len(records))]
    with environment.begin(write=True) as transaction:
        transaction.cursor().putmulti(zip(keys, records, strict=True), append=True)
    get = environment.begin().get
    yield "LMDB", "get", lambda p: list(map(get, p.astype(">u8").view("V8").tolist()))
