"""Which names a split and a shard may have."""

import re

from recordio.errors import InvalidError

SPLIT_NAME = re.compile(r"\w[\w.-]*")
MAX_SPLIT_NAME_BYTES = 128
SHARD_SUFFIX = ".rio"
WORK_FOLDER = ".work"
SHARD_NAME = re.compile(rf"(?P<split>{SPLIT_NAME.pattern})-(?P<place>\d{{5,}})-[0-9a-f]{{16}}\.rio")
"""The names that a commit gives. An index may name other files, if `is_plain_name` holds."""

_PLAIN_NAME = re.compile(r"[^./\\\x00-\x1f\ud800-\udfff][^/\\\x00-\x1f\ud800-\udfff]*")


def is_split_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name != "all"
        and SPLIT_NAME.fullmatch(name) is not None
        and len(name.encode()) <= MAX_SPLIT_NAME_BYTES
    )


def check_split_name(name: str) -> str:
    if not is_split_name(name):
        raise InvalidError(
            f"A split can't be named {name!r}. Use up to {MAX_SPLIT_NAME_BYTES} bytes of letters, "
            "digits and '_', with '.' and '-' allowed after the first; 'all' is reserved."
        )
    return name


def is_plain_name(name: object) -> bool:
    """Whether a file name stays inside the folder that it is joined to."""
    return isinstance(name, str) and _PLAIN_NAME.fullmatch(name) is not None


def shard_name(split: str, place: int, digest: str) -> str:
    return f"{split}-{place:05d}-{digest[:16]}{SHARD_SUFFIX}"
