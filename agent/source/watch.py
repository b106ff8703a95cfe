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
    """What a watch covers. Large trees come last, so that the others do not wait for them."""

    PRESENCE = auto()  # only whether the path appears, vanishes or is replaced
    FLAT = auto()  # the entries of a folder
    GIT = auto()  # the entries of a repository's own folder, such as HEAD and packed-refs
    REFS = auto()  # a tree of refs, which git writes one whole file at a time
    TREE = auto()  # a folder and all below it


@dataclass(frozen=True)
class Watch:
    path: str
    scope: Scope
    inode: tuple[int, int] | None  # with its device; None while the path is missing

    @classmethod
    def of(cls, path: Path, scope: Scope) -> Self:
        """Blocks."""
        return cls(str(path), scope, _inode_of(str(path)))

    def is_outdated(self) -> bool:
        """A watch stays with its inode, whatever the path comes to name. Blocks."""
        return _inode_of(self.path) != self.inode

    def folders(self) -> Iterator[str]:
        """Each is listed only after it was yielded, so watching it then misses nothing. Blocks."""
        waiting = [self.path] if self.inode and self.scope is not Scope.PRESENCE else []
        while waiting:
            yield (folder := waiting.pop())
            if self.scope not in (Scope.FLAT, Scope.GIT):
                with suppress(OSError), os.scandir(folder) as entries:
                    waiting += (each.path for each in entries if each.is_dir(follow_symlinks=False))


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
            watches |= {Watch.of(path, Scope.GIT) for path in (git_dir, common)}
            watches |= {Watch.of(common / name, Scope.REFS) for name in ("refs", "reftable")}
        else:  # it may be on its way to becoming a repository
            watches.add(Watch.of(folder / ".git", Scope.GIT))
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
