"""From a path to the commit protocol that suits it."""

from collections.abc import Mapping
from typing import Any

from recordio.storage.paths import Path
from recordio.storage.resolving import site_of
from recordio.writing.local.place import LocalPlace
from recordio.writing.place import Place


def place_of(path: Path, storage_options: Mapping[str, Any] | None = None) -> Place:
    if (site := site_of(path, storage_options)).is_local:
        return LocalPlace(site)
    from recordio.writing.store.place import StorePlace

    return StorePlace(site)
