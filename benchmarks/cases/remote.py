"""A scan from an S3 server with 20 ms added to each request, beside a plain download."""

import sys
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import s3fs

import recordio
from benchmarks import workloads
from benchmarks.harness import LIMIT, OURS, Contender, Row, compare

RECORD_SIZE = 4096
RECORDS = 128_000
# The server, moto, loads a whole object for any range of it, which large shards would measure.
SHARD_SIZE = "16MB"
DELAY = 0.02
DOWNLOAD = LIMIT + "download"


def run(folder: Path) -> Iterator[Row]:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    servers = import_module("support.stores")
    bodies = workloads.random_records(1000, RECORD_SIZE, RECORD_SIZE)
    url = f"s3://{servers.BUCKET}/data"

    with servers.s3_server() as port, servers.proxy_process(port, DELAY) as options:
        records = (bodies[position % len(bodies)] for position in range(RECORDS))
        recordio.write(url, records, shard_size=SHARD_SIZE, storage_options=options)
        shards = list(recordio.info(url, storage_options=options).splits["train"].shards)
        client = s3fs.S3FileSystem(**options, config_kwargs={"max_pool_connections": 64})

        def scan() -> Iterator[bool]:
            with recordio.open(url, storage_options=options) as dataset:
                remaining, count, sound = iter(dataset), 0, True
                while batch := list(islice(remaining, len(bodies))):
                    count, sound = count + len(batch), sound and batch[-1] == bodies[-1]
            yield sound and count == RECORDS

        def download(at_once: int) -> Contender:
            def work() -> Iterator[bool]:
                names, ends = [s.filename for s in shards], [s.size for s in shards]
                # With their sizes known, each file takes one request.
                files: Any = client.cat_ranges(names, [0] * len(ends), ends, batch_size=at_once)
                yield list(map(len, files)) == ends

            return Contender(DOWNLOAD, work, f"s3fs, {at_once} files at once, into memory")

        yield compare(
            "4 KiB records from S3, 20 ms away, in order",
            [Contender(OURS, scan), *map(download, (4, 8, 32))],
            check=lambda _, sound: bool(sound),
            batch_size=sum(shard.size for shard in shards) / 1e6,
            targets={DOWNLOAD: 0.8},
            seconds=None,
            rounds=5,
            unit="MB/s",
        )
