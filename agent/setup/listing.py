"""The files that a run would see, learnt without a mirror and without writing to the source."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.source.git import git, git_dir_of, init
from agent.source.origin import Origin
from agent.source.tree import GITLINK, SYMLINK, is_under

EXECUTABLE, _PLAIN = "100755", "100644"
_PATIENCE = 20


@dataclass(frozen=True)
class Listing:
    """Of a commit in the repository at `place`, or else of the folder at `place`."""

    modes: dict[str, str]  # git's, by path
    place: Path
    commit: str | None = None
    access: Mapping[str, str] | None = None

    def holds(self, path: str) -> bool:
        return any(is_under(name, path) for name in self.modes)

    def hides(self, path: str) -> bool:
        """Whether a path is, or lies behind, a link or a submodule, where we do not look."""
        way = (path, *map(str, Path(path).parents))
        return any(self.modes.get(step) in (GITLINK, SYMLINK) for step in way)

    async def read(self, path: str) -> bytes:
        if self.commit is None:
            return await asyncio.to_thread((self.place / path).read_bytes)
        blob = ("cat-file", "blob", f"{self.commit}:{path}")
        return (await git(self.place, *blob, env=self.access, timeout=_PATIENCE)).stdout


async def saved(folder: Path) -> Listing:
    """What is in a folder now, less what git ignores."""
    with TemporaryDirectory(prefix="aar-agent-") as scratch:
        if not (git_dir := git_dir_of(folder)):
            await init(git_dir := Path(scratch), "", Path(scratch))
        query = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = os.fsdecode((await git(git_dir, *query, tree=folder)).stdout).split("\0")[:-1]

    def modes() -> dict[str, str]:
        # A trailing slash marks a nested repository that is no submodule, which no run sees.
        present = (name for name in names if name[-1] != "/" and os.path.lexists(folder / name))
        return {name: _mode_of(folder / name) for name in sorted(present)}

    return Listing(await asyncio.to_thread(modes), folder)


def _mode_of(path: Path) -> str:
    if path.is_symlink():
        return SYMLINK
    if path.is_dir():
        return GITLINK
    return EXECUTABLE if path.stat().st_mode & 0o100 else _PLAIN


async def committed(git_dir: Path, commit: str, access: Mapping[str, str] | None = None) -> Listing:
    listing = await git(git_dir, "ls-tree", "-r", "-z", commit, env=access, timeout=_PATIENCE)
    records = (record.split("\t", 1) for record in os.fsdecode(listing.stdout).split("\0")[:-1])
    return Listing({path: entry.split()[0] for entry, path in records}, git_dir, commit, access)


async def remote(origin: Origin, ref: str, commit: str, scratch: Path) -> Listing:
    """Fetches the names in one commit. Contents follow when read, where the server allows that."""
    await init(scratch, commit, scratch)
    await git(scratch, "config", "--", "remote.origin.url", origin.url)
    fetch = ("fetch", "-q", "--no-tags", "--depth=1", "--filter=blob:none", "origin", ref)
    await git(scratch, *fetch, env=origin.access(), timeout=_PATIENCE)
    return await committed(scratch, "FETCH_HEAD", origin.access())
