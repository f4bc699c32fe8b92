from dataclasses import dataclass

from recordio.records.field_path import FieldName


@dataclass(frozen=True)
class ReadOptions:
    """The checked options of `recordio.open`."""

    threads: int | None = None
    """None is resolved where the reading happens, which may be another machine."""
    io: str = "mmap"
    zero_copy: bool = False
    columns: tuple[FieldName, ...] | None = None
