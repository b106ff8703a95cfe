"""A block of lines that is drawn over itself on a terminal."""

import shutil
from collections.abc import Sequence
from typing import TextIO


class Block:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown: list[str] = []

    def draw(self, lines: Sequence[str]) -> None:
        """Lines are cut to the screen, since one that wrapped could not be erased."""
        if self._stream.isatty():
            columns, rows = shutil.get_terminal_size()
            self._show("", [line[: columns - 1] for line in lines[: rows - 1]])

    def write_above(self, text: str) -> None:
        self._show(text, self._shown)

    def _show(self, above: str, lines: list[str]) -> None:
        erase = f"\x1b[{len(self._shown)}F\x1b[J" if self._shown else ""
        self._shown = lines
        self._stream.write(erase + above + "".join(f"{line}\n" for line in lines))
        self._stream.flush()
