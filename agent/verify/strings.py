"""Searches the constants of libraries for Java's names."""

import re
from collections.abc import Iterable

from agent.verify.aar import Library

MAX_SCANNED = 8 << 30  # bytes for one ABI; a name that is not settled by then counts as present
_WINDOW = 8 << 20
_OVERLAP = 1024


def _windows(library: Library) -> Iterable[bytes]:
    if library.elf is None or library.file is None:
        return
    left = library.size  # malformed sections may all cover the whole file
    with library.file.open("rb") as file:
        for start, end in library.elf.data_ranges():
            for offset in range(start, min(end, library.size, start + left), _WINDOW):
                file.seek(offset)
                yield file.read(min(_WINDOW + _OVERLAP, end - offset))
                left -= min(_WINDOW, end - offset)


def names_absent_from(libraries: Iterable[Library], names: set[str]) -> set[str]:
    """The names that occur in none of the libraries. Rust's strings end in no NUL."""
    absent, scanned = set(names), 0
    for library in libraries:
        for window in _windows(library) if absent else ():
            scanned += len(window) * len(absent)
            if scanned > MAX_SCANNED:
                return set()
            absent = {name for name in absent if name.encode() not in window}
    return absent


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
