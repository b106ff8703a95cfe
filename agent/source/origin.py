"""The user's repository, in a folder or behind a URL: its refs, and how to be let in."""

import base64
import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agent import redact
from agent.config.project import Project
from agent.errors import SourceError
from agent.model import pull_request_of
from agent.process.environment import inherited
from agent.source.git import common_dir_of, git, git_dir_of

HEADS, TAGS = "refs/heads/", "refs/tags/"
DETACHED = "HEAD"  # the ref of a run that follows a checkout which is on no branch
_USUAL = (f"{HEADS}main", f"{HEADS}master")
_PULL_REQUESTS = ("refs/pull/*/head", "refs/merge-requests/*/head")
_REMOTE = "refs/remotes/origin/"
_CLONED = [_REMOTE + name for name in ("HEAD", "main", "master")]


@dataclass(frozen=True)
class Refs:
    """Object ids by full ref name."""

    branches: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    current: str | None = None  # the branch that HEAD names, if that exists
    subjects: dict[str, str] = field(default_factory=dict)  # of the commits that came with them
    detached: str | None = None  # the commit that a folder's HEAD names in place of a branch
    default: str | None = None  # the main branch of a folder that has no `main` or `master`
    pull_requests: dict[str, str] = field(default_factory=dict)  # where the project builds them

    def shows(self, ref: str) -> bool:
        """Whether a folder has that ref, or that commit id, checked out."""
        return ref in (self.current, self.detached, DETACHED) or not (self.current or self.detached)


def matches(ref: str, prefix: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(ref, prefix + glob.removeprefix(prefix)) for glob in globs)


def bare(url: str) -> str:
    """The URL as git is given it: without credentials, which every process could read."""
    return redact.without_credentials(url) if url.startswith("http") else url


