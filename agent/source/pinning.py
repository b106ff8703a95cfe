"""Fetches the rest of a commit: its submodules and its LFS content, each once."""

import os
from contextlib import suppress
from pathlib import Path

from agent import files, redact
from agent.errors import SourceError
from agent.model import PinnedSource, UnusedModules
from agent.source import lfs
from agent.source.git import common_dir_of, git, git_dir_of
from agent.source.mirror import Mirror
from agent.source.origin import Origin, bare
from agent.source.tree import GITLINK, Entries, Tree, id_of, list_files


async def complete(mirror: Mirror, origin: Origin, commit: str, unused: UnusedModules) -> Tree:
    gathering = _Gathering(mirror, origin, unused)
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
    def __init__(self, mirror: Mirror, origin: Origin, unused: UnusedModules) -> None:
        self._mirror = mirror
        self._origin = origin
        self._unused = unused
        self.entries: Entries = {}
        self.modules: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.lfs = False

    async def add(self, commit: str, prefix: str, url: str, git_dir: Path | None) -> None:
        """`git_dir` is the user's own copy of this repository, where there is one."""
        entries = await list_files(self._mirror.path, commit, prefix)
        self.entries |= entries
        attributes = {p: id_of(e) for p, e in entries.items() if p.endswith(".gitattributes")}
        self.attributes |= attributes
        modules = f"{prefix}.gitmodules" in entries
        if git_dir and (attributes or modules):  # go on from where the user's copy was cloned
            url = (await git(git_dir, "config", "remote.origin.url", check=False)).text or url
        if attributes:
            query = "\n".join(attributes.values()).encode()
            texts = await git(self._mirror.path, "cat-file", "--batch", stdin=query)
            if b"filter=lfs" in texts.stdout:
                self.lfs = await lfs.fetch(self._mirror, self._origin, commit, url, git_dir)
        for name, keys in (await self._declared(commit) if modules else {}).items():
            path = prefix + keys.get("path", "").rstrip("/")
            unused = path in self._unused.paths and self._unused.if_tree_has in self.entries
            skipped = unused or keys.get("update") == "none"
            if entries.get(path, "").startswith(GITLINK) and not skipped:
                self.modules[path] = id_of(entries[path])
                address = resolve_url(url, keys.get("url", ""))
                copy = self._local_copy(path, name, git_dir)
                await self._fetch_module(path, address, copy)
                await self.add(self.modules[path], f"{path}/", address, copy)

    async def _declared(self, commit: str) -> dict[str, dict[str, str]]:
        listing = await git(self._mirror.path, "config", "-zl", f"--blob={commit}:.gitmodules")
        declared: dict[str, dict[str, str]] = {}
        for record in os.fsdecode(listing.stdout).split("\0")[:-1]:
            key, _, value = record.partition("\n")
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
