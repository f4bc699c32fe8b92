"""From ranges of records to the files that hold them. Pure: it needs only shard lengths."""

from typing import NamedTuple


class FileInstruction(NamedTuple):
    """In `filename`, pass over `skip` records and read `take`; -1 means to the end."""

    filename: str
    skip: int
    take: int
    num_examples: int
