"""The files of one commit, submodules' included: which are inputs, and copies of a few."""

import asyncio
import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agent import files
from agent.errors import SourceError
from agent.model import PinnedSource
from agent.source.git import as_committed, git
from agent.source.mirror import Mirror
from agent.store.cache import Cache
from agent.tasks import Shared, uninterrupted

GITLINK, SYMLINK, EXECUTABLE = "160000", "120000", "100755"
Entries = dict[str, str]  # "<mode> <type> <id>" by path
_exports: Shared[Path] = Shared()  # the variants of a commit ask for the same one together


async def list_files(git_dir: Path, commit: str, prefix: str = "") -> Entries:
    listing = await git(git_dir, "ls-tree", "-r", "-z", commit)

    def parse() -> Entries:
        records = (record.split("\t", 1) for record in os.fsdecode(listing.stdout).split("\0")[:-1])
        return {prefix + path: entry for entry, path in records}

    return parse() if len(listing.stdout) < 100_000 else await asyncio.to_thread(parse)


def id_of(entry: str) -> str:
    return entry.rpartition(" ")[2]


def is_under(path: str, root: str) -> bool:
    return root in (".", path) or path.startswith(f"{root}/")


@dataclass(frozen=True)
class Listing:
    """The paths of a commit, or of a folder."""

    entries: Entries

    def holds(self, root: str) -> bool:
        return root in self.entries or any(is_under(path, root) for path in self.entries)

    def hides(self, path: str) -> bool:
        """Whether a path is, or lies behind, a link or a submodule, where we may not see."""
        way = (path, *map(str, Path(path).parents))
        return any(self.entries.get(step, "").startswith((GITLINK, SYMLINK)) for step in way)

    def is_executable(self, path: str) -> bool:
        return self.entries[path].startswith(EXECUTABLE)

    def why_absent(self, path: str) -> str | None:
        return None


@dataclass(frozen=True)
class Tree(Listing):
    pinned: PinnedSource
    mirror: Mirror

    async def read(self, path: str, cache: Cache, *, fresh: bool = False) -> bytes | None:
        """A small file, as a checkout would have it."""
        file = await self.export([path], cache, fresh=fresh) / path
        return file.read_bytes() if file.is_file() else None

    async def export(self, roots: Iterable[str], cache: Cache, *, fresh: bool = False) -> Path:
        """A folder with just these files and folders, and what their links point to."""
        async with self.mirror.reading(self.pinned):
            chosen = await self._with_link_targets(set(roots))
            key = files.digest(chosen)
            work = partial(self._find_or_write, chosen, cache, key, fresh)
            return await _exports.result((self.mirror, cache.root, cache.scope, key, fresh), work)

    async def _find_or_write(self, chosen: Entries, cache: Cache, key: str, fresh: bool) -> Path:
        if folder := await asyncio.to_thread(cache.get, "exports", key, fresh=fresh):
            return folder
        records = os.fsencode("".join(f"{entry}\t{path}\0" for path, entry in chosen.items()))
        async with cache.async_scratch() as scratch:
            (out := scratch / "tree").mkdir()
            index = {"GIT_INDEX_FILE": str(scratch / "index")}
            fill = ("update-index", "-z", "--index-info")
            write = (*as_committed(lfs=self.pinned.lfs), "checkout-index", "--all")
            await git(self.mirror.path, *fill, tree=out, env=index, stdin=records)
            await git(self.mirror.path, *write, tree=out, env=index)
            # If the scratch folder were removed meanwhile, half an export could be kept as whole.
            keep = asyncio.to_thread(cache.put, "exports", key, out, fresh=fresh)
            return await uninterrupted(keep)

    async def _with_link_targets(self, roots: set[str]) -> Entries:
        def select() -> Entries:
            folders = tuple("" if root == "." else f"{root}/" for root in roots)
            return {
                path: entry
                for path, entry in self.entries.items()
                if (path in roots or path.startswith(folders) or path.endswith(".gitattributes"))
                and not entry.startswith(GITLINK)
            }

        followed: set[str] = set()
        while True:
            # A root may also lie behind a link, as `include` does in `lib -> src/lib`.
            parents = {str(parent) for root in roots for parent in Path(root).parents}
            roots |= {path for path in parents if self.entries.get(path, "").startswith(SYMLINK)}
            chosen = await asyncio.to_thread(select)
            links = {path for path, entry in chosen.items() if entry.startswith(SYMLINK)} - followed
            if not links:
                return chosen
            followed |= links
            roots |= {await self._target_of(link) for link in links}

    async def _target_of(self, link: str) -> str:
        text = (await git(self.mirror.path, "cat-file", "blob", id_of(self.entries[link]))).stdout
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), os.fsdecode(text)))
        through = (
            self.entries.get(str(parent), "")
            for parent in Path(link).parent.joinpath(os.fsdecode(text)).parents
        )
        climbs_a_link = b".." in text and any(entry.startswith(SYMLINK) for entry in through)
        if target.startswith("/") or is_under(target, "..") or climbs_a_link:
            raise SourceError(
                f"{link} is a link that leaves the source, and would be packaged. "
                "Commit the file itself in its place."
            )
        return target


@dataclass(frozen=True)
class Difference:
    path: str
    is_edit: bool  # the file is neither new nor gone
    is_link: bool


async def differences(mirror: Mirror, old: PinnedSource, new: PinnedSource) -> list[Difference]:
    """The files that differ, submodules' included. Their sets of submodules must be the same."""
    pairs = {f"{path}/": (old.modules[path], commit) for path, commit in new.modules.items()}
    found = []
    for prefix, (before, after) in {"": (old.commit, new.commit), **pairs}.items():
        if before != after:
            listing = await git(mirror.path, "diff-tree", "-r", "-z", "--no-renames", before, after)
            fields = os.fsdecode(listing.stdout).split("\0")
            for change, path in zip(fields[::2], fields[1::2], strict=False):
                modes = change[1:].split()[:2]
                if GITLINK not in modes:
                    found.append(Difference(prefix + path, change.endswith("M"), SYMLINK in modes))
    return found
