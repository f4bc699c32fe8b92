"""Small writing jobs for a simulated disk, each with the way that a user would recover it."""

import os
import warnings
from contextlib import suppress

import recordio
from recordio.reading.rio_catalog import read_index
from recordio.storage.site import LocalSite

OLD = [b"old %d" % n for n in range(3)]
NEW = [b"new %d " % n * 9 for n in range(5)]
OTHER = [b"other split"]


def published(path):
    """The records of each split, read with every check."""
    if not os.path.exists(f"{path}/index.json"):
        return {}
    splits = recordio.info(path).splits
    return {name: list(recordio.open(path, name, threads=1)) for name in splits}


class Job:
    """Notes in `run` say what has been promised: started, flushed (a count), part<k>, done."""

    def __init__(self, mode, **options):
        self.mode = mode
        self.options = {"shard_records": 2, "threads": 1, **options}
        self.before = {} if mode == "create" else {"train": OLD, "test": OTHER}
        self.after = {**self.before, "train": OLD + NEW if mode == "append" else NEW}

    def prepare(self, path):
        for split, records in self.before.items():
            recordio.write(path, records, split, **self.options)

    def check(self, path, promises):
        """Judge what an accident has left, then finish the job and judge that."""
        found = published(path)
        assert found in ([self.after] if promises.get("done") else [self.before, self.after])
        self.recover(path, promises, found == self.after, lambda **promises: None)
        self.check_finished(path)

    def check_finished(self, path):
        assert published(path) == self.after
        shards = [s.filename for v in recordio.info(path).splits.values() for s in v.shards]
        names = {"index.json", *map(os.path.basename, shards)}
        assert set(os.listdir(path)) - {".work"} == names


class Write(Job):
    def run(self, path, note, mode=None, flushed=0):
        with recordio.Writer(path, mode=mode or self.mode, **self.options) as writer:
            assert writer.resumed >= flushed
            note(started=True)
            for number in range(writer.resumed, len(NEW)):
                writer.write(NEW[number])
                if number in (0, 2):
                    writer.flush()
                    note(flushed=number + 1)
        note(done=True)

    def recover(self, path, promises, visible, note):
        # Nothing on disk need tell of a writer that never started, so the user starts it again.
        started = promises.get("started") or self.mode == "create"
        self.run(path, note, "resume" if started else self.mode, promises.get("flushed", 0))


class Parts(Job):
    SHARES = (NEW[:3], NEW[3:])

    def run(self, path, note):
        self.recover(path, {}, False, note)

    def recover(self, path, promises, visible, note):
        if visible:
            return tidy(path)
        for part, records in enumerate(self.SHARES):
            state = promises.get(f"part{part}")
            if state != "finished":
                mode = "resume" if state else self.mode
                with recordio.Writer(path, mode=mode, part=part, **self.options) as writer:
                    note(**{f"part{part}": "started"})
                    writer.write_many(records[writer.resumed :])
                note(**{f"part{part}": "finished"})
        recordio.commit(path, parts=2)
        return note(done=True)


class WriteParts(Job):
    def run(self, path, note):
        recordio.write_parts(path, list, Parts.SHARES, mode=self.mode, processes=1, **self.options)
        note(done=True)

    def recover(self, path, promises, visible, note):
        return tidy(path) if visible else self.run(path, note)


class Merge(WriteParts):
    def __init__(self, mode, sources):
        super().__init__(mode)
        self.inputs = [sources / "a", sources / "b"]
        for source, records in zip(self.inputs, Parts.SHARES, strict=True):
            recordio.write(source, records, mode="overwrite")

    def run(self, path, note):
        recordio.merge(path, self.inputs, mode=self.mode)
        note(done=True)


class RepeatedParts(Job):
    """Run again after any accident, and once more on purpose after it has returned."""

    def run(self, path, note):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*could not be removed")
            with suppress(RuntimeWarning):
                recordio.write_parts(path, list, [NEW], mode=self.mode, processes=1, **self.options)
                note(done=True)

    def check(self, path, promises):
        found = published(path)
        assert found in ([self.after] if promises.get("done") else [self.before, self.after])
        # Once its note is gone it has as good as returned. That is its very last step.
        returned = found == self.after and not list(path.rglob("*job-*.json"))
        repeats = returned or promises.get("done")
        generation = read_index(LocalSite(path))[0].generation + bool(
            repeats or found == self.before
        )
        self.run(path, lambda **promises: None)
        again = NEW if repeats and self.mode == "append" else []
        assert published(path) == {**self.after, "train": self.after["train"] + again}
        assert read_index(LocalSite(path))[0].generation == generation


class Lone(Job):
    def __init__(self):
        super().__init__("overwrite")

    def prepare(self, path):
        recordio.write(f"{path}/one.rio", OLD)

    def run(self, path, note):
        recordio.write(f"{path}/one.rio", NEW, mode="overwrite")
        note(done=True)

    def check(self, path, promises):
        found = list(recordio.open(f"{path}/one.rio"))
        assert found in ([NEW] if promises.get("done") else [OLD, NEW])
        self.run(path, lambda **promises: None)
        assert list(recordio.open(f"{path}/one.rio")) == NEW
        assert os.listdir(path) == ["one.rio"]


def tidy(path):
    """Any later writer clears up after a commit, even one that is then refused."""
    with suppress(FileExistsError):
        recordio.Writer(path)
