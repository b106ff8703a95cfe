"""A block of lines that is drawn over itself on a terminal."""

import shutil
from collections.abc import Sequence
from typing import TextIO


class Block:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._height = 0

    def draw(self, lines: Sequence[str]) -> None:
        """Lines are cut to the screen, since one that wrapped could not be erased."""
        if not self._stream.isatty():
            return
        columns, rows = shutil.get_terminal_size()
        shown = [line[: columns - 1] for line in lines[: rows - 1]]
        erase = f"\x1b[{self._height}F\x1b[J" if self._height else ""
        self._height = len(shown)
        self._stream.write(erase + "".join(f"{line}\n" for line in shown))
        self._stream.flush()
