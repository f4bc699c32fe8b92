"""Whether a command opens a path as a dataset, or reads it as `convert` would."""

import os
from collections.abc import Mapping
from typing import Any

from recordio.api.opening import is_ours
from recordio.errors import Error
from recordio.ondisk.index import INDEX_NAME
from recordio.ondisk.names import SHARD_SUFFIX
from recordio.storage.paths import absolute, find
from recordio.storage.urls import is_url

_CONVERTING = ("format", "types", "delimiter", "decimal", "names", "skip_lines")


def is_plain_dataset(path: str, options: Mapping[str, Any]) -> bool:
    """One dataset of ours, with no option that only a conversion can apply."""
    if any(options[name] for name in _CONVERTING):
        return False
    if is_url(path):
        return True
    try:
        return is_ours(find(path)) and not _is_other_index(absolute(path))
    except Error:
        return False  # such as a glob of folders


def _is_other_index(path: str) -> bool:
    """JSON that is only named like our index. Beside shards, it is ours and damaged."""
    folder, name = os.path.split(path)
    if name != INDEX_NAME or not os.path.isfile(path):
        return False
    return not any(each.endswith(SHARD_SUFFIX) for each in os.listdir(folder))


def foreign_format(path: str, options: Mapping[str, Any]) -> str | None:
    """The format of what `convert` reads and `open` doesn't. None for anything else."""
    if is_url(path):
        return None
    from recordio.formats import array_record, folder
    from recordio.formats.planning import detection

    try:
        (first, name), *_ = detection.formats_of([path], options["format"])
        if name == "folder" and not folder.entries(first):
            return None  # perhaps a dataset that is still being written
        if detection.MODULES[name] != "dataset":
            return name
        if array_record.is_tfds_folder(first):
            return "array-record"
    except Error:
        return None
    return None
