"""Catalogs of shards in an object store. Imported only for a URL."""

import errno
import glob
import posixpath
import weakref
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from recordio.arguments import byte_size
from recordio.errors import CorruptionError, InvalidError, NotFoundError
from recordio.ondisk import shard
from recordio.ondisk.index import INDEX_NAME, MAX_INDEX_SIZE, SplitEntry, parse_index
from recordio.ondisk.names import SHARD_SUFFIX, WORK_FOLDER
from recordio.reading.catalog import (
    IndexedCatalog,
    LooseCatalog,
    ShardCatalog,
    look_at,
    loose_splits,
)
from recordio.reading.shards import OpenShard
from recordio.runtime.background import concurrently
from recordio.splits.contents import ShardInfo
from recordio.storage.files import File, MappedFile
from recordio.storage.paths import Path, Paths, absolute, natural_order
from recordio.storage.remote_file import RemoteFile
from recordio.storage.shard_cache import ShardCache
from recordio.storage.store import RangeRequest, StorageOptions, Store
from recordio.storage.urls import Url, is_url

_mapped: "weakref.WeakValueDictionary[tuple[str, str], MappedFile]" = weakref.WeakValueDictionary()
"""A shard that this process still has mapped needn't be fetched again, even after its eviction."""
_preloaded: "weakref.WeakValueDictionary[object, RemoteFile]" = weakref.WeakValueDictionary()


def read_remote_index(store: Store, folder: Url) -> tuple[list[SplitEntry] | None, Any]:
    """The splits, or None if there is no index; and the index's version."""
    url = folder.child(INDEX_NAME)
    text, version = store.read_all(url, MAX_INDEX_SIZE)
    return None if text is None else parse_index(str(url), text), version


class RemoteCatalog(ShardCatalog):
    store: Store
    cache: ShardCache | None

    def url_of(self, expected: ShardInfo) -> Url:
        raise NotImplementedError

    def remote_file(self, expected: ShardInfo) -> RemoteFile:
        return self._file_at(self.url_of(expected), expected)

    def _file_at(self, url: Url, expected: ShardInfo) -> RemoteFile:
        file = RemoteFile(self.store, url, expected.size, partial(self._explain, expected, None))
        file.path = expected.filename
        return file

    def preload(self, expected: ShardInfo) -> tuple[RemoteFile, list[RangeRequest]]:
        """Begin fetching all of a shard. While the result is kept, opening it costs no request."""
        file = self.remote_file(expected)
        _preloaded[id(self), expected.filename, expected.digest] = file
        return file, file.hold(0, file.size)

    def _file(self, expected: ShardInfo) -> File:
        key = expected.filename, expected.digest
        if not self.cache:
            return _preloaded.pop((id(self), *key), None) or self.remote_file(expected)
        if not (file := _mapped.get(key)):
            data = self.cache.get(self.remote_file(expected), expected.digest)
            file = _mapped[key] = MappedFile(expected.filename, data)
        return file

    def open_shard(self, split: str, number: int) -> OpenShard:
        try:
            opened = super().open_shard(split, number)
        except CorruptionError as error:
            if not isinstance(error, FileNotFoundError):
                self._check_identity(self.splits[split].shards[number])
            raise
        if isinstance(opened.file, RemoteFile):
            opened.file.paged_from = opened.frames_end
        return opened

    def _check_identity(self, expected: ShardInfo) -> None:
        """The index's size saves a request, but is no guide to a file that was cut or swapped."""
        size = self.store.size(url := self.url_of(expected))
        if size is not None:
            _, found = look_at(self._file_at(url, replace(expected, size=size)))
            if found != expected:
                raise self._explain(expected, found) from None

    def discard(self, expected: ShardInfo) -> None:
        """Drop the cached copy of a shard."""
        assert self.cache
        self.cache.discard(expected.digest)
        _mapped.pop((expected.filename, expected.digest), None)


class _IndexedRemote(RemoteCatalog, IndexedCatalog):
    def __init__(self, store: Store, folder: Url, cache: ShardCache | None) -> None:
        self.store, self._folder, self.cache = store, folder, cache
        super().__init__(str(folder))

    def url_of(self, expected: ShardInfo) -> Url:
        return self._folder.child(expected.filename.rpartition("/")[2])

    def _read_index(self) -> list[SplitEntry] | None:
        return read_remote_index(self.store, self._folder)[0]

    def _no_index(self) -> NotFoundError:
        return NotFoundError(
            f"{self.path} has no {INDEX_NAME}, so it is not a dataset, or not yet. From a store, "
            f"only datasets and {SHARD_SUFFIX} shards can be read."
        )


class _LooseRemote(RemoteCatalog, LooseCatalog):
    def __init__(self, store: Store, urls: list[Url], cache: ShardCache | None) -> None:
        self.store, self.cache = store, cache
        self.path = common_path(urls)
        shards = concurrently(self._describe, urls)
        self.splits = loose_splits(shards)
        # Not by name, since URLs may differ only in their queries, which names leave out.
        self._urls = {info: url for (_, info), url in zip(shards, urls, strict=True)}

    def _describe(self, url: Url) -> tuple[shard.Trailer, ShardInfo]:
        size = self.store.size(url)
        if size is None:
            raise NotFoundError(errno.ENOENT, "No such file", str(url))
        return look_at(RemoteFile(self.store, url, size))

    def url_of(self, expected: ShardInfo) -> Url:
        return self._urls[expected]


def open_remote_catalog(
    path: Paths,
    storage_options: StorageOptions | None = None,
    cache_dir: Path | None = None,
    cache_size: int | str | None = None,
) -> RemoteCatalog:
    """Of a dataset's URL; or of shards' URLs: one, a list or a glob."""
    store, cache = Store(storage_options), None
    if cache_dir is not None:
        limit = None if cache_size is None else byte_size("cache_size", cache_size)
        cache = ShardCache.create(absolute(cache_dir), limit)
    elif cache_size is not None:
        raise InvalidError("cache_size needs cache_dir, the folder to keep shards in.")
    found = find_remote(store, path)
    if isinstance(found, Url):
        return _IndexedRemote(store, found, cache)
    return _LooseRemote(store, found, cache)


def find_remote(store: Store, path: Paths) -> Url | list[Url]:
    """A dataset's folder, or shards. Only a glob costs a request."""
    if is_url(path):
        url = Url.parse(path)
        if url.name == INDEX_NAME:
            return url.parent
        if not url.name.endswith(SHARD_SUFFIX) and not glob.has_magic(url.path):
            return url
        path = [path]
    assert isinstance(path, Iterable)
    return [url for each in path for url in _expand(store, each)]


def common_path(urls: list[Url]) -> str:
    return f"{urls[0].scheme}://{posixpath.commonpath([url.place.lstrip('/') for url in urls])}"


def _expand(store: Store, path: object) -> list[Url]:
    if not is_url(path):
        raise InvalidError("A list can't mix URLs and paths. Join them with recordio.concat.")
    url = Url.parse(path)
    if not glob.has_magic(url.path):
        return [url]
    matches = [
        m for m in store.glob(url) if m.name != INDEX_NAME and f"/{WORK_FOLDER}/" not in m.place
    ]
    if not matches:
        raise NotFoundError(errno.ENOENT, "No file matches", str(url))
    return sorted(matches, key=lambda match: natural_order(match.place))
