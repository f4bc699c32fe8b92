"""Small datasets to damage, and the ways to do it."""

import random
from pathlib import Path

from support.craft import offsets_of

import recordio

_WORDS = "shard record index split batch stream plan frame offset digest trailer header".split()  # noqa: SIM905


def sentences(count, seed=0, words=30):
    """Distinct, and alike enough that a dictionary pays."""
    chance = random.Random(seed)
    return [f"{n} {' '.join(chance.choices(_WORDS, k=words))}".encode() for n in range(count)]


def shards_of(folder, split="train"):
    return [Path(shard.filename) for shard in recordio.info(folder).splits[split].shards]


def frames_of(path):
    return offsets_of(path.read_bytes())


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset, 0 if offset >= 0 else 2)
        file.write(data)


def flip(path, offset, mask=0x10):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ mask]))


def cut(path, size):
    with open(path, "r+b") as file:
        file.truncate(size)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def found(report):
    """The gist of a report's problems."""
    return [(problem.kind, problem.record, problem.count) for problem in report.problems]


def without(records, *ranges):
    gone = {number for numbers in ranges for number in numbers}
    return [record for number, record in enumerate(records) if number not in gone]
