"""Making small sources to convert, and comparing records strictly."""

import io
import os
import struct
import tarfile

import numpy as np
from PIL import Image

MXNET_MAGIC = struct.pack("<I", 0xCED7230A)


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    # A test may change the file within one tick of the file system's clock, and that must show.
    earlier = path.stat().st_mtime_ns - 5 * 10**9
    os.utime(path, ns=(earlier, earlier))
    return path


def exact(value):
    """A form in which 1, 1.0 and True differ, as do dtypes, and NaN equals itself."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(exact, value))
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    return type(value), repr(value) if isinstance(value, float) else value


def encoded_image(shade, kind="PNG", size=(12, 9)):
    Image.new("RGB", size, (shade, 0, 0)).save(data := io.BytesIO(), kind)
    return data.getvalue()


def tar_of(members, mode="w"):
    """`members` are names with their bytes, or with None for a folder."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            member.size = len(content or b"")
            archive.addfile(member, io.BytesIO(content or b""))
    return data.getvalue()


def mxnet_file(payloads):
    """Written from the format's description: a payload is cut at each aligned magic."""
    out = b""
    for payload in payloads:
        parts = [b""]
        for at in range(0, len(payload), 4):
            if payload[at : at + 4] == MXNET_MAGIC:
                parts.append(b"")
            else:
                parts[-1] += payload[at : at + 4]
        flags = [0] if len(parts) == 1 else [1, *[2] * (len(parts) - 2), 3]
        for flag, part in zip(flags, parts, strict=True):
            out += MXNET_MAGIC + struct.pack("<I", flag << 29 | len(part))
            out += part + bytes(-len(part) % 4)
    return out
