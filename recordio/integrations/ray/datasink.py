"""Writing: a part for each task, and one commit."""

from collections.abc import Iterable
from typing import Any, Unpack

import ray

from recordio.arguments import one_of, whole_number
from recordio.errors import InvalidError, InvalidTypeError, StorageError
from recordio.integrations.ray.blocks import block_records
from recordio.ondisk.names import SHARD_SUFFIX, check_split_name
from recordio.storage.paths import Path, plain_path, portable
from recordio.storage.urls import redact
from recordio.writing.attempts import Attempts, Receipt
from recordio.writing.job_identity import checked_job
from recordio.writing.options import COMMIT_MODES, CommitMode, WriteOptions
from recordio.writing.writer import ShardOptions


class Datasink(ray.data.Datasink):
    """One split, for `Dataset.write_datasink`. It appears whole or not at all.

    A task that is killed or run again neither loses nor repeats a record.

    Args:
        path: The dataset's folder, which every machine must share.
        split: The split's name.
        mode: What to do if the split exists, as for `Writer`.
        column: Store this column's values as the records, in place of each row's dict.
        min_rows_per_part: Gather small blocks into tasks of this many rows. Each task's part is at
            least one shard.
        job: A name for this job. Once it is published, running it again adds nothing.
        options: `Writer`'s `shard_size`, `compression`, `metadata` and so on.
    """

    def __init__(
        self,
        path: Path,
        split: str = "train",
        *,
        mode: CommitMode = "create",
        column: str | None = None,
        min_rows_per_part: int | None = None,
        job: str | None = None,
        **options: Unpack[ShardOptions],
    ) -> None:
        path = portable(plain_path(path))
        if redact(path).endswith(SHARD_SUFFIX):
            raise InvalidError(
                f"{redact(path)} would be one lone shard. Name a folder: one without .rio."
            )
        for name in sorted(options.keys() - ShardOptions.__annotations__.keys()):
            raise InvalidTypeError(f"Datasink has no option {name!r}.")
        given: dict[str, Any] = {name: options.get(name) for name in WriteOptions._fields}
        WriteOptions.checked(**given)  # here, rather than in every task
        options = {"threads": 1, **options}  # Ray gives a task one core
        mode = one_of("mode", mode, COMMIT_MODES)
        self._attempts = Attempts(path, check_split_name(split), mode, options, checked_job(job))
        self._column = column
        self._min_rows = min_rows_per_part
        if min_rows_per_part is not None:
            self._min_rows = whole_number("min_rows_per_part", min_rows_per_part, least=1)

    def get_name(self) -> str:
        return "Recordio"

    @property
    def min_rows_per_write(self) -> int | None:
        return self._min_rows

    def on_write_start(self, schema: Any = None) -> None:
        self._attempts.begin()

    def write(self, blocks: Iterable[Any], ctx: Any) -> Receipt:
        records = (record for block in blocks for record in block_records(block, self._column))
        return self._attempts.write(ctx.task_idx, records)

    def on_write_complete(self, write_result: Any) -> None:
        receipts: list[Receipt] = write_result.write_returns
        written = sum(receipt.records for receipt in receipts)
        if written != write_result.num_rows:
            raise StorageError(
                f"Ray passed on {write_result.num_rows} rows, but its tasks report {written}, so "
                "nothing was published."
            )
        self._attempts.commit(receipts)
        self._attempts.end()

    def on_write_failed(self, error: Exception) -> None:
        self._attempts.end()
