"""Brings a private checkout to a commit, touching only the files that differ."""

import asyncio
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from agent import files
from agent.errors import SourceError
from agent.logs import log
from agent.model import PinnedSource
from agent.process.sandbox import Sandbox
from agent.process.sweep import sweep
from agent.source.git import as_committed, git, init
from agent.source.mirror import Mirror
from agent.source.progress import showing_progress
from agent.tasks import uninterrupted


@dataclass(frozen=True)
class _Checkout:
    """git runs what a repository's configuration names. So where a sandbox writes to the files,
    the repositories that the daemon uses are kept apart, and the sandbox gets copies."""

    folder: Path
    is_confined: bool

    @property
    def apart(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.git")

    def git_dir(self, module: str = "") -> Path:
        top = self.apart / files.digest(module)[:16] if self.is_confined else self.folder / module
        return top / ".git"


async def check_out(
    mirror: Mirror,
    pinned: PinnedSource,
    folder: Path,
    *,
    pristine: bool,
    sandbox: Sandbox | None = None,
) -> None:
    """Ignored files, such as build output, stay unless `pristine`. The caller owns `folder`.

    The folders of a `sandbox` are swept.
    """
    checkout = _Checkout(folder, bool(sandbox))
    if sandbox:  # a daemon that was killed has not done it
        await uninterrupted(asyncio.to_thread(sweep, sandbox))
        sandbox.swept.clear()
    try:
        async with showing_progress(f"checking out {pinned.commit[:10]}", folder):
            await _update(mirror, pinned, checkout, pristine)
    except (SourceError, OSError, ValueError, AttributeError) as error:
        log.warning("checkout is broken; starting it afresh", folder=folder, cause=error)
        try:
            async with mirror.reading(pinned):
                await _update(mirror, pinned, checkout, pristine=True)
        except SourceError as again:
            raise SourceError(f"Cannot check out {pinned.commit[:10]}: {again}") from again
    if sandbox:
        await uninterrupted(asyncio.to_thread(_lend_repositories, checkout, pinned))
        await uninterrupted(asyncio.to_thread(sweep, sandbox))


async def ignored_files(pinned: PinnedSource, folder: Path, *, confined: bool) -> list[Path]:
    """The files and folders that builds have left in a checkout, and that stay there."""
    query = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    found = []
    for module in ("", *pinned.modules):
        git_dir, top = _Checkout(folder, confined).git_dir(module), folder / module
        listing = await git(git_dir, *as_committed(lfs=False), *query, tree=top)
        found += [top / name for name in os.fsdecode(listing.stdout).split("\0")[:-1]]
    return found


async def _update(
    mirror: Mirror, pinned: PinnedSource, checkout: _Checkout, pristine: bool
) -> None:
    folder, record = checkout.folder, checkout.git_dir() / "aar-agent-checkout"
    pristine |= checkout.apart.exists() != checkout.is_confined
    before = json.loads(record.read_text()) if record.exists() and not pristine else {}
    # git leaves a file alone whose attributes have changed, and even obeys a .gitattributes that
    # it is about to remove. So only an empty folder gives what a fresh clone would.
    if before.get("attributes") != pinned.attributes:
        before = {}
        files.remove(record)
        for each in (folder, checkout.apart):
            await uninterrupted(asyncio.to_thread(files.remove, each))
    for path in before.get("modules", ()):
        if path not in pinned.modules and checkout.git_dir(path).is_dir():
            for each in (folder / path, checkout.git_dir(path)):
                await uninterrupted(asyncio.to_thread(files.remove, each))
    await _update_one(mirror, pinned.commit, checkout, "", pinned.lfs)
    if before != (wanted := {"modules": list(pinned.modules), "attributes": pinned.attributes}):
        files.write_atomically(record, json.dumps(wanted).encode())
    _copy_if_present(mirror.tag_list, checkout.git_dir() / "packed-refs")
    for path, commit in pinned.modules.items():
        await _update_one(mirror, commit, checkout, path, pinned.lfs)


async def _update_one(
    mirror: Mirror, commit: str, checkout: _Checkout, module: str, lfs: bool
) -> None:
    git_dir, folder = checkout.git_dir(module), checkout.folder / module
    if folder.resolve() != checkout.folder.resolve() / module:
        raise SourceError(f"The submodule {module} lies behind a link.")
    folder.mkdir(parents=True, exist_ok=True)
    if not git_dir.exists():
        git_dir.parent.mkdir(parents=True, exist_ok=True)
        await init(git_dir, commit, mirror.path / "lfs")
    # The objects stay in the mirror; a checkout has only an index and a HEAD of its own.
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(mirror.path / "objects") + b"\n")
    _copy_if_present(mirror.path / "shallow", git_dir / "shallow")
    for stale in git_dir.glob("*.lock"):
        stale.unlink()
    if checkout.is_confined:  # git-lfs would obey one that a build has left
        files.remove(folder / ".lfsconfig")
    exactly = as_committed(lfs=lfs)
    await git(git_dir, *exactly, "checkout", "-q", "--force", "--detach", commit, tree=folder)
    await git(git_dir, *exactly, "clean", "-qffd", tree=folder)
    if (head := (git_dir / "HEAD").read_text().strip()) != commit:
        raise SourceError(f"{folder} is at {head}, not at {commit}.")


def _lend_repositories(checkout: _Checkout, pinned: PinnedSource) -> None:
    for module in ("", *pinned.modules):
        files.remove(copy := checkout.folder / module / ".git")
        shutil.copytree(checkout.git_dir(module), copy)


def _copy_if_present(source: Path, target: Path) -> None:
    if source.exists():
        target.write_bytes(source.read_bytes())
    else:
        target.unlink(missing_ok=True)
