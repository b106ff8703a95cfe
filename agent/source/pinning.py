"""Fetches the rest of a commit: its submodules and its LFS content, each once."""

import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent import files, redact
from agent.errors import SourceError, UnusableSource
from agent.model import PinnedSource, UnusedModules
from agent.source import lfs
from agent.source.git import common_dir_of, git, git_dir_of
from agent.source.mirror import Mirror
from agent.source.origin import Origin, bare
from agent.source.tree import GITLINK, SYMLINK, Entries, Tree, id_of, list_files

MainCommit = Callable[[], Awaitable[str]]


@dataclass(frozen=True)
class _Repository:
    """One that a commit names: its own, or a submodule's."""

    copy: Path | None  # the user's, where there is one
    commit: str | None  # whose .lfsconfig counts


async def complete(
    mirror: Mirror, origin: Origin, commit: str, unused: UnusedModules, main: MainCommit | None
) -> Tree:
    """With `main`, the commit is a stranger's. It gets only the repositories and LFS servers that
    the main branch names, since the daemon's credentials open others too."""
    gathering = _Gathering(mirror, origin, unused, main)
    await gathering.add(commit, "", origin.url, origin.git_dir)
    pinned = PinnedSource(
        commit, gathering.modules, gathering.lfs, files.digest(gathering.attributes)
    )
    return Tree(gathering.entries, pinned, mirror)


def resolve_url(base: str, url: str) -> str:
    """A submodule's URL, which may be relative to that of its parent."""
    if not url.startswith(("./", "../")):
        return url
    base, separator = base.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            cut = base.rfind("/") if "/" in base else base.rfind(":")
            base, separator = base[:cut], base[cut]
    return base + separator + url


class _Gathering:
    def __init__(
        self, mirror: Mirror, origin: Origin, unused: UnusedModules, main: MainCommit | None = None
    ) -> None:
        self._main = main
        self._named_by_main: dict[str, _Repository] | None = None
        self.named: dict[str, _Repository] = {}  # by URL
        self._mirror = mirror
        self._origin = origin
        self._unused = unused
        self.entries: Entries = {}
        self.modules: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.lfs = False

    async def add(self, commit: str, prefix: str, url: str, git_dir: Path | None) -> None:
        """`git_dir` is the user's own copy of this repository, where there is one."""
        self.named[address := url] = _Repository(git_dir, commit)
        entries = await list_files(self._mirror.path, commit, prefix)
        self.entries |= entries
        if self._main and (entry := entries.get(path := f"{prefix}.lfsconfig")):
            await self._require_self_contained(path, entry)
        attributes = {p: id_of(e) for p, e in entries.items() if p.endswith(".gitattributes")}
        self.attributes |= attributes
        modules = f"{prefix}.gitmodules" in entries
        if git_dir and (attributes or modules):  # go on from where the user's copy was cloned
            url = (await git(git_dir, "config", "remote.origin.url", check=False)).text or url
        if attributes:
            query = "\n".join(attributes.values()).encode()
            texts = await git(self._mirror.path, "cat-file", "--batch", stdin=query)
            if b"filter=lfs" in texts.stdout:
                settings = (await self._permitted(address, prefix)).commit
                self.lfs = await lfs.fetch(
                    self._mirror, self._origin, commit, url, git_dir, settings
                )
        for name, keys in (await self._declared(commit) if modules else {}).items():
            path = prefix + keys.get("path", "").rstrip("/")
            unused = path in self._unused.paths and self._unused.if_tree_has in self.entries
            skipped = unused or keys.get("update") == "none"
            if not entries.get(path, "").startswith(GITLINK):
                continue
            address = resolve_url(url, keys.get("url", ""))
            copy = None if self._main else self._local_copy(path, name, git_dir)
            self.named[address] = _Repository(copy, None)
            if not skipped:
                self.modules[path] = id_of(entries[path])
                copy = (await self._permitted(address, path)).copy
                await self._fetch_module(path, address, copy)
                await self.add(self.modules[path], f"{path}/", address, copy)

    async def _require_self_contained(self, path: str, entry: str) -> None:
        """git-lfs reads it during a checkout, outside the sandbox."""
        text = await git(self._mirror.path, "cat-file", "blob", id_of(entry), check=False)
        if entry.startswith(SYMLINK) or re.search(rb"(?i)\[\s*include", text.stdout):
            raise UnusableSource(
                f"The pull request's {path} is a link, or includes another file. "
                "Make it a plain file that holds its settings itself."
            )

    async def _permitted(self, url: str, path: str) -> _Repository:
        if not self._main:
            return self.named[url]
        if self._named_by_main is None:
            of_main = _Gathering(self._mirror, self._origin, self._unused)
            await of_main.add(await self._main(), "", self._origin.url, self._origin.git_dir)
            self._named_by_main = of_main.named
        if url not in self._named_by_main:
            raise UnusableSource(
                f"The pull request takes the submodule {path} from {redact.mask(url)}, which the "
                "main branch does not name. Add it there first, or build this commit as a branch."
            )
        return self._named_by_main[url]

    async def _declared(self, commit: str) -> dict[str, dict[str, str]]:
        query = ("config", "--no-includes", "-zl", f"--blob={commit}:.gitmodules")
        listing = await git(self._mirror.path, *query)
        declared: dict[str, dict[str, str]] = {}
        for record in os.fsdecode(listing.stdout).split("\0")[:-1]:
            key, _, value = record.partition("\n")
            if key.startswith("submodule."):
                name, _, setting = key.removeprefix("submodule.").rpartition(".")
                declared.setdefault(name, {})[setting] = value
        return declared

    def _local_copy(self, path: str, name: str, parent: Path | None) -> Path | None:
        if not (parent and self._origin.folder):
            return None
        places = (self._origin.folder / path, common_dir_of(parent) / "modules" / name)
        return next(filter(None, map(git_dir_of, places)), None)

    async def _fetch_module(self, path: str, url: str, copy: Path | None) -> None:
        commit = self.modules[path]
        if self._mirror.has(commit):
            return
        if copy:
            with suppress(SourceError):
                await self._mirror.copy(copy, commit)
                return
        env = self._origin.access(url)
        if self._origin.folder is None:  # as in git: a remote cannot ask for this machine's files
            env["GIT_PROTOCOL_FROM_USER"] = "0"
        try:
            await self._mirror.fetch_commit(bare(url), commit, env)
        except SourceError as error:
            raise SourceError(
                f"Cannot fetch commit {commit[:10]} of the submodule {path} from "
                f"{redact.mask(url)}: {error} Push that commit, or check the URL and access."
            ) from error
