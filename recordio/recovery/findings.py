"""Collects one shard's problems, and words them."""

from recordio.errors import CutShortError, ForeignFileError, UnsupportedError, complaint_of
from recordio.recovery.inventory import Member
from recordio.recovery.reports import Kind, Problem
from recordio.recovery.scanning import FrameRun
from recordio.recovery.shard_ends import ShardEnds

FAILS = "can't pass the checksums"


class Findings:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._problems: list[Problem] = []
        self._bad: tuple[int, int, int, str] | None = None
        """The latest bad records, which the next may join: first, count, offset, complaint."""
        self.records = 0
        """How many records the scan has passed, intact or not."""
        self.end = 0
        """Where the last intact frame ends."""

    def add(
        self,
        kind: Kind,
        complaint: str,
        count: int | None = 0,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        self._flush()
        member = self._member
        known = record is not None and member.position is not None
        position = (member.position or 0) + (record or 0) if known else None
        message = f"{member.path}: {complaint}."
        self._problems.append(
            Problem(kind, member.path, message, count, record, offset, member.split, position)
        )

    def whole_shard(self, kind: Kind, complaint: str) -> None:
        expected = self._member.expected
        if expected:
            complaint += f". It should hold {self._name(0, expected.num_examples)}"
        self.add(kind, complaint, expected.num_examples if expected else None, 0)

    def bad_records(self, first: int, count: int, offset: int, complaint: str) -> None:
        if self._bad and (sum(self._bad[:2]), self._bad[3]) == (first, complaint):
            self._bad = (self._bad[0], self._bad[1] + count, *self._bad[2:])
        elif count > 0:
            self._flush()
            self._bad = (first, count, offset, complaint)

    def reach(self, record: int) -> None:
        """No intact frame was found between the last one and this record."""
        self.bad_records(self.records, record - self.records, self.end, FAILS)
        self.records = record

    def pass_over(self, run: FrameRun, complaints: dict[int, str]) -> None:
        self.reach(run.first)
        for row in sorted(complaints):
            self.bad_records(run.first + row, 1, int(run.offsets[row]), complaints[row])
        self.records, self.end = run.first + len(run.offsets), run.end

    def problems(self) -> list[Problem]:
        self._flush()
        return self._problems

    def _flush(self) -> None:
        if self._bad:
            (first, count, offset, complaint), self._bad = self._bad, None
            text = f"{self._name(first, count)} at byte {offset} {complaint}"
            self.add("record", text, count, first, offset)

    def _name(self, first: int, count: int) -> str:
        if not count:
            return "no records"
        name = f"record {first}" if count == 1 else f"records {first} to {first + count - 1}"
        if self._member.position is None:
            return name
        start = self._member.position + first
        bounds = start if count == 1 else f"{start}:{start + count}"
        return f"{name} ({self._member.split}[{bounds}])"


def why_no_trailer(member: Member, shard: ShardEnds) -> tuple[Kind, str]:
    error = shard.trailer_error
    assert error
    said = complaint_of(error)
    if isinstance(error, UnsupportedError):
        return "unsupported", said
    if isinstance(error, ForeignFileError):
        return "foreign", said
    if not member.expected:
        return "cut" if isinstance(error, CutShortError) else "footer", said
    size = member.expected.size
    if shard.size < size:
        return "cut", f"it is cut short, to {shard.size:,} of {size:,} bytes"
    if shard.size > size:
        return "footer", f"it has grown from {size:,} bytes to {shard.size:,}"
    return "footer", "its trailer is damaged"
