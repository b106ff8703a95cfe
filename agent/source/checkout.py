"""Brings a private checkout to a commit, touching only the files that differ."""

import asyncio
import json
import os
from pathlib import Path

from agent import files
from agent.errors import SourceError
from agent.logs import log
from agent.model import PinnedSource
from agent.source.git import LFS_FILTER, git, init
from agent.source.mirror import Mirror
from agent.source.progress import showing_progress
from agent.tasks import uninterrupted


async def check_out(mirror: Mirror, pinned: PinnedSource, folder: Path, *, pristine: bool) -> None:
    """Ignored files, such as build output, stay unless `pristine`. The caller owns `folder`."""
    try:
        async with showing_progress(f"checking out {pinned.commit[:10]}", folder):
            await _update(mirror, pinned, folder, pristine)
    except (SourceError, OSError, ValueError) as error:
        log.warning("checkout is broken; starting it afresh", folder=folder, cause=error)
        await uninterrupted(asyncio.to_thread(files.remove, folder))
        try:
            await _update(mirror, pinned, folder, pristine)
        except SourceError as again:
            raise SourceError(
                f"Cannot check out {pinned.commit[:10]}: {again} "
                f"If objects are damaged, remove {mirror.path}; it is fetched anew."
            ) from again


async def _update(mirror: Mirror, pinned: PinnedSource, folder: Path, pristine: bool) -> None:
    record = folder / ".git" / "aar-agent-modules"
    before = json.loads(record.read_text()) if record.exists() else []
    for path in before:
        if path not in pinned.modules and (folder / path / ".git").is_dir():
            await uninterrupted(asyncio.to_thread(files.remove, folder / path))
    await _update_one(mirror, pinned.commit, folder, pinned.lfs, pristine)
    if before != list(pinned.modules):
        files.write_atomically(record, json.dumps(list(pinned.modules)).encode())
    _copy_if_present(mirror.tag_list, folder / ".git" / "packed-refs")
    for path, commit in pinned.modules.items():
        await _update_one(mirror, commit, folder / path, pinned.lfs, pristine)


async def _update_one(mirror: Mirror, commit: str, folder: Path, lfs: bool, pristine: bool) -> None:
    git_dir = folder / ".git"
    if not git_dir.exists():
        folder.mkdir(parents=True, exist_ok=True)
        await init(git_dir, commit, mirror.path / "lfs")
    # The objects stay in the mirror; a checkout has only an index and a HEAD of its own.
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(mirror.path / "objects") + b"\n")
    _copy_if_present(mirror.path / "shallow", git_dir / "shallow")
    for stale in git_dir.glob("*.lock"):
        stale.unlink()
    if pristine:  # without its index, git rewrites every file under the current .gitattributes
        (git_dir / "index").unlink(missing_ok=True)
    switch = (*(LFS_FILTER if lfs else ()), "checkout", "-q", "--force", "--detach", commit)
    await git(git_dir, *switch, tree=folder)
    await git(git_dir, "clean", "-qffdx" if pristine else "-qffd", tree=folder)
    if (head := (git_dir / "HEAD").read_text().strip()) != commit:
        raise SourceError(f"{folder} is at {head}, not at {commit}.")


def _copy_if_present(source: Path, target: Path) -> None:
    if source.exists():
        target.write_bytes(source.read_bytes())
    else:
        target.unlink(missing_ok=True)
