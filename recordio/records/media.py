"""Recognising encoded images by their first bytes, with no need for an image library."""

import re

_IMAGE = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8[79]a)"
    rb"|(?P<WEBP>RIFF.{4}WEBP)|(?P<BMP>BM.{4}\0\0\0\0)|(?P<TIFF>II\*\0|MM\0\*)",
    re.DOTALL,
)


def image_type(data: bytes | memoryview) -> str | None:
    """The format's name as Pillow spells it, or None for anything else."""
    match = _IMAGE.match(data)
    return match.lastgroup if match else None
