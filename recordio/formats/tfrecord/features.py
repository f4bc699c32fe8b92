"""A TFDS folder's features.json, in any of its three dialects, as a flat list of leaves."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from recordio.records.field_path import path_text

Shape = tuple[int | None, ...]

DEEPEST = 64
_DTYPES = re.compile(r"string|bool|u?int(8|16|32|64)|bfloat16|float(16|32|64)|complex(64|128)")
# The body's name in the newest dialect, by the class or message name that the older ones give.
_BODIES = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "ClassLabel": "classLabel",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Audio": "audio",
    "BBox": "boundingBox",
    "BoundingBox": "boundingBox",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}


class Leaf(NamedTuple):
    """One tensor of a record. `outer` has the lengths of the sequences that hold it."""

    path: tuple[str, ...]
    outer: Shape
    dtype: str | None  # "string" for text and encoded media; None for a class we don't know
    shape: Shape = ()
    encoding: str = "none"
    optional: bool = False
    kind: str = "tensor"

    @property
    def name(self) -> str:
        return path_text(self.path)


def leaves_of(node: Any, path: tuple[str, ...] = (), outer: Shape = ()) -> Iterator[Leaf]:
    """Raises ValueError, LookupError, TypeError or AttributeError if the JSON isn't a feature."""
    if len(path) + len(outer) > DEEPEST:
        raise ValueError(f"features are nested over {DEEPEST} deep")
    class_name, kind, body = _unwrap(node)
    text = Leaf(path, outer, "string", kind=kind)
    if kind == "featuresDict":
        for name, child in sorted(body.get("features", {}).items()):
            yield from leaves_of(child, (*path, name), outer)
    elif kind == "sequence":
        yield from leaves_of(body["feature"], path, (*outer, _size(body.get("length"))))
    elif kind == "translation":
        if class_name.endswith("VariableLanguages") or _option(
            body, "variable_languages_per_example"
        ):
            names, text = ["language", "translation"], text._replace(outer=(*outer, None))
        else:
            names = sorted(body["languages"])
        yield from (text._replace(path=(*path, name)) for name in names)
    elif kind == "video":
        yield text._replace(outer=(*outer, None))
    elif kind == "text" and body.get("use_encoder"):
        yield Leaf(path, outer, "int64", (None,))
    elif kind == "text":
        # TFDS doesn't save whether text is optional.
        yield text._replace(optional=True)
    elif kind == "image" or _option(body, "lazy_decode"):
        yield text
    elif kind == "classLabel":
        yield Leaf(path, outer, "int64", kind=kind)
    elif kind == "boundingBox":
        yield Leaf(path, outer, "float32", (4,))
    elif kind in ("tensor", "audio"):
        shape = body.get("shape") or []
        sizes = shape.get("dimensions", []) if isinstance(shape, dict) else shape
        dtype = "string" if body["dtype"] in ("object", "str") else body["dtype"]
        encoding = (body.get("encoding") or "none").lower()
        if encoding not in ("none", "bytes", "zlib") or not _DTYPES.fullmatch(dtype):
            raise ValueError(f"{path_text(path)!r} has dtype {dtype!r} and encoding {encoding!r}")
        yield Leaf(
            path, outer, dtype, tuple(map(_size, sizes)), encoding, bool(body.get("optional"))
        )
    else:
        yield Leaf(path, outer, None, kind=class_name)


def _unwrap(node: Any) -> tuple[str, str, Any]:
    """A node's class name, and the name and content that the newest dialect gives its body."""
    if "type" in node:
        class_name, body, message = node["type"], node["content"], node.get("proto_cls")
    else:
        class_name, message = node["pythonClassName"], None
        for kind in _BODIES.values():
            if kind in node:
                return class_name, kind, node[kind]
        body = node.get("jsonFeature", {}).get("json", {})
    kind = _BODIES.get((message or class_name).rpartition(".")[2].removesuffix("Feature"), "")
    if isinstance(body, str):
        body = json.loads(body)
    if kind == "featuresDict" and not message:
        body = {"features": body}
    return class_name, kind, body if kind else {}


def _option(body: Any, name: str) -> Any:
    first, *others = name.split("_")
    return body.get(name) or body.get(first + "".join(map(str.title, others)))


def _size(size: Any) -> int | None:
    return None if size is None or int(size) < 0 else int(size)
