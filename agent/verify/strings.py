"""Searches the constants of libraries for Java's names."""

import re
from collections.abc import Iterable

from agent.verify.aar import Library

MAX_SCANNED = 8 << 30  # bytes for one search; a text that is not settled by then counts as present
_WINDOW = 8 << 20
_OVERLAP = 1024


def _windows(library: Library) -> Iterable[bytes]:
    """Each section starts with a NUL here, as every later string in it does."""
    if library.elf is None or library.file is None:
        return
    with library.file.open("rb") as file:
        for start, end in library.elf.data_ranges():
            for offset in range(start, end, _WINDOW):
                file.seek(offset)
                yield b"\0" * (offset == start) + file.read(min(_WINDOW + _OVERLAP, end - offset))


def texts_in(libraries: Iterable[Library], texts: set[str]) -> set[str]:
    """Those of the texts that occur in a library, alone or as part of a longer one."""
    absent, scanned = set(texts), 0
    for library in libraries:
        for window in _windows(library) if absent else ():
            scanned += len(window) * len(absent)
            if scanned > MAX_SCANNED:
                return texts
            absent = {text for text in absent if text.encode() not in window}
    return texts - absent


def class_names_in(library: Library, classes: set[str]) -> set[str]:
    """Those of the classes, such as `a/b/C`, that the library spells out in full."""
    roots = sorted({name.partition("/")[0] for name in classes if "/" in name})[:32]
    # A pattern that starts with a literal is searched for many times faster than a choice.
    patterns = [re.compile(re.escape(root.encode()) + rb"/[\w$/]+") for root in roots]
    found = set()
    for window in _windows(library):
        for pattern in patterns:
            found |= {match[0].decode() for match in pattern.finditer(window)} & classes
    return found


def seeming_classes_in(library: Library) -> set[str]:
    """The strings that look like an app's class, as `FindClass` takes it."""
    found = set()
    for window in _windows(library):
        for match in re.finditer(rb"/[A-Z][\w$]*+\0", window):
            package = window[max(match.start() - 300, 0) : match.start()].rpartition(b"\0")[2]
            if re.fullmatch(rb"(?!(android|dalvik|javax?)\b)[a-z]\w*(/\w+)*", package):
                found.add((package + match[0][:-1]).decode())
    return found
