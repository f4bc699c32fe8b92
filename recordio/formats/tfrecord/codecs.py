"""`codec=` and `defaults=`: how payloads become records."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recordio.engine.kernels import Payloads
from recordio.errors import InvalidError, InvalidTypeError, advised
from recordio.formats.tfrecord.encoding import ExampleEncoder, flatten
from recordio.formats.tfrecord.examples import (
    ExampleDecoder,
    SequenceExampleDecoder,
    kernel,
    kind_of,
)
from recordio.formats.tfrecord.features import Leaf
from recordio.formats.tfrecord.structured import StructuredDecoder
from recordio.reading.decoders import Decoder
from recordio.reading.options import ReadOptions
from recordio.records.field_path import path_text
from recordio.runtime.callers import callers_level

SAMPLE_SIZE = 64
_MESSAGES = {"example": "Examples", "sequence_example": "SequenceExamples"}


class Codec(NamedTuple):
    """A picklable recipe for a decoder. The name "tfds" stands for a folder's features."""

    name: str
    defaults: dict[str, Any]
    leaves: list[Leaf]

    def decoder(self, options: ReadOptions) -> Decoder | None:
        columns = None
        if options.columns:
            columns = list(map(path_text, options.columns))
        if self.name == "tfds":
            return StructuredDecoder(self.leaves, columns, self.defaults)
        if self.name == "example":
            return ExampleDecoder(columns, self.defaults)
        if self.name == "sequence_example":
            return SequenceExampleDecoder(columns, self.defaults)
        if columns or self.defaults:
            raise advised(
                InvalidError("These records are plain bytes, which have no fields to name."),
                'If they are Examples, add codec="example".',
                command="If they are Examples, add --codec example.",
            )
        return None


def checked_defaults(defaults: Mapping[Any, Any] | None) -> dict[str, Any]:
    """Each default as the feature that an Example would hold for it."""
    if defaults is not None and not isinstance(defaults, Mapping):
        raise InvalidTypeError(f"defaults must map feature names to values, not {defaults!r:.200}.")
    defaults = {path_text(name): value for name, value in (defaults or {}).items()}
    try:
        payload = ExampleEncoder().encode(defaults)
    except InvalidTypeError as error:
        raise InvalidTypeError(f"defaults: {error}") from None
    features = kernel.features(Payloads.of([payload]))[0] or {}
    empty = [
        name for name, value in flatten(defaults) if isinstance(value, list | tuple) and not value
    ]
    return features | {name: [] for name in empty}


def fitted(
    name: str, defaults: dict[str, Any], path: str, sample: Callable[[], list[bytes]]
) -> Codec:
    """A codec that needs no schema, checked against the first records."""
    payloads = Payloads.of(sample() if name in _MESSAGES else [])
    contexts = [found for found in kernel.features(payloads) if found is not None]
    lists = [found for found in kernel.feature_lists(payloads) if found]
    if len(payloads) and not contexts:
        raise InvalidError(f"{path}: its records are not {_MESSAGES[name]}. Open it with no codec.")
    if name == "example" and lists:
        warnings.warn(
            f'{path} seems to hold SequenceExamples, of which the codec "example" gives only the '
            'context. The codec "sequence_example" gives their feature lists too.',
            stacklevel=callers_level(),
        )
    seen = {k: v for found in contexts for k, v in found.items() if v is not None}
    if name == "sequence_example":
        only_lists = {k for found in lists for k in found} - {
            k for found in contexts for k in found
        }
        defaults = {
            path_text(("feature_lists", k)) if k in only_lists else k: v
            for k, v in defaults.items()
        }
        seen |= {path_text(("context", k)): v for k, v in seen.items()}
        for found in lists:
            seen |= {
                path_text(("feature_lists", k)): v for k in found for v in found[k] if v is not None
            }
    return Codec(name, {k: _like(seen.get(k), v, k) for k, v in defaults.items()}, [])


def _like(stored: Any, default: Any, name: str) -> Any:
    """A default in the feature's own kind, so that 0 serves for floats and [] for anything."""
    if stored is None or default is None or kind_of(stored) == kind_of(default):
        return default
    if not len(default):
        return [] if isinstance(stored, list) else np.empty(0, stored.dtype)
    if (kind_of(stored), kind_of(default)) == ("float32", "int64"):
        return default.astype(np.float32)
    raise InvalidTypeError(
        f"Feature {name!r} holds {kind_of(stored)}, and its default {kind_of(default)}."
    )


def suggested_codec(sample: list[bytes]) -> str | None:
    """The codec that these payloads look made for. Other messages can parse as empty Examples."""
    payloads = Payloads.of(sample)
    contexts, lists = kernel.features(payloads), kernel.feature_lists(payloads)
    if None in contexts or None in lists or any(p and p[0] not in b"\x0a\x12" for p in sample):
        return None
    steps = [step for found in lists for each in (found or {}).values() for step in each]
    if any(step is not None for step in steps):
        return "sequence_example"
    values = [value for found in contexts for value in (found or {}).values()]
    return "example" if any(value is not None for value in values) else None
