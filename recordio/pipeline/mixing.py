"""`mix`: checks its arguments, and makes the step."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, Literal, cast, overload

from recordio.arguments import one_of
from recordio.errors import InvalidError, InvalidTypeError
from recordio.pipeline.chain import Chain, Stream, checked_seed, wrap
from recordio.pipeline.constructors import steps_of
from recordio.pipeline.core.indexed import IndexedStep
from recordio.pipeline.dataset import Dataset
from recordio.pipeline.steps.mix import Mix, MixRecipe, StreamMix
from recordio.pipeline.steps.mix_labels import Label, labelled
from recordio.pipeline.steps.mix_order import WHOLE, Shares
from recordio.records.field_path import checked_names

MOST_SOURCES = 1000


def _shares_of(names: tuple[str, ...], weights: Any) -> Shares:
    if weights is None:
        return None
    if not isinstance(weights, Mapping):
        raise InvalidTypeError(f"weights must be a dict of names to numbers, not {weights!r:.200}.")
    if set(weights) != set(names):
        raise InvalidError(f"The weights name {list(weights)}, but the sources are {list(names)}.")
    for name, weight in weights.items():
        if isinstance(weight, bool) or not isinstance(weight, numbers.Real):
            raise InvalidTypeError(f"The weight of {name!r} must be a number, not {weight!r}.")
        if weight < 0 or not math.isfinite(weight):
            raise InvalidError(f"The weight of {name!r} must be finite and at least 0: {weight}.")
    largest = max(map(float, weights.values()))
    if not largest:
        raise InvalidError("At least one weight must be above 0.")
    scaled = [float(weights[name]) / largest for name in names]
    total = math.fsum(scaled)
    return tuple(max(round(weight / total * WHOLE), int(weight > 0)) for weight in scaled)


@overload
def mix(  # type: ignore[overload-overlap]
    sources: Mapping[str, Dataset],
    weights: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    stop: Literal["first", "all"] = "first",
    source_key: str | tuple[str, ...] | None = None,
    fill: Mapping[Any, Any] | None = None,
    reweight: bool = False,
) -> Dataset: ...
@overload
def mix(
    sources: Mapping[str, Dataset | Stream],
    weights: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    stop: Literal["first", "all"] = "first",
    source_key: str | tuple[str, ...] | None = None,
    fill: Mapping[Any, Any] | None = None,
    reweight: bool = False,
) -> Stream: ...
def mix(
    sources: Mapping[str, Dataset | Stream],
    weights: Mapping[str, float] | None = None,
    *,
    seed: int = 0,
    stop: Literal["first", "all"] = "first",
    source_key: str | tuple[str, ...] | None = None,
    fill: Mapping[Any, Any] | None = None,
    reweight: bool = False,
) -> Dataset | Stream:
    """Draw records from named sources, each in its own order. A mix of datasets is a dataset.

    Args:
        sources: Datasets or streams, by name.
        weights: Each source's share of the records, on any scale. Without them, they take turns.
        seed: Fixes the order of weighted draws.
        stop: End at the "first" draw that finds its source empty, or once "all" are empty.
        source_key: A field to add to each record, with its source's name.
        fill: A value for each field that some sources lack. "a/b" names a nested one.
        reweight: Accept a state saved under other weights, and go on in each source from there.
    """
    if not isinstance(sources, Mapping) or not all(isinstance(name, str) for name in sources):
        raise InvalidTypeError(f"mix() takes a dict of names to datasets, not {sources!r:.200}.")
    for name, source in sources.items():
        if not isinstance(source, Chain):
            raise InvalidTypeError(
                f"The source {name!r} is a {type(source).__name__}, not a dataset or a stream. "
                "Make one with recordio.open(), recordio.source() or recordio.stream()."
            )
    if len(sources) > MOST_SOURCES:
        raise InvalidError(f"mix() takes up to {MOST_SOURCES} sources, not {len(sources)}.")
    if not isinstance(fill, Mapping | None):
        raise InvalidTypeError(f"fill must be a dict of fields to values, not {fill!r:.200}.")
    names, steps = tuple(sources), steps_of("mix()", sources.values())
    stop = one_of("stop", stop, ("first", "all"))
    recipe = MixRecipe(names, _shares_of(names, weights), checked_seed(seed), stop, bool(reweight))
    added = [*(fill or {}), *([] if source_key is None else [source_key])]
    if added:
        checked_names("source_key, and each key of fill,", added)
        labels = (Label(name, source_key, fill or {}) for name in names)
        steps = list(map(labelled, steps, labels))
    make = Mix if all(isinstance(step, IndexedStep) for step in steps) else StreamMix
    return cast(Dataset | Stream, wrap(make(steps, recipe), *sources.values()))
