"""Token sequences to fixed rows with segment ids and positions.

Both sides read the same list in memory, so that only packing is timed. Grain reads it with no
threads, as it advises for data in memory.
"""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grain
import numpy as np

import recordio
from benchmarks.harness import OURS, Contender, Row, compare

LENGTH = 2048
BINS = 128
SEQUENCES = 10_000
# A token is its sequence's number * STEP + its place there + 1, so that any row can be checked.
STEP = 4096


def _sequences() -> list[dict[str, Any]]:
    """Lengths with a long tail, around a mean of 200."""
    sizes = np.random.default_rng(0).lognormal(5, 0.8, SEQUENCES).clip(1, LENGTH).astype(int)
    return [
        {"tokens": np.arange(n * STEP + 1, n * STEP + 1 + size, dtype=np.int32)}
        for n, size in enumerate(sizes.tolist())
    ]


def _is_sound(row: dict[str, Any]) -> bool:
    prefix = "" if "positions" in row else "tokens_"
    tokens, segments, positions = (
        row[key] for key in ("tokens", prefix + "segment_ids", prefix + "positions")
    )
    used = np.count_nonzero(tokens)
    starts = np.append(True, np.diff(tokens[:used]) != 1)
    places = np.arange(used)
    return (
        tokens.shape == (LENGTH,)
        and np.array_equal(segments[:used], np.cumsum(starts))
        and np.array_equal(positions[:used], places - np.maximum.accumulate(places * starts))
        and not segments[used:].any()
    )


def _row(title: str, records: list[dict[str, Any]], contenders: list[Contender]) -> Row:
    everything = np.concatenate([record["tokens"] for record in records])
    for contender in contenders:
        rows = list(contender.work())
        packed = np.concatenate([row["tokens"] for row in rows])
        if not all(map(_is_sound, rows)) or not np.array_equal(
            np.sort(packed[packed > 0]), everything
        ):
            raise AssertionError(f"{contender.name} lost, repeated or mislabelled tokens")
        fill = len(everything) / len(packed)
        contender.setting = f"{contender.setting}, rows {fill:.1%} full"
        contender.work = _whole_pass(contender.work)
    return compare(
        title,
        contenders,
        check=lambda _, row: _is_sound(row),
        batch_size=len(everything),
        targets={"Grain": 5},
        seconds=None,
        rounds=5,
        unit="tokens/s",
    )


def _whole_pass(work: Any) -> Any:
    """Packers make different numbers of rows, so a pass counts as one batch: its last row."""
    return lambda: deque(work(), maxlen=1)


def run(folder: Path) -> Iterator[Row]:
    records = _sequences()
    ours, theirs = recordio.source(records), grain.MapDataset.source(records)
    parent = theirs.to_iter_dataset(grain.ReadOptions(0, 0))
    lengths = {"tokens": LENGTH}
    packers = grain.experimental

    cut = [Contender(OURS, ours.pack(LENGTH).__iter__, "defaults")]
    packed = packers.ConcatThenSplitIterDataset(parent, length_struct=lengths)
    cut.append(Contender("Grain", packed.__iter__, "ConcatThenSplit"))
    yield _row("Packing by joining and cutting, 2,048 tokens a row", records, cut)

    fit = [Contender(OURS, ours.pack(LENGTH, method="fit", bins=BINS).__iter__, "defaults")]
    for kind in ("FirstFit", "BestFit"):
        packed = getattr(packers, f"{kind}PackIterDataset")(
            parent, length_struct=lengths, num_packing_bins=BINS, shuffle_bins=False
        )
        fit.append(Contender("Grain", packed.__iter__, kind))
    yield _row("Packing whole sequences into 128 bins, 2,048 tokens a row", records, fit)
