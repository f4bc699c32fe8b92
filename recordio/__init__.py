"""Sharded record files for machine learning: checksummed, sliceable and fast.

    recordio.write("digits", records, split="train")
    ds = recordio.open("digits", "train[4:9]")
    for batch in ds.shuffle(seed=0).batch(256): ...

The names in `__all__` are the public surface. Submodules are private unless the manual names them.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from recordio.config import from_config
    from recordio.contents import DatasetInfo, ShardInfo, SplitInfo
    from recordio.errors import CorruptionError, Error
    from recordio.integrations.tables import write
    from recordio.interop.conversion import convert
    from recordio.opening import info, open
    from recordio.pipeline import Dataset, Field, Stream, concat, source, stream, zip
    from recordio.pipeline.file_lists import files
    from recordio.pipeline.mixing import mix
    from recordio.pipeline.pipes import pipe
    from recordio.planner import FileInstruction, plan
    from recordio.splits import AbsoluteInstruction, even_splits, resolve_split
    from recordio.upkeep import reindex, repair, verify
    from recordio.writing.merge import merge
    from recordio.writing.parallel import write_parts
    from recordio.writing.parts import commit
    from recordio.writing.writer import Writer

# Imported on first use, so that a program pays only for the parts that it calls.
_MODULES = {
    "recordio.errors": ("CorruptionError", "Error"),
    "recordio.contents": ("DatasetInfo", "ShardInfo", "SplitInfo"),
    "recordio.integrations.tables": ("write",),
    "recordio.interop.conversion": ("convert",),
    "recordio.opening": ("info", "open"),
    "recordio.pipeline": ("Dataset", "Field", "Stream", "concat", "source", "stream", "zip"),
    "recordio.config": ("from_config",),
    "recordio.pipeline.file_lists": ("files",),
    "recordio.pipeline.mixing": ("mix",),
    "recordio.pipeline.pipes": ("pipe",),
    "recordio.planner": ("FileInstruction", "plan"),
    "recordio.upkeep": ("reindex", "repair", "verify"),
    "recordio.splits": ("AbsoluteInstruction", "even_splits", "resolve_split"),
    "recordio.writing.merge": ("merge",),
    "recordio.writing.parallel": ("write_parts",),
    "recordio.writing.parts": ("commit",),
    "recordio.writing.writer": ("Writer",),
}

__all__ = [
    "AbsoluteInstruction",
    "CorruptionError",
    "Dataset",
    "DatasetInfo",
    "Error",
    "Field",
    "FileInstruction",
    "ShardInfo",
    "SplitInfo",
    "Stream",
    "Writer",
    "commit",
    "concat",
    "convert",
    "even_splits",
    "files",
    "from_config",
    "info",
    "merge",
    "mix",
    "open",
    "pipe",
    "plan",
    "reindex",
    "repair",
    "resolve_split",
    "source",
    "stream",
    "verify",
    "write",
    "write_parts",
    "zip",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(module), name)
                return globals()[name]
        raise AttributeError(f"module 'recordio' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
