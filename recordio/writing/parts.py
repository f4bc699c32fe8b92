"""Publishing a split that was written as numbered parts."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from recordio.arguments import one_of, whole_number
from recordio.errors import InvalidError, NotFoundError
from recordio.ondisk.names import WORK_FOLDER, check_split_name
from recordio.storage.paths import Path
from recordio.writing.job_identity import Identity, checked_job
from recordio.writing.options import COMMIT_MODES, CommitMode
from recordio.writing.part_sets import hold_the_same
from recordio.writing.place import Parts, Place
from recordio.writing.places import place_of
from recordio.writing.request import array_kind
from recordio.writing.workspace import Plan


def commit(
    path: Path,
    split: str = "train",
    *,
    parts: int,
    mode: CommitMode | None = None,
    storage_options: Mapping[str, Any] | None = None,
    job: str | None = None,
) -> int:
    """Publish parts 0 to `parts` - 1 of a split, in order, and return their record count.

    Each must have been finished by a `Writer(path, split, part=k)`, with the same `job` name if it
    has one. The mode is by default the one that the parts were written in. After a kill, call it
    again: the parts are published once.
    """
    split, count = check_split_name(split), whole_number("parts", parts, least=1)
    one_of("mode", mode, (*COMMIT_MODES, None))
    place, kind = place_of(path, storage_options), array_kind(job := checked_job(job))
    if place.site.is_folder() is False:
        raise NotFoundError(f"{place.path} doesn't exist, so it has no parts to commit.")
    identity = Identity(place, "commit", job, [split])
    with identity.running() as outcome:
        names = [name for name in place.work_names(split) if name.kind == kind]
        works = {name.number: work for name, work in place.finished_parts(split, names).items()}
        if outcome and not names:
            return outcome.records[split]
        _check_parts(place, split, kind, count, [name.number for name in names], works)
        chosen = [Parts(split, commit_mode(mode, (work.plan for work in works.values())), names)]
        if not outcome or not hold_the_same(place, chosen, outcome):
            if outcome and job:
                raise identity.refuse_reuse()
            return place.publish_parts(chosen, identity)[split]
        place.discard(split, names)  # the whole array was run again
        return outcome.records[split]


def _check_parts(
    place: Place, split: str, kind: str, count: int, begun: list[int], finished: Collection[int]
) -> None:
    """Refuse a commit unless the parts are 0 to `count` - 1, and all are finished."""
    if extra := [part for part in begun if part >= count]:
        raise InvalidError(
            f"Split {split!r} of {place.path} also has the parts {extra!s:.200}, which a commit "
            f"of {count} would leave out. If they are stale, remove each one's {split}@{kind}-N "
            f"from {place.path}/{WORK_FOLDER}."
        )
    if len(finished) < count:
        missing = [part for part in range(min(count, len(finished) + 50)) if part not in finished]
        raise InvalidError(
            f"Can't commit split {split!r} of {place.path}: {count - len(finished)} of {count} "
            f"parts are not finished: {missing!s:.200}."
        )


def commit_mode(mode: str | None, plans: Iterable[Plan]) -> str:
    modes = {mode or plan.mode for plan in plans}
    if len(modes) > 1:
        raise InvalidError(f"The parts were written in the modes {sorted(modes)}. Name one.")
    return modes.pop()
