import threading
import time
from itertools import count

import pytest
from support.chains import our_threads

import recordio
from recordio import PipeResult

pytestmark = pytest.mark.usefixtures("patient_close")

SOURCES = {
    "dataset": lambda: recordio.source(range(100)),
    "stream": lambda: recordio.stream(lambda: range(100)),
    "generator": lambda: (n for n in range(100)),
    "list": lambda: list(range(100)),
}


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(
    ("limit", "done", "exhausted"),
    [(0, 0, False), (10, 10, False), (110, 100, True), (None, 100, True)],
)
def test_a_limit_holds_across_threads(kind, limit, done, exhausted):
    processed, sunk = [], []
    result = recordio.pipe(
        SOURCES[kind](),
        sunk.append,
        threads=8,
        processor=lambda n: processed.append(n) or -n,
        limit=limit,
    )
    assert (result.count, result.exhausted) == (done, exhausted)
    assert sorted(processed) == list(range(done))
    assert sunk == [-n for n in range(done)]
    assert not our_threads()


@pytest.mark.parametrize("kind", ["dataset", "stream"])
def test_threaded_stages_chain_with_a_limit_between_them(kind, tmp_path):
    stage = SOURCES[kind]().map(lambda n: 2 * n, threads=4).limit(10)
    with recordio.Writer(tmp_path / "out") as writer:
        assert recordio.pipe(stage, writer, threads=3, processor=str) == PipeResult(10, False)
        writer.write("end")
    assert list(recordio.open(tmp_path / "out")) == [*map(str, range(0, 20, 2)), "end"]
    assert recordio.pipe(iter(stage)) == PipeResult(10, False)


def test_a_time_limit_ends_an_endless_source_and_drops_nothing_that_was_taken():
    source, sunk = count(), []
    result = recordio.pipe(
        source, sunk.append, threads=4, processor=lambda n: time.sleep(0.002) or n, time_limit=0.05
    )
    assert result == PipeResult(len(sunk), False)
    assert sunk == list(range(next(source)))
    assert recordio.pipe(count(), time_limit=0) == PipeResult(0, False)
    assert recordio.pipe(range(5), time_limit=1e6) == PipeResult(5, True)


def test_an_iterator_is_left_at_its_next_record():
    iterator, sunk = iter(recordio.source(range(25))), []
    results = [recordio.pipe(iterator, sunk.append, threads=8, limit=10) for _ in range(3)]
    assert results == [PipeResult(10, False), PipeResult(10, False), PipeResult(5, True)]
    assert sunk == list(range(25))


@pytest.mark.parametrize("failing", [None, "processor", "sink"])
def test_hooks_run_once_per_run_and_once_per_thread_even_on_failure(failing):
    events = []

    def setup():
        events.append("setup")
        return threading.get_ident()

    def process(n, thread):
        assert thread == threading.get_ident()
        return 1 / (n - 50) if failing == "processor" else n

    def run():
        recordio.pipe(
            range(100),
            lambda n: failing == "sink" and 1 / (n - 50),
            threads=4,
            processor=process,
            setup=setup,
            teardown=lambda thread: events.append(thread == threading.get_ident() and "teardown"),
            run_setup=lambda: events.append("start"),
            run_teardown=lambda: events.append("finish"),
        )

    if failing:
        with pytest.raises(ZeroDivisionError):
            run()
    else:
        run()
    assert (events[0], events[-1]) == ("start", "finish")
    assert sorted(events[1:-1]) == ["setup"] * 4 + ["teardown"] * 4
    assert not our_threads()


@pytest.mark.parametrize(
    ("arguments", "message"), [(("a/path",), "not a str"), (([1], "a/path"), "sink must be")]
)
def test_a_path_is_no_source_or_sink(arguments, message):
    with pytest.raises(recordio.Error, match=message):
        recordio.pipe(*arguments)
