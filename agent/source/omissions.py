"""What a commit lacks of the user's folder, although the build looks likely to need it."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent.source.git import git, git_dir_of
from agent.source.tree import SYMLINK, Tree, is_under


async def omissions(folder: Path, tree: Tree, params: Sequence[str], *, edits: bool) -> list[str]:
    """Absent files that `params` name; and edited submodules, where `edits` are built."""
    found = await asyncio.to_thread(lambda: list(_absent(folder, tree, params)))
    for path in tree.pinned.modules if edits else ():
        if git_dir := await asyncio.to_thread(git_dir_of, folder / path):
            status = ("status", "--porcelain", "--ignore-submodules=dirty")
            if (await git(git_dir, *status, tree=folder / path, check=False)).text:
                found.append(
                    f"The submodule {path} has uncommitted changes, which the run leaves "
                    f"out. Commit them there."
                )
    return found


def _absent(folder: Path, tree: Tree, params: Sequence[str]) -> Iterator[str]:
    words = (word for param in params for word in re.split(r"[=,;]|^@", param))
    # An absolute path means the same file from any checkout.
    paths = (os.path.normpath(word) for word in words if word and word[0] not in "/-")
    for path in dict.fromkeys(paths):
        if not os.path.exists(folder / path):
            continue
        if is_under(path, ".."):
            yield (
                f"The build needs {path}, which is outside the source and so not in the "
                f"checkout. Write an absolute path."
            )
        elif not (tree.holds(path) or _is_behind_a_link(path, tree)):
            yield (
                f"The build seems to need {path}, which is ignored or not committed and so not "
                f"in the checkout. Add it to git."
            )


def _is_behind_a_link(path: str, tree: Tree) -> bool:
    return any(tree.entries.get(str(p), "").startswith(SYMLINK) for p in Path(path).parents)
