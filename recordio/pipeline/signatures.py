"""The check, in a stream's state, of functions that their names don't tell apart.

Such a state counts what the functions yielded, so under other functions it marks another place.
Its fingerprint holds their names, but all lambdas have one name, as do all partials of a function.
"""

from collections.abc import Mapping
from typing import Any

from recordio.identity import PYTHON, identity_of, is_known_by_name
from recordio.pipeline.cautions import warn
from recordio.pipeline.graph import downwards
from recordio.pipeline.ingredients import ingredients_of
from recordio.pipeline.nodes import Node
from recordio.pipeline.steps import Step, digest

_MEMBER = "functions"
# Change the number whenever the same functions would get another identity.
_SCHEME = f"1 {PYTHON}"
# These resume from their input's place, whatever records came before it.
_RESUME_FROM_INPUT = ("filter", "map", "batch", "prefetch", "limit", "time_limit", "repeat", "pack")


def signature_of(step: Step) -> dict[str, str]:
    """The member to add to a state, if it needs one."""
    while step.name in _RESUME_FROM_INPUT and not isinstance(step, Node):
        step = step.inputs[0]
    steps = downwards(step, lambda each: () if isinstance(each, Node) else each.inputs)
    counted = ingredients_of(s for s in steps if s.name in ("stream", "flat_map", "filter"))
    nameless = {name: fn for name, fn in counted.items() if not is_known_by_name(fn)}
    if not nameless:
        return {}
    return {_MEMBER: f"{_SCHEME} {digest(sorted(identity_of(nameless).items()))[:16]}"}


def check_signature(step: Step, state: Mapping[str, Any]) -> None:
    """Only a warning: a run may well be resumed with a function that was corrected."""
    saved = str(state.get(_MEMBER))
    if saved.rpartition(" ")[0] == _SCHEME and signature_of(step).get(_MEMBER, saved) != saved:
        warn(
            "The state was saved with other code or values in a function given to stream(), "
            "flat_map() or filter(). It is loaded as it is. If that function now gives other "
            "records, some will be lost or repeated: start with a new iterator instead."
        )
