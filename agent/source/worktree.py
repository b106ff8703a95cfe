"""Makes a commit in the mirror out of a working tree, through an index of our own."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from agent import files
from agent.errors import SourceError
from agent.process.tool import Completed
from agent.source.git import LFS_FILTER, git, git_dir_of
from agent.source.mirror import Mirror

_EDITOR_FILES = [f"--exclude={glob}" for glob in (".*.sw?", "*~", ".#*", "\\#*#", "4913")]
# A fixed author and date make the commit a function of the content.
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "aar-agent", "EMAIL": "", "DATE": "2000-01-01T00:00:00Z"}.items()
}


async def commit_tree(
    mirror: Mirror, folder: Path, head: str | None, left_out: Callable[[str], bool]
) -> str:
    """The commit that holds `folder` as it is: `head` itself when nothing differs from that.

    Paths that are `left_out` stay as `head` has them.
    """
    async with mirror.lock:
        await mirror.prepare(head or "")
        try:
            tree = await _write_tree(mirror, folder, head, left_out)
        except SourceError:  # the index may be damaged, or name objects since collected
            files.remove(mirror.path / "index")
            tree = await _write_tree(mirror, folder, head, left_out)
        if head and tree == (await git(mirror.path, "rev-parse", f"{head}^{{tree}}")).text:
            return head
        origin = ("-p", head, "-m", f"Uncommitted edits on {head[:10]}") if head else ()
        made = await git(
            mirror.path,
            *("commit-tree", "--no-gpg-sign", *(origin or ("-m", "Saved files")), tree),
            env=_IDENTITY,
        )
        mirror.pin(made.text)
        return made.text


async def _write_tree(
    mirror: Mirror, folder: Path, head: str | None, left_out: Callable[[str], bool]
) -> str:
    options = [*(LFS_FILTER if shutil.which("git-lfs") else ()), *await _own_settings(folder)]

    async def ours(*args: str, stdin: bytes = b"") -> Completed:
        return await git(mirror.path, *options, *args, tree=folder, stdin=stdin)

    present = await _present(mirror, folder)
    if head:
        await ours("read-tree", "--reset", head)  # keeps what it knows of unchanged files
    held = await ours("ls-files", "-z")

    def compare() -> list[bytes]:
        wanted = {
            p for p in present - _behind_links(folder, present) if not left_out(os.fsdecode(p))
        }
        gone = {p for p in _paths(held) - wanted if not (head and left_out(os.fsdecode(p)))}
        return [b"".join(path + b"\0" for path in sorted(paths)) for paths in (gone, wanted)]

    gone, wanted = await asyncio.to_thread(compare)
    if gone:
        await ours("update-index", "-z", "--force-remove", "--stdin", stdin=gone)
    await ours("update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=wanted)
    return (await ours("write-tree")).text


async def _own_settings(folder: Path) -> list[str]:
    """The user's settings that decide whether git sees a file as changed."""
    if not (git_dir := git_dir_of(folder)):
        return []
    keys = r"^core\.(filemode|autocrlf|symlinks)$"
    found = (await git(git_dir, "config", "--get-regexp", keys, check=False)).text.splitlines()
    return [word for line in found for word in ("-c", line.replace(" ", "=", 1))]


async def _present(mirror: Mirror, folder: Path) -> set[bytes]:
    """The files that are tracked or not ignored, with those of clones that are no submodule."""
    command = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", *_EDITOR_FILES)
    if theirs := git_dir_of(folder):  # their index knows what is tracked although ignored
        listing = await git(theirs, *command, tree=folder)
    else:
        no_index = {"GIT_INDEX_FILE": str(mirror.path / "no-index")}
        listing = await git(mirror.path, *command, tree=folder, env=no_index)
    paths = await asyncio.to_thread(_paths, listing)
    for clone in [path for path in paths if path.endswith(b"/")]:
        paths.remove(clone)
        paths |= {clone + path for path in await _present(mirror, folder / os.fsdecode(clone))}
    return paths


def _behind_links(folder: Path, paths: set[bytes]) -> set[bytes]:
    """Files that are still tracked, although a link has replaced their folder."""
    folders = {path.rpartition(b"/")[0] for path in paths}
    parents = {f[: part.end()] for f in folders for part in re.finditer(rb"[^/]+", f)}
    links = tuple(p + b"/" for p in parents & paths if (folder / os.fsdecode(p)).is_symlink())
    return {path for path in paths if path.startswith(links)}


def _paths(listing: Completed) -> set[bytes]:
    return set(listing.stdout.split(b"\0")) - {b""}
