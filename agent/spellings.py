"""Finds a text in output, however JSON, a URL or a shell has escaped it.

Encoders disagree on what to escape: PHP writes `/` as `\\/`, Gson `=` as `\\u003d`. So there is no
list of whole forms. Each character but an ASCII letter or digit may appear in any of its own.
"""

import re
from collections.abc import Iterator
from functools import cached_property

_WIDEST = 14  # bytes for one character: a surrogate pair in JSON within JSON
_HEAD = 12  # characters that are enough to suspect the text at the end of a chunk
_PART_OF_A_FORM = rb"(?:[\\%%'\x80-\xff].{0,%d})?\Z" % _WIDEST
_OTHER_FORMS = {
    " ": rb"\+",
    "'": rb"""'"'"'|'\\''""",
    "\b": rb"\\{1,2}b",
    "\f": rb"\\{1,2}f",
    "\n": rb"\\{1,2}n",
    "\r": rb"\\{1,2}r",
    "\t": rb"\\{1,2}t",
}


def to_bytes(text: str) -> bytes:
    """What a child process would get."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


class Spellings:
    def __init__(self, text: str) -> None:
        self.text = text
        # Every spelling has this. Looking for it is many times faster than the pattern.
        self._constant: bytes = max(re.findall(rb"[A-Za-z0-9]*", to_bytes(text)), key=len)
        self._lines = text.count("\n") + 1

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Where the text starts and ends, overlapping occurrences included."""
        start = -1
        if self._constant in data:
            while found := self._whole.search(data, start + 1):
                start = found.start()
                yield found.span()

    def unfinished(self, data: bytes) -> int:
        """The first place where an occurrence may start that further data would change."""
        earliest, line = max(0, len(data) - _WIDEST * len(self.text)), len(data)
        for _ in range(self._lines):
            line = data.rfind(b"\n", earliest, max(0, line))
        start = max(earliest, line + 1)
        found = self._head.search(data, start) if start < len(data) else None
        return found.start() if found else len(data)

    @cached_property
    def _whole(self) -> re.Pattern[bytes]:
        return re.compile(b"".join(map(_forms, self.text)))

    @cached_property
    def _head(self) -> re.Pattern[bytes]:
        steps = (
            b"(?:%b|%b)" % (_forms(character), rb"\Z" if _is_plain(character) else _PART_OF_A_FORM)
            for character in self.text[:_HEAD]
        )
        return re.compile(b"".join(steps))


def _is_plain(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _forms(character: str) -> bytes:
    """A pattern. The longer forms come first, so that a mask covers a whole escape."""
    raw = to_bytes(character)
    if _is_plain(character):
        return raw
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    forms = [
        "".join(rf"\\{{1,2}}u(?i:{unit})" for unit in units).encode(),
        b"".join(b"%%(?i:%02x)" % byte for byte in raw),
        _OTHER_FORMS.get(character),
        rb"\\{0,3}" + re.escape(raw),
    ]
    return b"(?:%b)" % b"|".join(filter(None, forms))
