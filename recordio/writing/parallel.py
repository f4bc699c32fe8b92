"""`write_parts`: one part for each input, on several processes."""

import hashlib
import multiprocessing
import os
import pathlib
import pickle
import signal
import threading
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, Unpack

from recordio.arguments import one_of, thread_count, usable_cores, whole_number
from recordio.errors import InvalidTypeError, StorageError, storage_errors
from recordio.format.names import check_split_name
from recordio.progress import progress_bar
from recordio.reading.paths import Path, absolute
from recordio.storage import durable
from recordio.storage.urls import is_url
from recordio.writing.folder import Folder, locked, sole_run
from recordio.writing.options import COMMIT_MODES, CommitMode, WriteOptions
from recordio.writing.parts import commit, discard_parts, finished_parts
from recordio.writing.publishing import refuse_existing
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
            (path, split, mode, part, fn, inputs[part], labels[part], options)
            for part in range(len(inputs))
            if part not in done
        ]
        run_tasks(_write_part, tasks, processes, "Writing" if progress else None)

    if is_url(path):
        from recordio.writing.remote_folder import RemoteFolder
        from recordio.writing.remote_parts import commit_parts, keep_labelled

        remote = RemoteFolder(path, options.get("storage_options"))
        remote.existing(split, mode)
        run_all_but(keep_labelled(remote, split, labels))
        return commit_parts(remote, split, len(inputs), mode)
    with locked(path) as folder:
        if split in folder.splits() and mode == "create":
            raise refuse_existing(path, split)
    with sole_run(path, split, "write_parts"):
        done = {
            part
            for part, workspace in finished_parts(path, split).items()
            if part < len(labels) and _read_label(workspace.label_path) == labels[part]
        }
        discard_parts(path, split, keep=done)
        run_all_but(done)
        return commit(path, split, parts=len(inputs), mode=mode)


def run_tasks(
    function: Callable[..., Any], tasks: list[tuple[Any, ...]], processes: int, label: str | None
) -> None:
    """Call `function(*task)` for each task. With a label, show a progress bar."""
    if min(processes, len(tasks)) <= 1:
        with progress_bar(label or "", len(tasks), label is not None) as advance:
            for task in tasks:
                function(*task)
                advance(1)
        return
    alarm, trigger = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        min(processes, len(tasks)), initializer=_exit_with_parent, initargs=(alarm,)
    )
    with alarm, trigger:
        try:
            _gather(pool, function, tasks, label)
        except BaseException:
            trigger.send_bytes(b"stop")  # after Ctrl-C, don't wait for tasks that may take hours
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _gather(
    pool: ProcessPoolExecutor,
    function: Callable[..., Any],
    tasks: list[tuple[Any, ...]],
    label: str | None,
) -> None:
    try:
        # Submitted first, so that the processes fork before the bar starts its thread.
        futures = [pool.submit(function, *task) for task in tasks]
        with progress_bar(label or "", len(tasks), label is not None) as advance:
            for future in as_completed(futures):
                future.result()
                advance(1)
    except BrokenProcessPool as error:
        raise StorageError(
            "A writing process died, perhaps for lack of memory. Run again to finish the rest."
        ) from error
    except Exception:
        pool.shutdown(cancel_futures=True)  # tasks under way may finish, to spare the rerun
        raise


def _exit_with_parent(alarm: Connection) -> None:
    """An orphan would hold its part's lock, and so block the rerun."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            wait([parent.sentinel, alarm])
            os._exit(1)

    # The parent answers Ctrl-C. Unlike SIG_IGN, this isn't passed on to programs that a task runs.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=watch, daemon=True).start()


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
    # Losing the label only costs a rerun, so it isn't synced.
    with storage_errors(path):
        file = durable.Appender(Folder(path).workspace(split, "part", part).label_path)
        file.append(label.encode())
        file.close()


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


def _read_label(path: str) -> str | None:
    return pathlib.Path(path).read_text("latin-1") if os.path.isfile(path) else None
