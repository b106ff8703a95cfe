"""`build_params`, read as build.py's argument parser reads them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_DEEPEST_FILE = 8  # argument files may name each other


@dataclass(frozen=True)
class Option:
    """A flag with its values, be they `--flag=value` or further items."""

    words: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.words[0].partition("=")[0]

    @property
    def values(self) -> tuple[str, ...]:
        _, attached, value = self.words[0].partition("=")
        return (value, *self.words[1:]) if attached else self.words[1:]


class Params:
    def __init__(self, words: Sequence[str]) -> None:
        groups: list[list[str]] = []
        for word in words:
            if not groups or word.startswith(("--", "@")):
                groups.append([])
            groups[-1].append(word)
        self.options = [Option(tuple(group)) for group in groups]

    @classmethod
    def expanded(
        cls, words: Sequence[str], folder: Path | None, sees: Callable[[Path], bool] = bool
    ) -> Self:
        """With each `@file` that can be read from `folder` replaced by its content. Blocks."""
        return cls(list(_expand(words, folder or Path("/"), _DEEPEST_FILE, sees)))

    def __contains__(self, name: str) -> bool:
        return any(option.name == name for option in self.options)

    def value(self, name: str) -> str | None:
        """That of the last mention, which wins."""
        mentions = [option.values for option in self.options if option.name == name]
        return mentions[-1][0] if mentions and mentions[-1] else None

    def define(self, name: str) -> str | None:
        """What `--cmake_extra_defines` sets a CMake variable to."""
        options = (option for option in self.options if option.name == "--cmake_extra_defines")
        pairs = (value.partition("=") for option in options for value in option.values)
        return {key.partition(":")[0]: value for key, _, value in pairs}.get(name)

    def switch(self, name: str) -> bool | None:
        """The same, as CMake reads a boolean."""
        value = self.define(name)
        return None if value is None else value.upper() not in ("", "OFF", "0", "FALSE", "NO", "N")

    def may_name(self, path: str) -> bool:
        """Whether a value has this path in it, or an unread argument file could."""
        named = re.compile(rf"(^|[=/;]){re.escape(path)}($|[/;])")
        words = (word for option in self.options for word in option.words)
        return any(word.startswith("@") or named.search(word) for word in words)

    def without(self, unwanted: Callable[[Option], bool]) -> list[str]:
        return [word for option in self.options if not unwanted(option) for word in option.words]


def _expand(
    words: Sequence[str], folder: Path, depth: int, sees: Callable[[Path], bool]
) -> Iterator[str]:
    for word in words:
        try:
            is_file = depth and word.startswith("@") and sees(folder / word[1:])
            text = (folder / word[1:]).read_text() if is_file else None
        except (OSError, ValueError):
            text = None  # build.py will say so
        yield from [word] if text is None else _expand(text.split(), folder, depth - 1, sees)
