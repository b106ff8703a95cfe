"""Decides which folders must be watched, and how."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Self

from agent.source.git import common_dir_of
from agent.source.project import Source


class Scope(Enum):
    PRESENCE = auto()  # only whether the path appears, vanishes or is replaced
    FLAT = auto()  # the entries of a folder
    TREE = auto()  # a folder and all below it
    REFS = auto()  # a tree that git writes, one whole file at a time


@dataclass(frozen=True)
class Watch:
    path: str  # a folder's ends with a slash
    scope: Scope
    inode: tuple[int, int] | None  # with its device; None while the path is missing

    @classmethod
    def of(cls, path: Path, scope: Scope) -> Self:
        """Blocks."""
        text = str(path) if scope is Scope.PRESENCE else os.path.join(path, "")
        return cls(text, scope, _inode_of(text))

    def is_outdated(self) -> bool:
        """A watch stays with its inode, whatever the path comes to name. Blocks."""
        return _inode_of(self.path) != self.inode


def flat(folders: Iterable[Path]) -> set[Watch]:
    """Files are watched through their folders, since a save may replace them. Blocks."""
    return {Watch.of(folder, Scope.FLAT) for folder in folders}


def plan(source: Source, also: Iterable[Path]) -> set[Watch]:
    """The least that must be watched: for commits, only the refs. Blocks."""
    watches = flat(also)
    if not (folder := source.origin.folder):
        return watches
    watches |= {Watch.of(path, Scope.PRESENCE) for path in (folder, folder / ".git")}
    with suppress(OSError):  # the scan reports a source that cannot be read
        if git_dir := source.origin.git_dir:
            common = common_dir_of(git_dir)
            watches |= flat({git_dir, common})  # HEAD and packed-refs
            watches |= {Watch.of(common / name, Scope.REFS) for name in ("refs", "reftable")}
        else:
            watches |= flat([folder / ".git"])  # it may be on its way to becoming a repository
        if source.origin.builds_saves:
            watches.update(_around(folder, [*source.outputs, folder / ".git"]))
    return watches


def _around(folder: Path, avoided: Sequence[Path]) -> Iterator[Watch]:
    """Watches that cover a tree except `avoided`.

    Watching everything and filtering would still cost CPU for every event in those folders.
    """
    if folder in avoided:
        return
    whole = not any(path.is_relative_to(folder) for path in avoided)
    yield Watch.of(folder, Scope.TREE if whole else Scope.FLAT)
    with suppress(OSError):
        for child in () if whole else folder.iterdir():
            if child.is_dir() and not child.is_symlink():
                yield from _around(child, avoided)


def _inode_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
