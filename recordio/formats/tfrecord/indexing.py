"""`recordio index`: saving the offsets of every file of a source."""

from recordio.arguments import thread_count
from recordio.errors import InvalidError
from recordio.formats.corpus import IndexedFile
from recordio.formats.tfrecord import offsets
from recordio.formats.tfrecord.sources import TFRecordSource
from recordio.formats.tfrecord.streaming import only_in_order
from recordio.progress import progress_bar
from recordio.runtime.threads import SpareThreads
from recordio.storage.files import LocalFile


def save_indexes(source: TFRecordSource, progress: bool = False) -> list[IndexedFile]:
    if source.compression:
        raise InvalidError(only_in_order(source))
    paths = [path for group in source.splits.values() for path in group.paths]
    files = []
    with (
        progress_bar("Indexing", len(paths), progress) as advance,
        SpareThreads(thread_count(None), "recordio-scan") as pool,
    ):
        for file in pool.map(_save_index, paths):
            files.append(file)
            advance(1)
    return files


def _save_index(path: str) -> IndexedFile:
    file = LocalFile(path)
    stamp = offsets.settled_stamp(file)
    saved = offsets.load(file, stamp)
    scan = saved or offsets.scan(file)
    if scan.faults:
        raise scan.faults[0].error(path)
    if not saved:
        offsets.save(file, stamp, scan)
    return IndexedFile(path, len(scan.offsets) - 1, offsets.saved_path(path), not saved)
