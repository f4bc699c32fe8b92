"""Telling URLs from paths, and keeping their credentials apart. Imports nothing heavy."""

import re
from typing import NamedTuple, TypeGuard

from recordio.errors import InvalidError, advised

_SCHEME = re.compile(r"(?:[a-z][a-z0-9+]*::)*([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# A password may hold any character, so after "name:" the user info runs to the very last "@".
_USER = re.compile(r"[^/?\[]*:.*@|[^/?]*@", re.DOTALL)
_S3 = ("s3", "s3a")
WEB = ("http", "https")


def is_url(path: object) -> TypeGuard[str]:
    """Whether it lies in a store. A file:// URL is a local path."""
    match = _SCHEME.match(path) if isinstance(path, str) else None
    return match is not None and match[0].lower() != "file://"


class Url(NamedTuple):
    """Prints without its user info and query, which may be credentials."""

    scheme: str
    user: str
    place: str
    """The host or bucket, and the path."""
    query: str

    @staticmethod
    def parse(text: str) -> "Url":
        match = _SCHEME.match(text)
        assert match
        if "::" in match[0] or re.search(r"::\w+://", text):
            refusal = InvalidError("Chained URLs, with '::', can't be used.")
            raise advised(refusal, "For a cache, set cache_dir.", command="")
        url = _split(match[1].lower(), text[match.end() :])
        # S3's secret keys often hold a slash, and its buckets have no port to mistake one for.
        if set(url.user) & set("/?#") and not (url.scheme in _S3 and url.user.count("@") == 1):
            reason = f"An '@' in this {url.scheme}:// URL may end a password or be in its path."
            fix = (
                "In a password, write / ? # as %2F %3F %23. In a web address, write a later @ as "
                "%40. Elsewhere, move the password or port to"
            )
            raise advised(
                InvalidError(reason), f"{fix} storage_options.", command=f"{fix} --storage-options."
            )
        return url

    @property
    def path(self) -> str:
        return self.place.partition("/")[2]

    @property
    def name(self) -> str:
        return self.place.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return self._replace(place=self.place.rpartition("/")[0])

    def child(self, name: str) -> "Url":
        if self.scheme in WEB:
            from urllib.parse import quote

            name = quote(name)
        return self._replace(place=f"{self.place}/{name}")

    def with_credentials(self) -> str:
        return f"{self.scheme}://{self.user}{self.place}{self.query}"

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.place}"


def _split(scheme: str, rest: str) -> Url:
    user = match[0] if (match := _USER.match(rest)) else ""
    place, mark, query = rest[len(user) :].partition("?")
    if scheme not in WEB and "=" not in query:  # the "?" of a glob
        place, mark, query = place + mark + query, "", ""
    return Url(scheme, user, place.rstrip("/"), mark + query)


def has_url(paths: object) -> bool:
    """For a path, or a list or tuple of them."""
    return any(map(is_url, paths if isinstance(paths, list | tuple) else [paths]))


def redact(path: str) -> str:
    """A path as it may be shown: if it is a URL, without whatever may be credentials."""
    scheme, _, rest = path.partition("://")
    return str(_split(scheme, rest)) if is_url(path) else path


def has_credentials(path: str) -> bool:
    """Whether it is a URL with a user or a query."""
    return is_url(path) and bool((url := Url.parse(path)).user or url.query)
