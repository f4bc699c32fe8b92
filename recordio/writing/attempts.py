"""Parts for a scheduler that may run a task twice, even at the same time.

Every attempt at a part has a workspace of its own, and returns a receipt. The commit publishes the
workspaces on the receipts that it is given, so it doesn't matter what other attempts did or do.
"""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from recordio.errors import InvalidError, StorageError
from recordio.storage.paths import Path
from recordio.writing.iterables import write, write_part
from recordio.writing.job_identity import Identity
from recordio.writing.options import CommitMode
from recordio.writing.places import place_of
from recordio.writing.publishing import Delivery
from recordio.writing.workspace import WorkName
from recordio.writing.writer import ShardOptions


class Receipt(NamedTuple):
    part: int
    kind: str
    """Of its workspace."""
    records: int


class Attempts:
    """One job. It pickles: workers call `write`, and the one process that leads calls the rest."""

    def __init__(
        self,
        path: Path,
        split: str,
        mode: CommitMode,
        options: ShardOptions,
        name: str | None = None,
    ) -> None:
        self._place = place_of(path, options.get("storage_options"))
        self._split, self._mode, self._options, self._job_name = split, mode, options, name
        self._job = secrets.randbelow(10**17)
        self._in_doubt = False

    def _identity(self) -> Identity | None:
        """Nothing but a name can tell that two runs are one job, as their inputs are unknown."""
        name = self._job_name
        return Identity(self._place, "write", name, [self._split]) if name else None

    def _published(self) -> int | None:
        """The records that an earlier run of this job published."""
        identity = self._identity()
        outcome = identity.published() if identity else None
        return outcome.records[self._split] if outcome else None

    def begin(self) -> None:
        if self._published() is None:
            self._place.existing(self._split, self._mode)
        self._place.begin_attempts(self._split, self._job)

    def write(self, part: int, records: Iterable[Any]) -> Receipt:
        self._place.check_attempts(self._split, self._job)
        if self._published() is not None:
            return Receipt(part, "", sum(1 for _ in records))
        name = WorkName(f"try-{self._job}-{secrets.token_hex(8)}", part)
        path = self._place.site.address
        count = write_part(path, records, self._split, self._mode, name, self._options)
        return Receipt(part, name.kind, count)

    def commit(self, receipts: Iterable[Receipt]) -> None:
        """Publish the parts in the order of their numbers."""
        receipts = sorted(receipts)
        if len({receipt.part for receipt in receipts}) < len(receipts):
            raise InvalidError(
                f"Two attempts at one part of {self._place.path} were both returned."
            )
        if (identity := self._identity()) and (published := self._published()) is not None:
            if published != sum(receipt.records for receipt in receipts):
                raise identity.refuse_reuse()
        elif receipts:
            self._publish(receipts)
        else:
            path = self._place.site.address
            write(path, [], self._split, mode=self._mode, job=self._job_name, **self._options)

    def _publish(self, receipts: list[Receipt]) -> None:
        place, names = self._place, [WorkName(kind, part) for part, kind, _ in receipts]
        with place.held():
            works = place.finished_parts(self._split, names)
            for name, receipt in zip(names, receipts, strict=True):
                shards = works[name].finished_shards() if name in works else []
                if not shards or sum(shard.trailer.records for shard in shards) != receipt.records:
                    raise StorageError(
                        f"Part {receipt.part} in {place.path} lacks records that a worker wrote "
                        "there, so nothing was published."
                    )
            delivery = Delivery.of(self._split, self._mode, works.values())
            self._in_doubt = True
            place.commit([delivery], list(works.values()), self._identity())
            self._in_doubt = False

    def end(self) -> None:
        """Remove the attempts that weren't published."""
        with suppress(OSError):
            self._place.end_attempts(self._split, self._job, self._in_doubt)
