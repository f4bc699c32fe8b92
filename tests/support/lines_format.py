"""A format added as docs/architecture.md describes: each line of a .lines file is a record."""

import hashlib
import os
from pathlib import Path

import numpy as np

from recordio.engine.constants import Framing
from recordio.formats.corpus import Corpus
from recordio.reading.catalog import Catalog
from recordio.reading.shards import shard_of_frames
from recordio.splits.contents import ShardInfo, SplitInfo
from recordio.storage.files import LocalFile


def recognise(found):
    is_lines = isinstance(found, list) and all(path.endswith(".lines") for path in found)
    return Lines(found) if is_lines else None


class Lines(Corpus):
    format, title = "lines", "lines of text"

    def __init__(self, paths):
        self._paths, self.path = paths, os.path.commonpath(paths)

    def catalog(self, request):
        return LinesCatalog(self.path, self._paths)


def starts_of(path):
    return np.cumsum([0, *map(len, Path(path).read_bytes().splitlines(keepends=True))])


def describe(path):
    data = Path(path).read_bytes()
    return ShardInfo(
        path, len(starts_of(path)) - 1, len(data), len(data), hashlib.sha256(data).hexdigest()
    )


class LinesCatalog(Catalog):
    def __init__(self, path, paths):
        shards = list(map(describe, paths))
        lengths = [shard.num_examples for shard in shards]
        self.path = path
        self.splits = {"train": SplitInfo("train", "bytes", None, {}, lengths, shards)}

    def identities(self, split, numbers):
        return [self.splits[split].shards[number].digest for number in numbers]

    def open_shard(self, split, number):
        [path] = self.filenames(split, [number])
        return shard_of_frames(LocalFile(path), starts_of(path), Framing.RANGES)
