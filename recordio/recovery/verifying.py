"""`verify` for our own shards."""

import os
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import closing

import numpy as np

from recordio.errors import CorruptionError, ReplacedError, StorageError
from recordio.ondisk.shard import Trailer
from recordio.progress import progress_bar
from recordio.recovery.findings import Findings, why_no_trailer
from recordio.recovery.inventory import Inventory, Member, ShardFolder, is_expected, take_inventory
from recordio.recovery.records import RecordChecker, usable_decompressor
from recordio.recovery.reports import Kind, Problem, VerifyReport
from recordio.recovery.scanning import Scanner
from recordio.recovery.shard_ends import Digest, ShardEnds
from recordio.recovery.shard_order import arrange
from recordio.runtime.threads import SpareThreads


def verify_shards(place: ShardFolder, quick: bool, threads: int, progress: bool) -> VerifyReport:
    inventory = take_inventory(place)
    members = inventory.members
    total = len(members) if quick else sum(_size(place, member) for member in members)
    with (
        progress_bar("Verifying", total, progress) as advance,
        closing(_Verifier(place, inventory, quick, threads, advance)) as verifier,
    ):
        results = verifier.check_all()
    problems = inventory.problems + [problem for _, found in results for problem in found]
    notes = []
    if inventory.splits is not None:
        named = {member.path for member in members}
        notes = [_stray(place, inventory, path) for path in place.files if path not in named]
        gone = any(problem.kind == "missing" for problem in problems)
        if gone and take_inventory(place).members != members:
            raise ReplacedError(f"{place.path} was changed while it was verified. Run it again.")
    elif place.is_folder:
        problems += arrange(place).doubts
    return VerifyReport(place.path, len(members), sum(n for n, _ in results), problems, notes)


def _size(place: ShardFolder, member: Member) -> int:
    if member.expected:
        return member.expected.size
    shard = place.remains(member.path)
    return shard.size if shard else 0


def _stray(place: ShardFolder, inventory: Inventory, path: str) -> Problem:
    shard = place.remains(path)
    kind: Kind = "stray"
    complaint = "the index doesn't name it, so readers ignore it"
    if shard and shard.header:
        description = shard.header.description
        split = next((s for s in inventory.splits or () if s.name == description.split), None)
        if not split or description.generation > split.generation:
            complaint += ". It seems newer than the index, which may be an old copy"
        elif description.generation < split.base:
            kind = "stale"
            complaint += f". It is left from before {split.name!r} was overwritten"
    return Problem(kind, path, f"{path}: {complaint}.")


class _Verifier:
    def __init__(
        self,
        place: ShardFolder,
        inventory: Inventory,
        quick: bool,
        threads: int,
        advance: Callable[[int], None],
    ) -> None:
        self._place, self._members = place, inventory.members
        self._quick, self._threads, self._show_progress = quick, threads, advance
        self._by_digest = {m.expected.digest: m for m in self._members if m.expected}
        self._generations = {split.name: split.generation for split in inventory.splits or ()}
        self._results: dict[int, tuple[int, list[Problem]]] = {}
        self._pool = SpareThreads(threads, "recordio-verify")
        self._stopping = False

    def check_all(self) -> list[tuple[int, list[Problem]]]:
        """Each member's record count and problems."""
        numbers = iter(range(len(self._members)))

        def work() -> None:
            for number in numbers:
                self._advance(self._quick)
                self._results[number] = self._check(self._members[number])

        helpers = [self._pool.submit(work) for _ in self._members[1 : self._threads]]
        work()
        for helper in filter(None, helpers):
            helper.result()
        return [self._results[number] for number in range(len(self._members))]

    def close(self) -> None:
        self._stopping = True
        self._pool.stop()

    def _advance(self, amount: int) -> None:
        if self._stopping:  # Ctrl-C must not wait for the end of a shard
            raise CancelledError
        self._show_progress(amount)

    def _share(self) -> int:
        """Threads for each shard: more than one once there are too few shards to go round."""
        return max(1, self._threads // max(1, len(self._members) - len(self._results)))

    def _check(self, member: Member) -> tuple[int, list[Problem]]:
        findings = Findings(member)
        records = member.expected.num_examples if member.expected else 0
        try:
            shard = self._place.remains(member.path)
            if not shard:
                findings.whole_shard("missing", "it is missing")
            elif not shard.trailer:
                findings.whole_shard(*why_no_trailer(member, shard))
            elif member.expected and not is_expected(shard, member.expected, not self._quick):
                findings.whole_shard(*self._impostor(member, shard.trailer))
            else:
                records = shard.trailer.records
                self._check_footer(member, shard, shard.trailer, findings)
                if not self._quick:
                    self._check_content(member, shard, shard.trailer, findings)
        except (CorruptionError, ReplacedError, StorageError) as error:
            findings.whole_shard("missing", f"it can't be read: {error.reason.rstrip('.')}")
        return records, findings.problems()

    def _impostor(self, member: Member, trailer: Trailer) -> tuple[Kind, str]:
        description = trailer.header.description
        other = self._by_digest.get(trailer.digest)
        if other and other.path != member.path:
            return "swapped", f"it is the shard that belongs at {os.path.basename(other.path)}"
        if other:
            return "index", "its digest is the one in the index, but its counts are not"
        generation = self._generations[member.split or ""]
        if description.split == member.split and description.generation < generation:
            return "stale", f"it is an older shard, of generation {description.generation}"
        return "swapped", (
            f"it is not the shard that the index names, but one of {trailer.records:,} records "
            f"written for {description.split!r}, with the digest {trailer.digest[:16]}"
        )

    def _check_footer(
        self, member: Member, shard: ShardEnds, trailer: Trailer, findings: Findings
    ) -> None:
        if member.expected and trailer.digest != member.expected.digest:
            findings.whole_shard("digest", "its stored digest is damaged, so readers refuse it")
        if trailer.records and member.codec not in (None, trailer.header.description.codec):
            findings.add("index", f"its codec is not {member.codec!r}, as the index says")
        if not shard.offsets_hold:
            at = trailer.frames_end
            findings.add("footer", f"its offsets, from byte {at}, fail their checksum", offset=at)

    def _check_content(
        self, member: Member, shard: ShardEnds, trailer: Trailer, findings: Findings
    ) -> None:
        header, description = trailer.header, trailer.header.description
        if not shard.front_header:
            findings.add("header", "its header is damaged; its records can be read", offset=0)
        elif shard.front_header != header:
            findings.add("header", "its header and its footer disagree", offset=0)
        decompressor = usable_decompressor(shard.dictionary()) if description.compression else None
        is_readable = bool(decompressor or not description.compression)
        if not is_readable:
            findings.whole_shard("dictionary", f"its dictionary, at byte {header.size}, is damaged")
        checker = RecordChecker(description.codec, description.salt, decompressor)
        findings.end = header.frames_start
        with closing(Digest(shard, self._advance, self._share)) as digest:
            scanner = Scanner(shard, digest.read)
            for run in scanner.runs(header.frames_start, description.salt, trailer.records):
                complaints = checker.complaints(run, self._share()) if is_readable else {}
                misplaced = run.offsets != shard.offsets(run.first, len(run.offsets))
                for row in np.flatnonzero(misplaced).tolist():
                    complaints[row] = "can't be reached by the offsets in the footer"
                findings.pass_over(run, complaints)
            findings.reach(trailer.records)
            # Any other damage explains a wrong digest.
            if digest.finish() != trailer.digest and not findings.problems():
                findings.add("digest", "it doesn't match its digest, though its records pass")
