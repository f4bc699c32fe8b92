"""The functions and options that shape a pipeline's records, but that its fingerprint leaves out.

They can't join the fingerprint: saved states hold that, and a run may be resumed with a corrected
function. So caches, views and states keep their identity beside it.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from recordio.pipeline.core.graph import downwards
from recordio.pipeline.core.step import Step
from recordio.pipeline.identity import Identity, identity_of

# By a step's name: the attributes that may hold each ingredient, and what to call it. Stored
# identities hold these labels, and a changed one is no longer compared.
_BATCH = {"_collator.function": "collate=", "_collator.pad": "pad="}
_INGREDIENTS = {
    "map": {"mapper.task.function": "fn", "mapper.task.setup": "setup=", "batched": "of batches"},
    "filter": {"_predicate": "predicate"},
    "flat_map": {"_function": "fn"},
    "stream": {"_function": "function"},
    "source": {"_data": "data"},
    "batch": _BATCH,
    "distribute": _BATCH,
    "pack": {"_pad": "pad="},
    "windows": {
        "_cutter._pad": "pad=",
        "_cutter._mask_path": "mask_key=",
        "_function._pad": "pad=",
        "_function._mask_path": "mask_key=",
    },
    "open": {
        "source._options.columns": "columns=",
        "_options.columns": "columns=",
        "source._selection.catalog._codec.defaults": "defaults=",
        "_codec.defaults": "defaults=",
        "source._selection.catalog._codec.name": "codec=",
        "_codec.name": "codec=",
    },
}


def ingredients_of(steps: Iterable[Step]) -> dict[str, Any]:
    """By names such as "map() fn", or "map() #2 fn" for the map before the last."""
    found: dict[str, Any] = {}
    counts: Counter[str] = Counter()
    for step in steps:
        counts[step.name] += 1
        if getattr(step, "given_fingerprint", None) is not None:
            continue
        name = f"{step.name}()" + f" #{counts[step.name]}" * (counts[step.name] > 1)
        if step.name == "open":
            found[f"{name} codec="] = "bytes"  # only a catalog that decodes has a codec
        for attribute, label in _INGREDIENTS.get(step.name, {}).items():
            with suppress(AttributeError):
                found[f"{name} {label}"] = attrgetter(attribute)(step)
    return found


def _unless_on_disk(step: Step) -> tuple[Step, ...]:
    """A cache on disk checks the steps before it, and is known to later ones by its contents."""
    return () if step.name == "cache" and step.volatile else step.inputs


def identity_of_steps(step: Step, **more: Any) -> Identity:
    """For a cache or a view of `step`."""
    parts = ingredients_of(downwards(step, _unless_on_disk))
    # As in a fingerprint, a list of files stays the same data when their folder is moved.
    sources = {name for name in parts if name.startswith("source()")}
    return identity_of(more | parts, movable=sources)


def outline_of(step: Step) -> dict[str, Any]:
    """For a pipeline that a user's function reads from. Unlike a fingerprint, it builds nothing."""
    steps = list(downwards(step, lambda each: each.inputs))
    kept = (each for each in steps if each.name != "prefetch")
    outline = [(each.name, each.settings if each.inputs else each.fingerprint) for each in kept]
    return {"steps": outline, **ingredients_of(steps)}
