"""Running git so that nobody's hooks, prompts, background jobs or preferences take part."""

import os
from collections.abc import Mapping
from pathlib import Path

from agent.errors import SourceError, ToolError
from agent.process import tool

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.logAllRefUpdates=false",  # a checkout's reflog would grow for ever
    "gc.auto=0",
    "i18n.logOutputEncoding=UTF-8",
    "maintenance.auto=false",
    "safe.directory=*",  # a service reads repositories that belong to people
    "submodule.recurse=false",
)
_ENV = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_REF_PARANOIA": "1",  # an older git passes over damaged pins, and sees nothing to heal
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LFS_SKIP_SMUDGE": "0",
    "GIT_LFS_SKIP_DOWNLOAD_ERRORS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
}


def _options(*settings: str) -> tuple[str, ...]:
    """On the command line, settings win over every configuration file and variable."""
    return tuple(word for setting in settings for word in ("-c", setting))


ALL_OF_LFS = _options("lfs.fetchInclude=", "lfs.fetchExclude=", "lfs.skipDownloadErrors=false")
LFS_FILTER = _options("filter.lfs.process=git-lfs filter-process", "filter.lfs.required=true")
# The mirror has the content by then, and a .lfsconfig among the files may be anyone's.
_NO_LFS_SERVER = _options(f"lfs.url=file://{os.devnull}")
_NO_LFS_FILTER = _options(
    *("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.clean=", "filter.lfs.required=false")
)
_AS_COMMITTED = _options(
    *("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.sparseCheckout=false"),
    *(f"core.attributesFile={os.devnull}", f"core.excludesFile={os.devnull}"),
    *("core.ignoreStat=false", "core.checkStat=default", "core.trustCtime=true"),
)


def as_committed(*, lfs: bool) -> tuple[str, ...]:
    """Options for writing files, so that the commit alone decides what is in them."""
    for_lfs = (*LFS_FILTER, *ALL_OF_LFS, *_NO_LFS_SERVER) if lfs else _NO_LFS_FILTER
    return (*_AS_COMMITTED, *for_lfs)


async def git(
    git_dir: Path | None,
    *args: str | Path,
    tree: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | Path = b"",
    stdout: Path | None = None,
    timeout: float = 3600,
    check: bool = True,
) -> tool.Completed:
    """Run git on exactly that repository: it never searches the folders above for one."""
    where = [f"--git-dir={git_dir or os.devnull}", *([f"--work-tree={tree}"] if tree else [])]
    try:
        return await tool.run(
            ["git", *_options(*_SETTINGS), *where, *args],
            cwd=tree or Path("/"),
            env={**(env or {}), **_ENV},
            stdin=stdin,
            stdout=stdout,
            timeout=timeout,
            check=check,
        )
    except ToolError as error:
        raise SourceError(" ".join(str(error).split())[:1000]) from error


async def init(git_dir: Path, object_id: str, lfs_store: Path) -> None:
    """An empty repository for objects like `object_id`, which checks files out unchanged."""
    algorithm = "sha256" if len(object_id) == 64 else "sha1"
    await git(git_dir, "init", "-q", "--bare", "--template=", f"--object-format={algorithm}")
    # Relative, since a CI job may restore the state folder at another path.
    relative = os.path.relpath(lfs_store.resolve(), git_dir.resolve())
    store = relative.replace("\\", "\\\\").replace('"', '\\"')
    with (git_dir / "config").open("a", errors="surrogateescape") as config:
        config.write(
            f"[core]\nbare = {git_dir.name != '.git'}\n"
            "autocrlf = false\neol = lf\nsafecrlf = false\n"
            f'[gc]\npackRefs = false\n[lfs]\nstorage = "{store}"\n'
        )


def git_dir_of(folder: Path) -> Path | None:
    """The repository of a plain, bare or worktree checkout whose top is `folder`."""
    entry = folder / ".git"
    if entry.is_file():
        return (folder / entry.read_text().removeprefix("gitdir:").strip()).resolve()
    for candidate in (entry, folder):
        if (candidate / "HEAD").is_file() and (candidate / "objects").is_dir():
            return candidate
    return None


def common_dir_of(git_dir: Path) -> Path:
    """Where the refs and objects are, which the worktrees of a repository share."""
    pointer = git_dir / "commondir"
    return (git_dir / pointer.read_text().strip()).resolve() if pointer.is_file() else git_dir
