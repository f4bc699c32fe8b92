"""HTML in which text can only ever be text: whatever isn't `Html` already gets escaped."""

import html
from collections.abc import Iterable

# Browsers drop or hide control characters, so show the symbol that Unicode has for each.
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}


class Html(str):
    """Markup made by `tag`."""


def _escape(text: object) -> str:
    if isinstance(text, Html):
        return text
    return html.escape(str(text).encode(errors="backslashreplace").decode().translate(_VISIBLE))


def join(children: Iterable[object]) -> Html:
    return Html("".join(map(_escape, children)))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. In an attribute's name, a trailing `_` is dropped and others become `-`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(value)}"'
        for key, value in attributes.items()
    )
    end = "" if name in ("img", "meta") else f"{join(children)}</{name}>"
    return Html(f"<{name}{listed}>{end}")


def note(*children: object) -> Html:
    """Our own words about a value, set apart from the value's."""
    return tag("span", *children, class_="note")


def table(head: Iterable[object], rows: Iterable[Iterable[object]]) -> Html:
    header = tag("thead", tag("tr", *(tag("th", cell) for cell in head)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", header, body), class_="scroll")


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
