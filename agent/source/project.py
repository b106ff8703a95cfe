"""One project's source, as the rest of the agent sees it: revisions to build, and their trees."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from agent import files, redact
from agent.config.project import Project
from agent.errors import SourceError, UsageError
from agent.logs import log
from agent.model import UnusedModules
from agent.source import pinning
from agent.source.git import git
from agent.source.mirror import Mirror
from agent.source.origin import HEADS, TAGS, Origin, Refs
from agent.source.progress import showing_progress
from agent.source.tree import Tree
from agent.source.worktree import commit_tree

T = TypeVar("T")


@dataclass(frozen=True)
class Revision:
    ref: str
    id: str  # of a commit, or of an annotated tag
    main: bool = False
    uncommitted: bool = False


@dataclass(frozen=True)
class Commit:
    """A revision whose objects are in the mirror."""

    revision: Revision
    id: str
    subject: str


@dataclass(frozen=True)
class Survey:
    refs: Refs
    branches: list[Revision]  # those that are watched, the main one first


class Source:
    def __init__(self, project: Project, mirror: Mirror, outputs: Sequence[Path] = ()) -> None:
        """`outputs` are what the agent writes, which may lie inside the source."""
        self.project = project
        self.mirror = mirror
        self.origin = Origin(project)
        self.outputs = outputs
        self._output_prefixes = tuple(filter(None, map(self._prefix_of, outputs)))
        self._settings_prefix = self._prefix_of(project.settings) if project.settings else None
        self._git_mark = mirror.path / f"was-git-{files.digest(self.origin.url)[:8]}"
        self._trees: dict[tuple[str, UnusedModules], asyncio.Task[Tree]] = {}

    def _prefix_of(self, path: Path) -> str | None:
        folder = self.project.folder
        if not (folder and path.is_relative_to(folder)):
            return None
        return "".join(f"{part}/" for part in path.relative_to(folder).parts)

    def is_settings_file(self, path: str) -> bool:
        """Such a file concerns only its own variant, so it counts as no part of the source."""
        return path.endswith(".json") and path[: path.rfind("/") + 1] == self._settings_prefix

    def left_out(self, path: str) -> bool:
        return self.is_settings_file(path) or f"{path}/".startswith(self._output_prefixes)

    async def survey(self) -> Survey:
        refs = await self.origin.refs()
        if self.origin.folder and self.origin.is_plain_folder:
            self._check_plain(self.origin.folder)
        self.origin.check_trigger()
        main = self.origin.main_ref(refs)
        revisions = {
            ref: Revision(ref, id_, ref == main)
            for ref, id_ in refs.branches.items()
            if self.origin.watches(ref, refs)
        }
        if self.origin.builds_saves:
            saved = await self._filling(lambda: self._working_tree(refs, main))
            revisions[saved.ref] = saved
        return Survey(refs, sorted(revisions.values(), key=lambda revision: not revision.main))

    def _check_plain(self, folder: Path) -> None:
        """A repository that is half removed or not mounted must not be built as a plain folder."""
        if self._git_mark.exists():
            raise SourceError(
                f"{folder} is no longer a git repository. Restore it; or, to build it as a folder "
                f"without git, remove {self._git_mark}."
            )
        if not any(folder.iterdir()):
            raise SourceError(f"{folder} is empty. Restore it, or correct `source`.")

    async def _working_tree(self, refs: Refs, main: str) -> Revision:
        folder, git_dir = self.origin.folder, self.origin.git_dir
        assert folder
        head = refs.branches.get(refs.current or "") or await self._commit_named("HEAD")
        if git_dir and head:
            await self.mirror.copy(git_dir, head)
        commit = await commit_tree(self.mirror, folder, head, self.left_out)
        ref = refs.current or main
        return Revision(
            ref, commit, ref == main, bool(git_dir) and commit != refs.branches.get(ref)
        )

    async def _commit_named(self, name: str) -> str | None:
        if not (git_dir := self.origin.git_dir):
            return None
        query = ("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return (await git(git_dir, *query, check=False)).text or None

    async def resolve(self, name: str | None) -> Commit:
        """What `build` and `trigger` mean by a ref; by none, the main branch or the saved files."""
        survey = await self.survey()
        refs, main = survey.refs, self.origin.main_ref(survey.refs)
        known = {
            ref: Revision(ref, id_, ref == main) for ref, id_ in (refs.tags | refs.branches).items()
        }
        if name is None or self.origin.is_plain_folder:
            known |= {revision.ref: revision for revision in survey.branches}
        name = name or (self.origin.builds_saves and refs.current) or main
        for ref in (name, HEADS + name, TAGS + name):
            if ref in known:
                return await self.fetch(known[ref], refs)
        if name.isprintable() and (commit := await self._commit_named(name)):
            return await self.fetch(Revision(commit, commit), refs)
        branches = ", ".join(ref.removeprefix(HEADS) for ref in list(refs.branches)[:10])
        raise UsageError(
            f"{redact.mask(self.origin.url)} has no branch or tag {name.removeprefix(HEADS)!r}. "
            + (f"Its branches: {branches}." if branches else "Make a first commit.")
        )

    async def fetch(self, revision: Revision, refs: Refs) -> Commit:
        return await self._filling(lambda: self._fetch(revision, refs))

    async def _fetch(self, revision: Revision, refs: Refs) -> Commit:
        arrived = await self._obtain(revision.ref, revision.id)
        if refs.tags or self.mirror.tag_list.exists():
            try:
                await self.mirror.sync_tags(self.origin.url, refs.tags, self.origin.access())
            except SourceError as error:
                log.warning("cannot fetch the tags", cause=error)
        commit, subject = arrived, refs.subjects.get(arrived)
        if subject is None:
            commit, subject = await self.mirror.describe(arrived)
            self.mirror.pin(commit)
        return Commit(revision, commit, redact.mask(subject)[:1000])

    async def _obtain(self, wanted: str, object_id: str) -> str:
        if git_dir := self.origin.git_dir:
            await self.mirror.copy(git_dir, object_id)
            self._git_mark.touch()
            return object_id
        return await self.mirror.fetch(self.origin.url, wanted, object_id, self.origin.access())

    async def tree(self, commit: str, unused: UnusedModules | None = None) -> Tree:
        """The variants of a commit ask at the same moment, and share one answer."""
        key = (commit, unused or UnusedModules())
        if key not in self._trees:
            self._trees[key] = asyncio.create_task(self._filling(lambda: self._complete(*key)))
            self._trees[key].add_done_callback(lambda _: self._trees.pop(key))
        return await asyncio.shield(self._trees[key])

    async def _complete(self, commit: str, unused: UnusedModules) -> Tree:
        if not self.mirror.has(commit):
            await self._obtain(commit, commit)
        return await pinning.complete(self.mirror, self.origin, commit, unused)

    async def _filling(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run what adds to the mirror, which takes a while the first time for a big tree."""
        async with showing_progress(f"copying the source of {self.project.name}", self.mirror.path):
            return await self.mirror.with_repair(action)
