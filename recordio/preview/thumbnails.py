"""Small pictures of encoded images, and of arrays that are shaped like images."""

import base64
import io
from typing import Any

import numpy as np

from recordio.errors import MissingExtraError, import_extra
from recordio.preview.markup import Html, note, tag
from recordio.records.media import image_type

_SIDE = 96
_MOST_PIXELS = 64_000_000
_LEAST_SIDE = 8


def looks_like_image(array: Any) -> bool:
    """Grey, RGB or RGBA, with channels last, as bytes or as floats from 0 to 1."""
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    if not shaped or min(array.shape[:2]) < _LEAST_SIDE or array.size > _MOST_PIXELS:
        return False
    if array.dtype.kind == "f":
        return bool(((array >= 0) & (array <= 1)).all())
    return bool(array.dtype == np.uint8)


def thumbnail(value: Any) -> Html:
    """The picture is always encoded afresh, so the page never holds a record's own bytes."""
    try:
        pillow = import_extra("PIL.Image", "images")
    except MissingExtraError:
        return note('(thumbnails need the "images" extra)')
    try:
        image = _open(pillow, value)
        width, height = image.size
        if width * height > _MOST_PIXELS:
            return note(f"({width} x {height}: too large to show)")
        image.draft("RGB", (2 * _SIDE, 2 * _SIDE))
        if image.mode.startswith(("I", "F")):
            depth = np.asarray(image, np.float32)
            image = pillow.fromarray((255 * depth / max(depth.max(), 1e-9)).astype(np.uint8))
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.thumbnail((2 * _SIDE, 2 * _SIDE))
    except (OSError, KeyError, ValueError, SyntaxError, pillow.DecompressionBombError):
        return note("(the image can't be decoded)")
    is_tiny = max(image.size) < _SIDE
    kind = "png" if is_tiny or image.mode == "RGBA" else "jpeg"
    image.save(encoded := io.BytesIO(), kind)
    scale = _SIDE / max(image.size)
    return tag(
        "img",
        src=f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}",
        width=max(1, round(image.width * scale)),
        height=max(1, round(image.height * scale)),
        alt=f"{width} x {height} image",
        title=f"{width} x {height}",
        class_="tiny" if is_tiny else "photo",
    )


def _open(pillow: Any, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        pixels = (value * 255).round().astype(np.uint8) if value.dtype.kind == "f" else value
        return pillow.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    # pillow.open warns of large images, and to silence that would change every thread's filters.
    pillow.init()
    read, _ = pillow.OPEN[image_type(value)]
    return read(io.BytesIO(value))
