"""`pipe`: draining a source into a sink."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from recordio.errors import InvalidTypeError
from recordio.pipeline.chain import Stream
from recordio.pipeline.constructors import stream
from recordio.pipeline.core.step import function_name
from recordio.pipeline.dataset import Dataset
from recordio.pipeline.iteration.iterators import PipelineIterator
from recordio.writing.origins import refuse_endless
from recordio.writing.writer import Writer


@dataclass(frozen=True)
class PipeResult:
    """How many records reached the sink, and whether the source ran out before any limit."""

    count: int
    exhausted: bool


def _unchanged(record: Any, *context: Any) -> Any:
    return record


def pipe(
    source: Iterable[Any],
    sink: Writer | Callable[[Any], Any] | None = None,
    *,
    threads: int | None = None,
    processor: Callable[..., Any] | None = None,
    limit: int | None = None,
    time_limit: float | None = None,
    setup: Callable[[], Any] | None = None,
    teardown: Callable[..., Any] | None = None,
    run_setup: Callable[[], Any] | None = None,
    run_teardown: Callable[[], Any] | None = None,
) -> PipeResult:
    """Pass each record through `processor` to `sink`, once and in order.

    Args:
        source: A dataset, a stream or any iterable. An iterator is left at its next record.
        sink: A `Writer`, which stays open, or a function. It runs on the caller's thread.
        threads: How many run `processor`. By default the caller's does.
        processor: Gets a record, and returns what the sink gets.
        limit: The most records to take.
        time_limit: Take no record later than this many seconds after the first.
        setup: Runs once on each thread. What it returns, unless it is None, is the last argument
            of `processor` and the only one of `teardown`.
        teardown: Runs once on each thread, at the end.
        run_setup: Runs once, before everything else.
        run_teardown: Runs once, after everything else, even if the run fails.
    """
    if not isinstance(source, Iterable) or isinstance(source, str | bytes | Mapping):
        raise InvalidTypeError(
            f"pipe() takes a dataset, a stream or other records, not a {type(source).__name__}."
        )
    if not (sink is None or isinstance(sink, Writer) or callable(sink)):
        raise InvalidTypeError(f"sink must be a Writer or a function, not {type(sink).__name__}.")
    hooks = {"processor": processor, "run_setup": run_setup, "run_teardown": run_teardown}
    for role, hook in hooks.items():
        if hook is not None:
            function_name(role, hook)
    if isinstance(sink, Writer) and limit is None and time_limit is None:
        refuse_endless(source)
    deliver = sink.write if isinstance(sink, Writer) else _unchanged if sink is None else sink
    chain = source if isinstance(source, Dataset | Stream) else stream(lambda: source)
    # The limits come before the threads, so that every record taken is also delivered.
    results = chain.limit(limit).time_limit(time_limit)
    function = _unchanged if processor is None else processor
    results = results.map(function, threads=threads, setup=setup, teardown=teardown)
    count = 0
    with ExitStack() as stack:
        if run_setup is not None:
            run_setup()
        if run_teardown is not None:
            stack.callback(run_teardown)
        iterator = iter(results)
        stack.enter_context(iterator)
        for result in iterator:
            deliver(result)
            count += 1
    cut_short = isinstance(source, PipelineIterator) and not source.exhausted
    return PipeResult(count, iterator.exhausted and not cut_short)
