"""Finds a text in a log of any size."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from agent.process.diagnostics import ESCAPE

_CHUNK = 256 * 1024
_LIMIT = 1000
_ESCAPE = re.compile(ESCAPE.encode())


@dataclass(frozen=True)
class Matches:
    offsets: list[int]  # one in each line that has the text
    next: int | None  # the `offset` at which to ask for more, if there are more


def search(log: Path, text: str, offset: int) -> Matches:
    """Blocks."""
    found = list(islice(_matches(log, text.encode(errors="replace").lower(), offset), _LIMIT + 1))
    return Matches(found[:_LIMIT], found[_LIMIT] if found[_LIMIT:] else None)


def _matches(log: Path, text: bytes, start: int) -> Iterator[int]:
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(start)
        while chunk := file.read(_CHUNK) + (rest := file.readline(_CHUNK)):
            if text in _plain(chunk):
                for line in chunk.split(b"\n"):
                    if text in _plain(line):
                        yield start + max(0, line.lower().find(text))
                    start += len(line) + 1
            if len(rest) == _CHUNK and not rest.endswith(b"\n"):  # the text may lie across the cut
                file.seek(1 - len(text), 1)
            start = file.tell()


def _plain(data: bytes) -> bytes:
    return (_ESCAPE.sub(b"", data) if b"\x1b" in data else data).lower()
