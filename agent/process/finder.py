"""Finds the errors in a stream of output as it passes, and keeps what a diagnosis needs."""

import re
from collections import Counter
from typing import NamedTuple

from agent.process.diagnostics import CUE, Kind, clean, is_caret, kind_of

_LINE = 2048  # bytes that are read of a line; a command line can have hundreds of thousands
_WINDOW = 512 * 1024
_FIRST_LINES, _LAST_LINES = 4000, 10_000
_BEFORE, _AFTER = 3, 20  # lines around an error
# For each kind, so that a flood of lesser errors leaves room for a compiler's.
_PASSAGES, _MARKS = 100, 2000
_FLOOD = 30_000  # errors of any kind; judging one costs as much as passing over 10 kB
_BREAK = re.compile(rb"\r\n?|\n")


class Mark(NamedTuple):
    """Of several, the least is the one to show first."""

    kind: Kind
    offset: int  # of the line


class Finder:
    """Keeps the first lines, the last lines, and those around errors. Its memory is bounded."""

    def __init__(self, offset: int = 0) -> None:
        self._window = bytearray()  # the newest output
        self._base = offset  # where that begins in the stream
        self._read = 0  # where the lines begin that are yet to be judged
        self._kept: dict[int, bytes] = {}  # lines by offset
        self._wanted = _FIRST_LINES  # how many of the next lines are to be kept
        self._counts: Counter[Kind] = Counter()

    def feed(self, data: bytes) -> list[Mark]:
        """Returns the new errors. A line is judged once the one below it is complete."""
        window, old = self._window, len(self._window)
        window += data
        marks = self._scan(max(self._read, self._back(self._line_start(old, len(window)), 1)))
        if (excess := len(window) - _WINDOW) > 0:
            del window[:excess]
            self._base, self._read = self._base + excess, max(0, self._read - excess)
        return marks

    def finish(self) -> list[Mark]:
        """The output has ended, perhaps without a line break."""
        return self._scan(len(self._window))

    def lines(self) -> dict[int, bytes]:
        """All that is kept, by offset and in order."""
        lines = dict(self._kept)
        self._take(
            lines, self._back(len(self._window), _LAST_LINES), len(self._window), _LAST_LINES
        )
        return dict(sorted(lines.items()))

    def _scan(self, end: int) -> list[Mark]:
        window, marks = self._window, []
        at = done = self._read
        while not self._has_seen_enough() and (cue := self._cue(at, end)):
            start = self._line_start(self._read, cue.start()) or self._read
            line, self._read = self._line(start, end)
            at = self._read
            is_warning = b"warning: " in line[: cue.start() - start]  # only a short cut
            kind = None if is_warning else kind_of(text_of(line))
            if kind is None or is_caret(text_of(self._line(at, len(window))[0])):
                continue
            self._counts[kind] += 1
            if self._counts[kind] <= _MARKS:
                marks.append(Mark(kind, self._base + start))
            if self._counts[kind] <= _PASSAGES:
                self._wanted = self._take(self._kept, done, start, self._wanted)
                self._take(self._kept, self._back(start, _BEFORE), start, _BEFORE)
                done, self._wanted = start, max(self._wanted, 1 + _AFTER)
        self._wanted = self._take(self._kept, done, end, self._wanted)
        self._read = end
        return marks

    def _has_seen_enough(self) -> bool:
        """After that many errors of a compiler, no further one would change the diagnosis."""
        return self._counts[Kind.COMPILER] >= _MARKS or self._counts.total() >= _FLOOD

    def _cue(self, start: int, end: int) -> re.Match[bytes] | None:
        colon = self._window.find(b":", start, end)  # many times faster than the pattern
        return CUE.search(self._window, colon, end) if colon >= 0 else None

    def _take(self, lines: dict[int, bytes], start: int, end: int, count: int) -> int:
        """Add up to `count` lines, and return how many more would have been taken."""
        while count and start < end:
            offset = self._base + start
            line, start = self._line(start, end)
            if line:
                lines[offset], count = line, count - 1
            elif start < end and self._window[start] in b"\r\n":
                count -= 1  # or a flood of empty lines would be read one by one
        return count

    def _line(self, start: int, end: int) -> tuple[bytes, int]:
        """The head of the line that begins there, and where the next one begins."""
        found = _BREAK.search(self._window, start, end)
        stop, following = found.span() if found else (end, end)
        return bytes(self._window[start : min(stop, start + _LINE)]), following

    def _line_start(self, floor: int, at: int) -> int:
        """Just after the last break between the two, else 0. A progress bar breaks with `\\r`."""
        newline = self._window.rfind(b"\n", floor, at)
        return max(newline, self._window.rfind(b"\r", max(floor, newline), at)) + 1

    def _back(self, at: int, count: int) -> int:
        for _ in range(count):
            crlf = self._window[max(0, at - 2) : at] == b"\r\n"
            at = self._line_start(0, max(0, at - 1 - crlf))
        return at


def text_of(line: bytes) -> str:
    return clean(line.decode(errors="replace"))
