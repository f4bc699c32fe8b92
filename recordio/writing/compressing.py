"""The stage that compresses records, after holding back the first ones to train a dictionary."""

from collections import deque
from dataclasses import replace

import numpy as np

from recordio.engine.constants import COMPRESSED_BIT, FRAME_HEAD, FRAME_OVERHEAD
from recordio.ondisk import zstd
from recordio.runtime.threads import SpareCall, SpareThreads
from recordio.writing.options import WriteOptions
from recordio.writing.partial_shard import PartialShard, survivor
from recordio.writing.series import Series
from recordio.writing.shard_file import ShardFile
from recordio.writing.workspace import Workspace

_TYPICAL_RATIO = 2.5
# Smaller batches are done before a thread would wake.
_WORTH_A_THREAD = 16 * 1024
# One thread can't supply records faster than this many compress them, and each costs memory.
_MOST_HELPERS = 6
_MOST_IN_FLIGHT = 5 * 2**20
_MEMORY_PER_RECORD = 64


class CompressingSeries(Series):
    """The sample is a fixed prefix of the records, so flushes and threads can't change it."""

    def __init__(self, workspace: Workspace, options: WriteOptions, threads: int) -> None:
        super().__init__(workspace, options, threads)
        self._helpers = SpareThreads(min(threads, _MOST_HELPERS), "recordio-zstd")
        self._compressor: zstd.Compressor | None = None
        self._in_flight: deque[tuple[list[bytes], int, SpareCall[zstd.Frames]]] = deque()
        """Batches that are being compressed, in order, each with the memory that it holds."""
        self._held: list[bytes | None] = []
        """The records that await the dictionary, with None where a shard was ended by hand."""
        self._held_size = 0
        self._journal: ShardFile | None = None
        """Keeps the held records safe, if the writer is flushed before the sample is complete."""

    def resume(self) -> int:
        in_shards = super().resume()
        found = survivor(self._workspace.sample_path)
        # A copy, so that the bytes which pass their checksums are those that get new ones.
        found = found and PartialShard(found.file, found.end)
        held = _journalled(found) if found else []
        in_journal = len(held) - held.count(None)
        if not found or in_journal <= in_shards:
            self._compressor = zstd.Compressor(self.dictionary) if in_shards else None
            return in_shards
        self._restart()
        self.codec, self.dictionary = found.header.description.codec, b""
        self._journal = ShardFile.reopen(found, self._threads)
        self._held, self._held_size = held, sum(_cost(record) for record in held)
        return in_journal

    def add(self, records: list[bytes]) -> None:
        if self._compressor:
            self._compress(records, self._compressor)
            return
        self._held += records
        self._held_size += sum(map(_cost, records))
        if self._held_size >= zstd.SAMPLE_SIZE:
            self._release(ended=False)

    def cut(self) -> None:
        if self._compressor:
            self._land()
            super().cut()
        elif self._held and self._held[-1] is not None:
            self._held.append(None)

    def sync(self) -> None:
        self._land()
        if self._held:
            self._save_held()
        super().sync()

    def finish(self) -> None:
        if not self._compressor:
            self._release(ended=True)
        self._land()
        super().finish()

    def close(self) -> None:
        self._helpers.stop()
        if self._journal:
            self._journal.close()
        super().close()

    def _compress(self, records: list[bytes], compressor: zstd.Compressor) -> None:
        size = sum(map(len, records)) + _MEMORY_PER_RECORD * len(records)
        shared = self._threads > 1 and size >= _WORTH_A_THREAD
        if not (future := self._helpers.submit(compressor.compress, records) if shared else None):
            self._land()
            self._store(records, *zstd.smaller_of(records, compressor.compress(records)))
            return
        self._in_flight.append((records, size, future))
        self._land(2 * self._threads)
        while sum(size for _, size, _ in self._in_flight) > size + _MOST_IN_FLIGHT:
            self._land(len(self._in_flight) - 1)

    def _land(self, left: int = 0) -> None:
        while len(self._in_flight) > left:
            records, _, future = self._in_flight.popleft()
            self._store(records, *zstd.smaller_of(records, future.result()))

    def _save_held(self) -> None:
        if not self._journal:
            description = replace(self.describe(0), compression=None)
            self._journal = ShardFile.create(
                self._workspace.sample_path, description, b"", self._threads
            )
        if fresh := self._held[self._journal.records :]:
            # No real record is empty and compressed, so that marks a cut.
            payloads = [record or b"" for record in fresh]
            sizes = np.array(list(map(len, payloads)))
            self._journal.append(payloads, bytes(record is None for record in fresh), sizes, 0)
        self._journal.sync()

    def _release(self, ended: bool) -> None:
        held, self._held = self._held, []
        sample = held[: np.searchsorted(np.cumsum([_cost(r) for r in held]), zstd.SAMPLE_SIZE) + 1]
        records = [record for record in sample if record is not None]
        size = sum(map(len, records))
        per_shard = [
            self._options.shard_size * _TYPICAL_RATIO,
            self._options.shard_records * size / max(1, len(records)),
        ]
        if ended or None in sample:
            per_shard.append(size / (sample[:-1].count(None) + 1))
        self.dictionary = zstd.train_dictionary(records, int(min(per_shard)))
        self._compressor = zstd.Compressor(self.dictionary)
        run: list[bytes] = []
        for record in held:
            if record is not None:
                run.append(record)
            else:
                self.add(run)
                self.cut()
                run = []
        self.add(run)


def _journalled(found: PartialShard) -> list[bytes | None]:
    return [
        None if word == COMPRESSED_BIT else bytes(found.data[at + FRAME_HEAD :][:word])
        for rows in found.frames()
        for at, word, _ in rows.tolist()
    ]


def _cost(record: bytes | None) -> int:
    return 0 if record is None else len(record) + FRAME_OVERHEAD
