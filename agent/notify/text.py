"""Making other people's text harmless in a chat room."""

import re

_BREAK = "\u200b"  # a zero-width space: unseen, but it ends a mention, a tag or an address
_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_MARKUP = re.compile(r"[@<](?=\S)|:(?=//)|\](?=\()|\bwww(?=\.)", re.IGNORECASE)
_DOMAIN_DOT = re.compile(r"(?<=\w)\.(?=[^\W\d_]{2})")


def one_line(text: str) -> str:
    return " ".join(_CONTROLS.sub("", text).split())


def inert(text: str) -> str:
    """Text that pings nobody, holds no link, and cannot close the code block around it."""
    text = _CONTROLS.sub("", text).replace("`", "'")
    return _MARKUP.sub(rf"\g<0>{_BREAK}", text)


def without_domains(text: str) -> str:
    """For services that make a link even of a bare `example.org`, or of `libdemo.so`."""
    return _DOMAIN_DOT.sub(f".{_BREAK}", text)


def clip(text: str, limit: int) -> str:
    """At most `limit` bytes of UTF-8, which also satisfies a limit in characters or UTF-16."""
    data = text.encode()
    if len(data) <= limit:
        return text
    return data[: limit - 3].decode(errors="ignore") + "…"


def clip_lines(text: str, limit: int) -> str:
    """As `clip`, but leaving no half of a line unless that is the first."""
    if (clipped := clip(text, limit)) == text or "\n" not in clipped:
        return clipped
    return clipped.rpartition("\n")[0] + "\n…"
