"""The source as the reader sees it, and the two formats that hold a build's plain values."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import islice, takewhile
from pathlib import Path

from agent import files

_PROPERTY = re.compile(r"^[ \t]*((?:\\.|[^\s=:#!\\])(?:\\.|[^\s=:\\])*)[ \t]*[=:]?[ \t]*(.*)", re.M)
_ESCAPE = re.compile(r"\\(?:u([\da-fA-F]{4})|(.))")


class Files:
    """Remembers what it was asked, since a reading holds for as long as the answers do."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        self.paths = sorted(paths)
        self._read = read
        self.texts: dict[str, str] = {}
        self.listings: dict[str, list[str]] = {}
        self.presence: dict[str, bool] = {}

    def would_answer_as(self, earlier: "Files") -> bool:
        """About names. What the files hold is for the caller to compare."""
        is_listed = all(self.under(folder) == was for folder, was in earlier.listings.items())
        return is_listed and all(self.holds(path) == was for path, was in earlier.presence.items())

    @classmethod
    def of_folder(cls, folder: Path, paths: Iterable[str]) -> "Files":
        def read(path: str) -> bytes:
            return (folder / path).read_bytes() if (folder / path).is_file() else b""

        return cls(paths, read)

    def _from(self, prefix: str) -> Iterable[str]:
        rest = (self.paths[at] for at in range(bisect_left(self.paths, prefix), len(self.paths)))
        return takewhile(lambda path: path.startswith(prefix), rest)

    def is_file(self, path: str) -> bool:
        return self.holds(path) and path in islice(self._from(path), 1)

    def holds(self, path: str) -> bool:
        """Whether it is a file, or a folder with files."""
        found = path == "." or path in islice(self._from(path), 1) or any(self._from(f"{path}/"))
        return self.presence.setdefault(path, found)

    def may_hold(self, path: str) -> bool:
        """Also behind a link or in a submodule, whose files a listing may lack."""
        return self.holds(path) or any(self.is_file(str(each)) for each in Path(path).parents)

    def under(self, folder: str) -> list[str]:
        found = list(self._from("" if folder == "." else f"{folder}/"))
        return self.listings.setdefault(folder, found)

    def text(self, path: str) -> str | None:
        if path not in self.texts and self.is_file(path):
            self.texts[path] = files.decode(self._read(path), "replace")
        return self.texts.get(path)


def properties(text: str) -> dict[str, str]:
    """Java's .properties format."""

    def plain(escaped: str) -> str:
        controls = {"n": "\n", "t": "\t"}
        return _ESCAPE.sub(
            lambda m: chr(int(m[1], 16)) if m[1] else controls.get(m[2], m[2]), escaped
        )

    uncommented = re.sub(r"(?m)^[ \t]*[#!].*", "", text)
    joined = re.sub(r"(?<!\\)((?:\\\\)*)\\\n[ \t]*", r"\1", uncommented)
    return {plain(key): plain(value).strip() for key, value in _PROPERTY.findall(joined)}
