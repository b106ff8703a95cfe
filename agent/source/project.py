"""One project's source, as the rest of the agent sees it: revisions to build, and their trees."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent import files, redact
from agent.config.project import Project
from agent.errors import SourceError, UnusableSource, UsageError
from agent.logs import log
from agent.model import PinnedSource, UnusedModules, pull_request_of, pull_request_refs
from agent.source import pinning
from agent.source.git import git
from agent.source.inputs import is_settings_file
from agent.source.mirror import Mirror
from agent.source.origin import DETACHED, HEADS, TAGS, Origin, Refs
from agent.source.progress import showing_progress
from agent.source.tree import Tree, list_files
from agent.source.worktree import commit_tree
from agent.tasks import Shared

T = TypeVar("T")
# As a commit, such a ref would be built as a trusted one.
_UNDER_PULL_REQUESTS = re.compile(r"(refs/)?(pull|merge-requests)/\d+/")


@dataclass(frozen=True)
class Revision:
    ref: str
    id: str  # of a commit, or of an annotated tag
    main: bool = False
    uncommitted: bool = False

    @property
    def pull_request(self) -> int | None:
        return pull_request_of(self.ref)


@dataclass(frozen=True)
class Commit:
    """A revision whose objects are in the mirror."""

    revision: Revision
    id: str
    subject: str
    is_checked_out: bool = True  # in the user's folder, whose settings then count


@dataclass(frozen=True)
class TagDate:
    time: int  # of its commit, unless it is annotated
    is_annotated: bool
    was_fetched: bool  # by the last `git fetch` in the user's repository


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
        self.settings_prefix = self._prefix_of(project.settings) if project.settings else None
        self._git_mark = mirror.path / f"was-git-{files.digest(self.origin.url)[:8]}"
        self._trees: Shared[Tree] = Shared()

    def _prefix_of(self, path: Path) -> str | None:
        folder = self.project.folder
        if not (folder and path.is_relative_to(folder)):
            return None
        return "".join(f"{part}/" for part in path.relative_to(folder).parts)

    def left_out(self, path: str) -> bool:
        is_output = f"{path}/".startswith(self._output_prefixes)
        return is_output or is_settings_file(path, self.settings_prefix)

    async def survey(self) -> Survey:
        refs = await self.origin.refs()
        if self.origin.folder and self.origin.is_plain_folder:
            self._check_plain(self.origin.folder)
        self.origin.check_trigger()
        main = self.origin.main_ref(refs)
        heads = refs.branches | ({DETACHED: refs.detached} if refs.detached else {})
        revisions = {
            ref: Revision(ref, id_, ref == main)
            for ref, id_ in heads.items()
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
        head = refs.branches.get(refs.current or "") or refs.detached
        if git_dir and head:
            await self.mirror.copy(git_dir, head)
        commit = await commit_tree(self.mirror, folder, head, self.left_out)
        ref = DETACHED if refs.detached else refs.current or main
        return Revision(ref, commit, ref == main, bool(git_dir) and commit != head)

    async def resolve(self, name: str | None, *, prefer_head: bool = False) -> Commit:
        """What `build` and `trigger` mean by a ref; by none, the main branch or the saved files.

        With `prefer_head`, a detached checkout stands for its commit even beside a main branch.
        """
        survey = await self.survey()
        refs, main = survey.refs, self.origin.main_ref(survey.refs)
        ids = refs.pull_requests | refs.tags | refs.branches
        known = {ref: Revision(ref, id_, ref == main) for ref, id_ in ids.items()}
        if self.origin.builds_saves and (name is None or self.origin.is_plain_folder):
            known |= {revision.ref: revision for revision in survey.branches}
            name = name or (DETACHED if refs.detached else refs.current)
        default = DETACHED if prefer_head and refs.detached else self.origin.default_ref(refs)
        name = name or default
        for ref in (name, HEADS + name, TAGS + name, *pull_request_refs(name)):
            if ref in known:
                return await self.fetch(known[ref], refs)
        if self.project.pull_requests and _UNDER_PULL_REQUESTS.match(name):
            raise UsageError(f"{name} is not built as it is. Name a pull request as pr-N.")
        if name.isprintable() and (commit := await self.origin.commit_named(name)):
            return await self.fetch(Revision(commit, commit), refs)
        if pull_request_refs(name) or pull_request_of(name):
            cause = (
                "Check its number" if self.project.pull_requests else "Set `pull_requests = true`"
            )
            raise UsageError(f"No pull request {name} is known. {cause}.")
        branches = ", ".join(ref.removeprefix(HEADS) for ref in list(refs.branches)[:10])
        lone = "Make one with `git checkout -B`." if refs.detached else "Make a first commit."
        raise UsageError(
            f"{redact.mask(self.origin.url)} has no branch or tag {name.removeprefix(HEADS)!r}. "
            + (f"Its branches: {branches}." if branches else lone)
            + " Name a pull request as pr-N." * self.project.pull_requests
        )

    async def fetch(self, revision: Revision, refs: Refs) -> Commit:
        return await self._filling(lambda: self._fetch(revision, refs))

    async def _fetch(self, revision: Revision, refs: Refs) -> Commit:
        arrived = await self._obtain(revision.ref, revision.id)
        await self._sync_tags(refs)
        commit, subject = arrived, refs.subjects.get(arrived)
        if subject is None:
            commit, subject = await self.mirror.describe(arrived)
            self.mirror.pin(commit)
        arrival = replace(revision, id=arrived)  # a remote's ref may have moved since the listing
        return Commit(arrival, commit, redact.mask(subject)[:1000], refs.shows(revision.ref))

    async def _sync_tags(self, refs: Refs) -> None:
        if refs.tags or self.mirror.tag_list.exists():
            try:
                await self.mirror.sync_tags(self.origin.url, refs.tags, self.origin.access())
            except SourceError as error:
                if not await self.mirror.is_intact():
                    raise
                log.warning("cannot fetch the tags", cause=error)

    async def tag_dates(self, tags: Collection[str], refs: Refs) -> dict[str, TagDate]:
        """Of those of the tags that are still as `refs` has them."""

        async def listed() -> str:
            if not (git_dir := self.origin.git_dir):
                await self.mirror.sync_tags(self.origin.url, refs.tags, self.origin.access())
            form = "--format=%(refname) %(objectname) %(objecttype) %(creatordate:unix)"
            return (await git(git_dir or self.mirror.path, "for-each-ref", form, TAGS)).text

        rows = (line.split(" ") for line in (await self._filling(listed)).split("\n") if line)
        fetched = await asyncio.to_thread(self.origin.fetched_tags)
        return {
            ref: TagDate(int(time or 0), kind == "tag", ref in fetched)
            for ref, id_, kind, time in rows
            if ref in tags and refs.tags[ref] == id_
        }

    async def commit_of_tag(self, tag: str) -> str | None:
        """What it names in the user's repository at this moment."""
        refs = await self.origin.refs()
        if tag not in refs.tags:
            return None
        return (await self.fetch(Revision(tag, refs.tags[tag]), refs)).id

    async def _obtain(self, wanted: str, object_id: str) -> str:
        if git_dir := self.origin.git_dir:
            await self.mirror.copy(git_dir, object_id)
            self._git_mark.touch()
            return object_id
        return await self.mirror.fetch(self.origin.url, wanted, object_id, self.origin.access())

    async def tree(
        self, commit: str, unused: UnusedModules | None = None, *, trusted: bool = True
    ) -> Tree:
        """The variants of a commit ask at the same moment, and share one answer.

        For one that is not `trusted`, only what the main branch names is fetched.
        """
        unused = unused or UnusedModules()
        complete = partial(self._filling, partial(self._complete, commit, unused, trusted))
        return await self._trees.result((commit, unused, trusted), complete)

    async def _complete(self, commit: str, unused: UnusedModules, trusted: bool) -> Tree:
        await self._restore(commit)
        main = None if trusted else self._main_commit
        return await pinning.complete(self.mirror, self.origin, commit, unused, main)

    async def _main_commit(self) -> str:
        refs = await self.origin.refs()
        if (main := self.origin.main_ref(refs)) not in refs.branches:
            raise UnusableSource(f"A pull request needs the main branch, {main}. Check `branches`.")
        return (await self.fetch(Revision(main, refs.branches[main]), refs)).id

    async def text_on_main(self, path: str) -> str:
        """Empty where there is no such file."""
        blob = f"{await self._main_commit()}:{path}"
        return (await git(self.mirror.path, "cat-file", "blob", blob, check=False)).text

    async def own_files(self, commit: str) -> Tree:
        """Without its submodules and LFS content, and so without asking other hosts."""

        async def listed() -> Tree:
            await self._restore(commit)
            entries = await list_files(self.mirror.path, commit)
            return Tree(entries, PinnedSource(commit), self.mirror)

        return await self._filling(listed)

    async def _restore(self, commit: str) -> None:
        """After the mirror was found damaged. A survey commits the saved files again."""
        if self.mirror.has(commit):
            return
        refs = (await self.survey()).refs
        if self.origin.folder:
            await self._obtain(commit, commit)
        else:
            await self.mirror.fetch_commit(self.origin.url, commit, self.origin.access())
        await self._sync_tags(refs)

    async def _filling(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run what adds to the mirror, which takes a while the first time for a big tree."""
        async with showing_progress(f"copying the source of {self.project.name}", self.mirror.path):
            return await self.mirror.with_repair(action)
