"""Makes a commit in the mirror out of a working tree, through an index of our own."""

import os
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
    lfs = LFS_FILTER if shutil.which("git-lfs") else ()

    async def ours(*args: str, paths: set[bytes] | None = None) -> Completed:
        stdin = b"".join(path + b"\0" for path in sorted(paths or ()))
        return await git(mirror.path, *lfs, *args, tree=folder, stdin=stdin)

    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", *_EDITOR_FILES)
    if theirs := git_dir_of(folder):  # their index knows what is tracked although ignored
        present = await git(theirs, *listing, tree=folder)
    else:
        no_index = {"GIT_INDEX_FILE": str(mirror.path / "no-index")}
        present = await git(mirror.path, *listing, tree=folder, env=no_index)
    if head:
        await ours("read-tree", "--reset", head)  # keeps what it knows of unchanged files
    wanted = {p for p in _paths(present) if not left_out(os.fsdecode(p))}
    held = _paths(await ours("ls-files", "-z"))
    gone = {p for p in held - wanted if not (head and left_out(os.fsdecode(p)))}
    if gone:
        await ours("update-index", "-z", "--force-remove", "--stdin", paths=gone)
    # git lists a nested repository that is no submodule with a slash, and would not add it.
    wanted = {p for p in wanted if not p.endswith(b"/")}
    await ours("update-index", "-z", "--add", "--remove", "--replace", "--stdin", paths=wanted)
    return (await ours("write-tree")).text


def _paths(listing: Completed) -> set[bytes]:
    return set(listing.stdout.split(b"\0")) - {b""}
