"""A workspace in the temporary folder, whose shards leave for a store as they are finished."""

import glob
import itertools
import os
import tempfile
from collections import deque
from contextlib import suppress

from recordio.runtime.background import BackgroundCall
from recordio.storage import durable
from recordio.writing.comparing import Payloads, survivor_payloads
from recordio.writing.partial_shard import survivor
from recordio.writing.store.work import RemoteReceipt, RemoteWork
from recordio.writing.workspace import FinishedShard, Workspace

_PREFIX = "recordio-upload-"
_MOST_UPLOADS = 2


def temporary_workspace() -> str:
    """Also clears away what killed writers left."""
    for lock in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), _PREFIX + "*", "used")):
        with suppress(OSError, ValueError):
            other = Workspace(os.path.dirname(lock))
            if os.lstat(other.path).st_uid == os.getuid() and other.claim():
                other.remove()
    return tempfile.mkdtemp(prefix=_PREFIX)


class Scratch(Workspace):
    def __init__(self) -> None:
        super().__init__(temporary_workspace())
        self.claim()
        # Only now may others try the lock, to learn whether this process has died.
        durable.Appender(os.path.join(self.path, "used")).close()


class Spool(Scratch):
    def __init__(self, work: RemoteWork) -> None:
        super().__init__()
        self.work, self.plan = work, work.plan
        self._uploads: deque[BackgroundCall[None]] = deque()

    def finish_shard(self, sequence: int) -> None:
        super().finish_shard(sequence)
        self.send(FinishedShard.read(self.done_path(sequence)))

    def send(self, shard: FinishedShard) -> None:
        self.wait(_MOST_UPLOADS - 1)
        self._uploads.append(BackgroundCall(self._upload, self.work.add(shard), shard.path))

    def _upload(self, receipt: RemoteReceipt, path: str) -> None:
        self.work.upload(receipt, path)
        os.truncate(path, 0)  # a descriptor that is kept for reading would hold on to the space
        os.unlink(path)

    def wait(self, leave: int = 0) -> None:
        while len(self._uploads) > leave:
            self._uploads.popleft().result()

    def leave(self) -> None:
        """What a resume needs is in the store."""
        with suppress(OSError):
            self.remove()

    def check_owned(self) -> None:
        self.work.check_live()

    def finished_shards(self) -> list[FinishedShard]:
        return self.work.finished_shards()

    def payloads(self) -> Payloads:
        last = survivor(self.open_path(len(self.work.shards)))
        return itertools.chain(self.work.payloads(), survivor_payloads(last) if last else ())

    def reopen_shard(self, sequence: int) -> None:
        """Fetch the last shard back. It has the dictionary, and may have to end the part."""
        receipt, shard = self.work.receipts.pop(), self.work.shards.pop()
        self.work.store.download(self.work.folder.child(shard.path), self.open_path(sequence))
        self.work.disown(receipt)
        if not shard.trailer.ends_part:
            durable.Appender(self.cut_path(sequence, shard.trailer.records)).close()

    def remove(self) -> None:
        while self._uploads:
            self._uploads.popleft().wait()
        super().remove()
