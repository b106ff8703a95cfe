"""Brings a private checkout to a commit, touching only the files that differ."""

import asyncio
import json
import os
from pathlib import Path

from agent import files
from agent.errors import SourceError
from agent.logs import log
from agent.model import PinnedSource
from agent.source.git import as_committed, git, init
from agent.source.mirror import Mirror
from agent.source.progress import showing_progress
from agent.tasks import uninterrupted


async def check_out(mirror: Mirror, pinned: PinnedSource, folder: Path, *, pristine: bool) -> None:
    """Ignored files, such as build output, stay unless `pristine`. The caller owns `folder`."""
    try:
        async with showing_progress(f"checking out {pinned.commit[:10]}", folder):
            await _update(mirror, pinned, folder, pristine)
    except (SourceError, OSError, ValueError, AttributeError) as error:
        log.warning("checkout is broken; starting it afresh", folder=folder, cause=error)
        try:
            async with mirror.reading(pinned):
                await _update(mirror, pinned, folder, pristine=True)
        except SourceError as again:
            raise SourceError(f"Cannot check out {pinned.commit[:10]}: {again}") from again


async def ignored_files(pinned: PinnedSource, folder: Path) -> list[Path]:
    """The files and folders that builds have left in a checkout, and that stay there."""
    query = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    found = []
    for top in (folder, *(folder / path for path in pinned.modules)):
        listing = await git(top / ".git", *as_committed(lfs=False), *query, tree=top)
        found += [top / name for name in os.fsdecode(listing.stdout).split("\0")[:-1]]
    return found


async def _update(mirror: Mirror, pinned: PinnedSource, folder: Path, pristine: bool) -> None:
    record = folder / ".git" / "aar-agent-checkout"
    before = json.loads(record.read_text()) if record.exists() and not pristine else {}
    # git leaves a file alone whose attributes have changed, and even obeys a .gitattributes that
    # it is about to remove. So only an empty folder gives what a fresh clone would.
    if before.get("attributes") != pinned.attributes:
        before = {}
        files.remove(record)
        await uninterrupted(asyncio.to_thread(files.remove, folder))
    for path in before.get("modules", ()):
        if path not in pinned.modules and (folder / path / ".git").is_dir():
            await uninterrupted(asyncio.to_thread(files.remove, folder / path))
    await _update_one(mirror, pinned.commit, folder, pinned.lfs)
    if before != (wanted := {"modules": list(pinned.modules), "attributes": pinned.attributes}):
        files.write_atomically(record, json.dumps(wanted).encode())
    _copy_if_present(mirror.tag_list, folder / ".git" / "packed-refs")
    for path, commit in pinned.modules.items():
        await _update_one(mirror, commit, folder / path, pinned.lfs)


async def _update_one(mirror: Mirror, commit: str, folder: Path, lfs: bool) -> None:
    git_dir = folder / ".git"
    if not git_dir.exists():
        folder.mkdir(parents=True, exist_ok=True)
        await init(git_dir, commit, mirror.path / "lfs")
    # The objects stay in the mirror; a checkout has only an index and a HEAD of its own.
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(mirror.path / "objects") + b"\n")
    _copy_if_present(mirror.path / "shallow", git_dir / "shallow")
    for stale in git_dir.glob("*.lock"):
        stale.unlink()
    exactly = as_committed(lfs=lfs)
    await git(git_dir, *exactly, "checkout", "-q", "--force", "--detach", commit, tree=folder)
    await git(git_dir, *exactly, "clean", "-qffd", tree=folder)
    if (head := (git_dir / "HEAD").read_text().strip()) != commit:
        raise SourceError(f"{folder} is at {head}, not at {commit}.")


def _copy_if_present(source: Path, target: Path) -> None:
    if source.exists():
        target.write_bytes(source.read_bytes())
    else:
        target.unlink(missing_ok=True)