class Origin:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.folder = project.folder
        self.url = bare(project.source)
        self._further_refs = _PULL_REQUESTS if project.pull_requests else ()

    @property
    def git_dir(self) -> Path | None:
        return git_dir_of(self.folder) if self.folder else None

    @property
    def is_plain_folder(self) -> bool:
        return self.folder is not None and self.git_dir is None

    @property
    def builds_saves(self) -> bool:
        trigger = self._project.trigger
        return trigger == "save" if trigger else self.is_plain_folder

    def check_trigger(self) -> None:
        if self.builds_saves and self.git_dir == self.folder:
            raise SourceError(f'{self.folder} is a bare repository. Set trigger = "commit".')
        if self.is_plain_folder and not self.builds_saves:
            raise SourceError(
                f"{self.folder} is not the top of a git repository. "
                'Point `source` at the top, or set trigger = "save".'
            )

    def access(self, *other_urls: str) -> dict[str, str]:
        """The environment for talking to remotes. Credentials travel in it and nowhere else."""
        env = inherited(keep=os.environ)  # credential helpers read their tokens here
        settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"}
        for url in (url for url in (self._project.source, *other_urls) if url != bare(url)):
            redact.register_url(url)
            parts = urlsplit(url)
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            redact.register(encoded := base64.b64encode(pair.encode()).decode())
            # Scoped to the host: its private submodules get the header, and others' do not.
            host = f"{parts.scheme}://{urlsplit(bare(url)).netloc}/"
            settings[f"http.{host}.extraHeader"] = f"Authorization: Basic {encoded}"
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate(settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        env["GIT_CONFIG_COUNT"] = str(first + len(settings))
        if key_file := self._project.ssh_key:
            ssh = env.get("GIT_SSH_COMMAND", "ssh -o BatchMode=yes")
            env["GIT_SSH_COMMAND"] = f"{ssh} -o IdentitiesOnly=yes -i {shlex.quote(str(key_file))}"
        return env

    async def refs(self) -> Refs:
        if self.folder is None:
            return await self._remote_refs()
        if not self.folder.is_dir():
            raise SourceError(f"{self.folder} is not a folder. Restore it, or correct `source`.")
        if self.git_dir is None:
            return Refs()
        form = "--format=%(refname) %(objectname) %(objecttype)%(*objecttype) %(HEAD)%(subject)"
        wanted = (HEADS, TAGS, *_CLONED, *self._further_refs)
        listing = await git(self.git_dir, "for-each-ref", form, *wanted)
        rows = [line.split(" ", 3) for line in listing.stdout.decode(errors="replace").split("\n")]
        rows = [row for row in rows if row[0] and not row[2].endswith(("blob", "tree"))]
        current = next((row[0] for row in rows if row[3].startswith("*")), None)
        subjects = {row[1]: row[3][1:] for row in rows if row[2] == "commit"}
        ids = {row[0]: row[1] for row in rows}
        detached = None if current else await self._detached_head(self.git_dir)
        refs = replace(_split(ids, current), subjects=subjects, detached=detached)
        if any(ref in ids for ref in _USUAL):
            return refs
        return replace(refs, default=await self._default_of_clone(self.git_dir, ids, current))

    async def _detached_head(self, git_dir: Path) -> str | None:
        """That the listing had no current branch proves nothing: it may have been made since."""
        query = ("rev-parse", "HEAD^{commit}", "--symbolic-full-name", "HEAD", "--")
        answer = await git(git_dir, *query, check=False)
        commit, _, name = answer.text.partition("\n")
        return None if answer.code or name.startswith(HEADS) else commit

    async def _default_of_clone(
        self, git_dir: Path, ids: dict[str, str], current: str | None
    ) -> str | None:
        """The checked-out branch counts only where nothing suggests that others were left out."""
        if (common_dir_of(git_dir) / "shallow").exists():
            return _USUAL[0]
        if _CLONED[0] in ids:
            target = await git(git_dir, "symbolic-ref", _CLONED[0], check=False)
            return HEADS + target.text.removeprefix(_REMOTE) if target.text else current
        fetched = (await git(git_dir, "config", "remote.origin.fetch", check=False)).text
        is_partial = any(ref in ids for ref in _CLONED) or (fetched and "*" not in fetched)
        return _USUAL[0] if is_partial else current

    async def commit_named(self, name: str) -> str | None:
        """Only of a local repository."""
        if not self.git_dir:
            return None
        query = ("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return (await git(self.git_dir, *query, check=False)).text or None

    def fetched_tags(self) -> set[str]:
        """Those that the last `git fetch` in a local repository brought. Blocks."""
        with suppress(OSError):
            record = (self.git_dir / "FETCH_HEAD").read_bytes() if self.git_dir else b""
            return {TAGS + name for name in re.findall(r"\ttag '(.+?)' of ", os.fsdecode(record))}
        return set()

    async def _remote_refs(self) -> Refs:
        wanted = ("HEAD", f"{HEADS}*", f"{TAGS}*", *self._further_refs)
        arguments = ("ls-remote", "--symref", "--", self.url, *wanted)
        try:
            listing = await git(None, *arguments, env=self.access(), timeout=120)
        except SourceError as error:
            raise SourceError(
                f"Cannot reach {redact.mask(self.url)}: {error} "
                "Check the URL, the credentials and the network."
            ) from error
        ids, current = {}, None
        for line in listing.text.split("\n"):
            value, _, name = line.partition("\t")
            if not value.startswith("ref: "):
                ids[name] = value
            elif name == "HEAD":
                current = value.removeprefix("ref: ")
        return _split(ids, current)

    async def has_tag_at(self, commit: str) -> bool:
        """Only of a local repository."""
        listing = await git(self.git_dir, "tag", "--points-at", commit, check=False)
        return bool(listing.text)

    @property
    def named_main(self) -> str | None:
        """The first in `branches` that is no glob."""
        names = (name for name in self._project.branches or () if not set(name) & set("*?["))
        return next((HEADS + name.removeprefix(HEADS) for name in names), None)

    def main_ref(self, refs: Refs) -> str:
        """The branch that publishes `<version>-SNAPSHOT`."""
        if self.named_main:
            return self.named_main
        usual = [ref for ref in _USUAL if ref in refs.branches]
        choices = [*usual, refs.default] if self.folder else [refs.current, *usual]
        return next((ref for ref in choices if ref), _USUAL[0])

    def default_ref(self, refs: Refs) -> str:
        """The main branch; or else what is checked out, in a clone that has left it out.

        Beside a branch that may be the main one, a detached HEAD is only a rebase or a bisection.
        """
        main = self.main_ref(refs)
        if main in refs.branches or not (refs.default and refs.default != refs.current):
            return DETACHED if refs.detached and not refs.branches else main
        return DETACHED if refs.detached else refs.current or main

    def watches(self, branch: str, refs: Refs) -> bool:
        globs = self._project.branches
        return branch == self.default_ref(refs) if globs is None else matches(branch, HEADS, globs)


def _split(ids: dict[str, str], current: str | None) -> Refs:
    return Refs(
        {ref: id_ for ref, id_ in ids.items() if ref.startswith(HEADS)},
        {ref: id_ for ref, id_ in ids.items() if ref.startswith(TAGS) and not ref.endswith("^{}")},
        current,
        pull_requests={ref: id_ for ref, id_ in ids.items() if pull_request_of(ref)},
    )
