"""`reindex`: a new index from the shards themselves."""

import os

from recordio.errors import ExistsError, NotFoundError
from recordio.ondisk.index import INDEX_NAME, SplitEntry, shard_entry
from recordio.recovery.findings import Findings, why_no_trailer
from recordio.recovery.inventory import Member, shard_folder, take_inventory
from recordio.recovery.reports import Problem, ReindexReport
from recordio.recovery.shard_order import Candidate, arrange, without_leftovers
from recordio.storage import durable
from recordio.storage.resolving import local_sites
from recordio.writing.local.folder import locked


def reindex_folder(path: str, force: bool) -> ReindexReport:
    index_path = os.path.join(path, INDEX_NAME)
    place = shard_folder(local_sites(path))
    if not place.files:
        raise NotFoundError(f"{path} has no shards to index.")
    old = take_inventory(place)
    if old.splits is not None and not force:
        raise ExistsError(f"{index_path} is sound. To replace it all the same, use force.")

    index_lost = old.splits is None
    place, notes = without_leftovers(place) if index_lost else (place, [])
    arrangement = arrange(place)
    problems, notes = arrangement.doubts, notes + arrangement.notes
    known = old.metadata
    names = dict.fromkeys([*known, *arrangement.splits])
    entries = [_entry(arrangement.splits.get(name, []), problems) for name in names]
    splits = [entry for entry in entries if entry]
    for split in splits:
        split.metadata.update(known.get(split.name, {}))
    if len(splits) > 1 and not known:
        message = f"{path}: the order of the splits, which `all` follows, is by the files' times."
        notes.append(Problem("index", index_path, message))

    written = bool(splits) and (force or not problems)
    if written:
        with locked(path, index_lost) as folder:
            if shard_folder(local_sites(path)).files != place.files:
                raise ExistsError(f"{path} was changed while it was being read. Run this again.")
            if os.path.lexists(index_path):
                notes.append(_keep_copy(index_path, os.path.join(folder.work, "scratch")))
            folder.write_index(splits)
    counts = {split.name: sum(entry["records"] for entry in split.shards) for split in splits}
    return ReindexReport(path, written, counts, problems, notes)


def _keep_copy(index_path: str, scratch: str) -> Problem:
    """It may hold metadata that the shards lack, or be a file of the user's own."""
    backup, number = f"{index_path}.old", 1
    while os.path.lexists(backup):
        backup, number = f"{index_path}.old{number}", number + 1
    with open(index_path, "rb") as file:
        durable.replace_file(backup, file.read(), scratch)
    return Problem("index", backup, f"The earlier index is kept as {backup}.")


def _entry(group: list[Candidate], problems: list[Problem]) -> SplitEntry | None:
    split, codec = None, None
    for each in group:
        shard, member = each.shard, Member(each.shard.path, each.split)
        findings = Findings(member)
        if not shard.trailer:
            kind, complaint = why_no_trailer(member, shard)
            findings.whole_shard(kind, f"{complaint}. It is left out; see `recordio repair`")
        elif shard.trailer.records and codec not in (None, shard.trailer.header.description.codec):
            complaint = f"its codec is not {codec!r}, like those before it. It is left out"
            findings.add("swapped", complaint, shard.trailer.records)
        else:
            d = shard.trailer.header.description
            codec = d.codec if shard.trailer.records else codec
            split = split or SplitEntry(each.split, d.codec, None, 0, d.base, {}, None, [])
            split.codec = codec or split.codec
            split.compression = split.compression or d.compression
            split.generation = max(split.generation, d.generation)
            split.metadata.update(d.metadata)
            split.shards.append(
                shard_entry(os.path.basename(shard.path), shard.size, shard.trailer)
            )
        problems += findings.problems()
    return split
