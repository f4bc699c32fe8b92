"""A dataset or shards in an object store, for `verify`."""

import errno
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from recordio.errors import DeniedError, NotFoundError
from recordio.ondisk.names import SHARD_SUFFIX, is_plain_name
from recordio.reading.remote import common_path, find_remote
from recordio.recovery.inventory import ShardFolder
from recordio.storage.paths import Paths, natural_order
from recordio.storage.remote_file import PIECE, RemoteFile
from recordio.storage.store import RangeRequest, Store
from recordio.storage.urls import WEB, Url

_LARGE_READ = 2**20


class _ScannedFile(RemoteFile):
    """Takes a large read for part of a pass through the file, and fetches ahead of it."""

    def __init__(self, store: Store, url: Url, size: int) -> None:
        super().__init__(store, url, size)
        self._ahead: dict[int, list[RangeRequest]] = {}

    def read(self, offset: int, size: int) -> bytes:
        if size >= _LARGE_READ:
            first, held = offset - offset % PIECE, self._ahead
            starts = range(first, first + 3 * PIECE, PIECE)
            self._ahead = {at: held.get(at) or self.hold(at, at + PIECE) for at in starts}
        return super().read(offset, size)


def remote_place(path: Paths, storage_options: Mapping[str, Any] | None) -> ShardFolder:
    store = Store(storage_options)
    found = find_remote(store, path)
    given = {} if isinstance(found, Url) else {str(url): url for url in found}

    def open_file(name: str) -> RemoteFile:
        url = found.child(name.rpartition("/")[2]) if isinstance(found, Url) else given[name]
        size = store.size(url)
        if size is None:
            raise NotFoundError(errno.ENOENT, "No such file", name)
        file = _ScannedFile(store, url, size)
        file.path = name
        return file

    if not isinstance(found, Url):
        return ShardFolder(common_path(found), False, list(given), open_file)
    names = []
    if found.scheme not in WEB:
        with suppress(DeniedError):  # a listing only adds notes on stray files
            names = sorted(filter(is_plain_name, store.names(found)), key=natural_order)
    shards = [f"{found}/{name}" for name in names if name.endswith(SHARD_SUFFIX)]
    return ShardFolder(str(found), True, shards, open_file)
