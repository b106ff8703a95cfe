"""The files that a run would see, learnt without a mirror and without writing to the source."""

import asyncio
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.errors import SourceError
from agent.source.git import as_committed, common_dir_of, git, git_dir_of, init
from agent.source.origin import Origin
from agent.source.tree import (
    EXECUTABLE,
    GITLINK,
    SYMLINK,
    Entries,
    Listing,
    id_of,
    is_under,
    list_files,
)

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

    async def copy(self, roots: Collection[str], out: Path) -> None:
        """Write these files and folders. Raises `SourceError` where only a run could get them."""
        chosen = {p: e for p, e in self.entries.items() if any(is_under(p, r) for r in roots)}
        if any(map(self.hides, (*roots, *chosen))):  # a link may lead anywhere in the source
            chosen = self.entries
        out.mkdir()
        modules = [path for path, entry in chosen.items() if entry.startswith(GITLINK)]
        wanted = [m for m in modules if any(is_under(m, r) or is_under(r, m) for r in roots)]
        if absent := [m for m in wanted if not (self.folder and any((self.folder / m).glob("*")))]:
            raise SourceError(f"the submodule {absent[0]} is not checked out here")
        if self.commit:
            await self._check_out({p: e for p, e in chosen.items() if p not in modules}, out)
        names = wanted if self.commit else [*(chosen.keys() - modules), *wanted]
        await asyncio.to_thread(_copy_saved, self.folder or self.place, names, out)

    async def lend_history(self, out: Path) -> None:
        """Make a copy of all files a checkout, as in a run, for a script that asks git."""
        if self.folder and (git_dir := git_dir_of(self.folder)):
            own, common = out / ".git", common_dir_of(git_dir)
            head = await git(git_dir, "rev-parse", self.commit or "HEAD", check=False)
            if head.code == 0:
                await init(own, head.text, common / "lfs")
                (own / "objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
                await git(own, "update-ref", "--no-deref", "HEAD", head.text)
                await git(own, "fetch", "-q", "--update-shallow", common, "refs/tags/*:refs/tags/*")
                await git(own, "read-tree", "HEAD", tree=out)

    async def _check_out(self, chosen: Entries, out: Path) -> None:
        """Through an index of its own, which leaves the repository as it is."""
        attributes = {p: e for p, e in self.entries.items() if p.endswith(".gitattributes")}
        records = "".join(f"{entry}\t{path}\0" for path, entry in (attributes | chosen).items())
        env = {**(self.access or {}), "GIT_INDEX_FILE": f"{out}.index"}
        fill = ("-c", "core.splitIndex=false", "update-index", "-z", "--index-info")
        await git(self.place, *fill, tree=out, env=env, stdin=os.fsencode(records))
        if self.access is not None:  # git would ask the server for one file at a time
            ids = "\n".join(map(id_of, (attributes | chosen).values())).encode()
            fetch = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--stdin", "origin")
            quick = ("-c", "fetch.negotiationAlgorithm=noop")
            await git(self.place, *quick, *fetch, env=self.access, stdin=ids, check=False)
        lfs = bool(shutil.which("git-lfs"))
        await git(self.place, *as_committed(lfs=lfs), "checkout-index", "--all", tree=out, env=env)


def _copy_saved(folder: Path, names: Iterable[str], out: Path) -> None:
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            shutil.copytree(folder / name, out / name, True, shutil.ignore_patterns(".git"))
        else:
            shutil.copy(folder / name, out / name, follow_symlinks=False)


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
