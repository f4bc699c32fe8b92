"""`write_parts`: one part for each input, on several processes."""

import hashlib
import pickle
from collections.abc import Callable, Container, Iterable
from contextlib import closing
from functools import partial
from typing import Any, TypeVar, Unpack

from recordio.arguments import one_of, thread_count, usable_cores, whole_number
from recordio.errors import InvalidTypeError
from recordio.format.names import check_split_name
from recordio.progress import progress_bar
from recordio.reading.paths import Path, absolute
from recordio.storage.urls import is_url
from recordio.writing.folder import Folder, locked, sole_run
from recordio.writing.options import COMMIT_MODES, CommitMode, WriteOptions
from recordio.writing.parts import commit, keep_labelled
from recordio.writing.publishing import refuse_existing
from recordio.writing.running import Workers
from recordio.writing.writer import ShardOptions, write

Input = TypeVar("Input")


def write_parts(
    path: Path,
    fn: Callable[[Input], Iterable[Any]],
    inputs: Iterable[Input],
    split: str = "train",
    *,
    mode: CommitMode = "create",
    processes: int | None = None,
    progress: bool = True,
    **options: Unpack[ShardOptions],
) -> int:
    """Write the records of `fn(input)` for each input, in order, and return their count.

    The inputs are shared among `processes` (by default one per core), and one commit publishes all.
    After a failure or a kill, the same call again runs only the inputs that weren't finished.
    The other options are `Writer`'s.
    """
    path, inputs = path if is_url(path) else absolute(path), list(inputs)
    one_of("mode", mode, COMMIT_MODES)
    processes = usable_cores() if processes is None else whole_number("processes", processes, 1)
    # A mistake in the options must show before any finished part is discarded.
    shaping: dict[str, Any] = {**options}
    thread_count(shaping.pop("threads", None))
    shaping.pop("storage_options", None)
    if unknown := shaping.keys() - WriteOptions._fields:
        raise InvalidTypeError(f"write_parts has no option {min(unknown)!r}.")
    labels = _labels(fn, inputs, [mode, WriteOptions.checked(**shaping).summary()])
    check_split_name(split)
    if not inputs:
        return write(path, [], split, mode=mode, **options)

    options = {"threads": 1, **options} if processes > 1 else options

    def run_all_but(done: Container[int]) -> None:
        tasks = [
            partial(_write_part, path, split, mode, part, fn, inputs[part], labels[part], options)
            for part in range(len(inputs))
            if part not in done
        ]
        with (
            closing(Workers(tasks, processes, "usual")) as workers,
            progress_bar("Writing", len(tasks), progress) as advance,
        ):
            # Tasks under way may finish, to spare the rerun.
            workers.run(lambda number, share, records: advance(share == 1), patient=True)

    if is_url(path):
        from recordio.writing import remote_parts
        from recordio.writing.remote_folder import RemoteFolder

        remote = RemoteFolder(path, options.get("storage_options"))
        remote.existing(split, mode)
        run_all_but(remote_parts.keep_labelled(remote, split, labels))
        return remote_parts.commit_parts(remote, split, len(inputs), mode)
    with locked(path) as folder:
        if split in folder.splits() and mode == "create":
            raise refuse_existing(path, split)
    with sole_run(path, split, "write_parts"):
        run_all_but(keep_labelled(path, split, labels))
        return commit(path, split, parts=len(inputs), mode=mode)


def _write_part(
    path: str,
    split: str,
    mode: CommitMode,
    part: int,
    function: Callable[[Any], Iterable[Any]],
    value: Any,
    label: str,
    options: ShardOptions,
) -> None:
    try:
        write(path, function(value), split, mode=mode, part=part, **options)
    except Exception as error:
        error.add_note(f"This happened in part {part}, for the input {value!r:.200}.")
        raise
    if is_url(path):
        from recordio.writing.remote_folder import RemoteFolder
        from recordio.writing.remote_parts import label_part

        label_part(RemoteFolder(path, options.get("storage_options")), split, part, label)
        return
    Folder(path).workspace(split, "part", part).save_label(label)


def _labels(function: Callable[..., Any], inputs: list[Any], settings: Any) -> list[str]:
    """A digest of what decides each part. The pickles are only hashed, never stored."""
    try:
        shared = hashlib.sha256(pickle.dumps((function, settings))).digest()
        return [hashlib.sha256(shared + pickle.dumps(value)).hexdigest() for value in inputs]
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidTypeError(
            f"The function and its inputs go to other processes, so they must pickle: {error}. "
            "Define the function at the top level of a module."
        ) from None
