"""Random histories of jobs that are killed and run again, judged against a list of records.

python histories.py FOLDER SEED...     runs them in folders, and kills with SIGKILL
"""

import itertools
import os
import random
import signal
import sys
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import recordio

TOOLS = ("write", "write", "Writer", "array", "write_parts", "convert", "merge")


@dataclass
class Job:
    tool: str
    mode: str
    name: str | None
    records: list
    has_work: bool = False
    """Whether a writer of it was started, and nothing has discarded its work since."""


class History:
    """`attempt(call, moment)` makes a call, kills it at that moment, and says if it returned."""

    def __init__(self, path, sources, attempt, seed, storage_options=None, named=True):
        self.path, self.sources, self.attempt = path, Path(sources), attempt
        self.random, self.named = random.Random(seed), named
        self.store = {"storage_options": storage_options}
        self.model, self.pending, self.log, self.seen = [], [], [], Counter()
        self.numbers = itertools.count()

    def stored(self):
        try:
            return list(recordio.open(self.path, "train", threads=1, **self.store))
        except FileNotFoundError:
            return []

    def play(self, steps):
        recordio.write(self.path, ["first"], **self.store)
        self.model = ["first"]
        for _ in range(steps):
            if self.pending and self.random.random() < 0.45:
                self.step(self.pending.pop(self.random.randrange(len(self.pending))), again=True)
            else:
                self.step(self.new_job(), again=False)
        while self.pending:
            self.step(self.pending.pop(), again=True, may_die=False)
        assert not recordio.verify(self.path, progress=False, **self.store).problems

    def new_job(self):
        number, tool = next(self.numbers), self.random.choice(TOOLS)
        # These can't see their records, so only a name tells them from others of their kind.
        if not self.named and tool in ("Writer", "array"):
            tool = "write"
        named = self.named and (tool in ("Writer", "array") or self.random.random() < 0.25)
        mode = "append" if self.random.random() < 0.8 else "overwrite"
        records = [f"{number}.{n}" for n in range(self.random.randint(2, 5))]
        source = self.sources / str(number)
        if tool == "merge":
            recordio.write(source, records, shard_records=3)
        elif tool == "convert":
            self.sources.mkdir(exist_ok=True)
            source.with_suffix(".jsonl").write_text("".join(f'"{r}"\n' for r in records))
        return Job(tool, mode, f"job {number}" if named else None, records)

    def step(self, job, again, may_die=True):
        is_stored = job.records[0] in self.model
        moment = self.random.random() if may_die and self.random.random() < 0.7 else None
        self.log.append((job.tool, job.mode, job.name, job.records, again, moment))
        started = self.sources / "started"
        self.sources.mkdir(exist_ok=True)
        started.write_text("")
        returned = self.attempt(partial(self.run, job, again, is_stored, started), moment)
        mode = started.read_text()
        if mode == "overwrite" and not job.name and job.tool == "write":
            for other in self.pending:
                other.has_work = other.has_work and bool(other.name)
        job.has_work = job.has_work or bool(mode)

        after = self.model + job.records if job.mode == "append" else job.records
        after, found = self.model if is_stored else after, self.stored()
        allowed = [after] if returned else [self.model, after]
        assert found in allowed, f"{found} is none of {allowed}, after {self.log}"
        if not returned:
            self.pending.append(job)
            self.seen[job.tool, "killed after its commit" if found != self.model else "killed"] += 1
        if found != self.model:
            job.has_work = False
        self.model = found

    def run(self, job, again, is_stored, started):
        """The job's call, as the docs advise it."""
        options = {**self.store, **({"job": job.name} if job.name else {})}
        source = self.sources / job.records[0].partition(".")[0]
        halves = [job.records[:1], job.records[1:]]
        call = {"mode": job.mode, "progress": False, **options}
        if job.tool == "write_parts":
            count = recordio.write_parts(self.path, list, halves, processes=1, **call)
        elif job.tool == "convert":
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The sources or options have changed")
                count = recordio.convert(f"{source}.jsonl", self.path, processes=1, **call)["train"]
        elif job.tool == "merge":
            count = recordio.merge(self.path, [source], **call)
        elif job.tool == "array":
            for part, records in enumerate(halves):
                recordio.write(self.path, records, mode=job.mode, part=part, **options)
            count = recordio.commit(self.path, parts=2, **options)
        else:
            count = self.resume(job, is_stored, options) if again else None
            if count is None:
                count = self.write(job, job.mode, options, started)
        assert count == len(job.records)

    def resume(self, job, is_stored, options):
        """None if the job must be run in its own mode."""
        if not (job.has_work or is_stored or job.name):
            return None
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Resuming ")
                warnings.filterwarnings("ignore", ".* already has these records")
                return self.write(job, "resume", options, None)
        except (ValueError, FileExistsError, RuntimeWarning):
            # With no name, it may be asked to choose, but only if another job has left work.
            rivals = any(tool == "write" and not name and records != job.records
                         for tool, _, name, records, _, _ in self.log)  # fmt: skip
            if is_stored or (job.has_work and (job.name or not rivals)):
                raise
            return None

    def write(self, job, mode, options, started):
        def records():
            if started:
                started.write_text(mode)
            yield from job.records

        if job.tool == "write":
            return recordio.write(self.path, records(), mode=mode, shard_records=2, **options)
        with recordio.Writer(self.path, mode=mode, shard_records=2, **options) as writer:
            for record in itertools.islice(records(), writer.resumed, None):
                writer.write(record)
                writer.flush()
        return len(job.records)


CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "open")


def killed_at(call, folder, number, after_commit=False):
    """Makes the call in a child process, and kills that at one of its uses of `folder`.

    They are counted from the start, or from the change of the index. Says if the call returned.
    """
    if not (child := os.fork()):
        left, counting = number, not after_commit

        def watch(event, arguments):
            nonlocal left, counting
            if event not in CHANGES or left is None:
                return
            name = str(arguments[0])
            if os.path.isabs(name) and not name.startswith(str(folder)):
                return
            if counting and (left := left - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            counting = counting or (event == "os.rename" and arguments[1].endswith("/index.json"))
            if event == "os.remove" and "/.work/job-" in name:
                left = None  # a job that doesn't append is over once its note is gone

        sys.addaudithook(watch)
        try:
            call()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), "the job failed"
    return status == 0


def play_in_folder(folder, seed, steps=14, named=True):
    path = Path(folder, str(seed), "data")

    def attempt(call, moment):
        if moment is None:
            call()
            return True
        late = moment > 0.6
        return killed_at(call, path, int((moment - 0.6) * 40 if late else moment * 130), late)

    path.parent.mkdir(parents=True)
    history = History(path, path.with_name("sources"), attempt, seed, named=named)
    history.play(steps)
    return history.seen


def without_syncs():
    """A kill loses nothing that was written, so they would only cost time."""
    from recordio.storage import durable

    durable._sync = lambda descriptor: None


if __name__ == "__main__":
    without_syncs()
    _ = recordio.write, recordio.write_parts, recordio.convert, recordio.merge  # imported only once
    seen = sum((play_in_folder(sys.argv[1], int(seed)) for seed in sys.argv[2:]), Counter())
    print(*(f"{tool} {what}" for tool, what in seen), sep="\n")
