"""The files that a run would see, learnt without a mirror and without writing to the source."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.source.git import git, git_dir_of, init
from agent.source.origin import Origin
from agent.source.tree import EXECUTABLE, GITLINK, SYMLINK, Listing, list_files

_PATIENCE = 20


@dataclass(frozen=True)
class Preview(Listing):
    """Of a commit in the repository at `place`, or else of the folder at `place`."""

    place: Path
    commit: str | None = None
    access: Mapping[str, str] | None = None
    folder: Path | None = None  # the user's own

    def why_absent(self, path: str) -> str | None:
        if not (self.folder and (self.folder / path).exists()):
            return None
        if self.commit:
            return f'{path} is not on the main branch. Commit it, or set trigger = "save".'
        return f"{path} is empty or ignored, so no run sees it. Add it to git."

    async def read(self, path: str) -> bytes:
        if self.commit is None:
            return await asyncio.to_thread((self.place / path).read_bytes)
        blob = ("cat-file", "blob", f"{self.commit}:{path}")
        return (await git(self.place, *blob, env=self.access, timeout=_PATIENCE)).stdout


async def saved(folder: Path) -> Preview:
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

    return Preview(await asyncio.to_thread(modes), folder, folder=folder)


def _mode_of(path: Path) -> str:
    if path.is_symlink():
        return SYMLINK
    if path.is_dir():
        return GITLINK
    return EXECUTABLE if path.stat().st_mode & 0o100 else "100644"


async def committed(git_dir: Path, commit: str, folder: Path | None = None) -> Preview:
    return Preview(await list_files(git_dir, commit), git_dir, commit, folder=folder)


async def remote(origin: Origin, ref: str, commit: str, scratch: Path) -> Preview:
    """Fetches the names in one commit. Contents follow when read, where the server allows that."""
    await init(scratch, commit, scratch)
    await git(scratch, "config", "--", "remote.origin.url", origin.url)
    fetch = ("fetch", "-q", "--no-tags", "--depth=1", "--filter=blob:none", "origin", ref)
    await git(scratch, *fetch, env=origin.access(), timeout=_PATIENCE)
    return replace(await committed(scratch, "FETCH_HEAD"), access=origin.access())
