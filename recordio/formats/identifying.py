"""From what a user typed to the `Corpus` that reads it in place."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from recordio.errors import Error
from recordio.formats import rio
from recordio.formats.corpus import Corpus
from recordio.formats.registry import FORMATS
from recordio.ondisk.index import INDEX_NAME
from recordio.ondisk.names import SHARD_SUFFIX
from recordio.storage.paths import Paths, absolute, find, plain_paths
from recordio.storage.resolving import find_sites
from recordio.storage.urls import has_url, redact


def identify(paths: Paths, storage_options: Mapping[str, Any] | None = None) -> Corpus:
    given = plain_paths(paths)
    return _in_store(given, storage_options) or identify_local(find(given))


def identify_local(found: str | list[str]) -> Corpus:
    """What no format knows is taken for ours, whose errors say what it seems to be."""
    return recognised(found) or rio.Rio.at(found)


def recognised(found: str | list[str]) -> Corpus | None:
    # Ours first, since that needs no file opened and no other format imported.
    modules = (format.load() for format in FORMATS.values() if format.in_place)
    return rio.recognise(found) or next(filter(None, (m.recognise(found) for m in modules)), None)


def _in_store(paths: str | list[str], storage_options: Mapping[str, Any] | None) -> Corpus | None:
    """Only our own format is read from a store."""
    if not has_url(paths):
        return None
    shown = redact(paths if isinstance(paths, str) else paths[0])
    return rio.RioInStore(shown, partial(find_sites, paths, storage_options))


def is_one_dataset(path: str) -> bool:
    """Whether names alone show that this is one dataset of ours."""
    try:
        return bool(
            _in_store(path, None) or (rio.recognise(find(path)) and not _is_other_index(path))
        )
    except Error:
        return False  # such as a glob of folders


def _is_other_index(path: str) -> bool:
    """JSON that is only named like our index. Beside shards, it is ours and damaged."""
    folder, name = os.path.split(path := absolute(path))
    if name != INDEX_NAME or not os.path.isfile(path):
        return False
    return not any(each.endswith(SHARD_SUFFIX) for each in os.listdir(folder))
