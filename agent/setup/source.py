"""Checks that a project's source can be read, and plans the runs of its main branch."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pathspec import GitIgnoreSpec

from agent.config.project import Project
from agent.errors import SourceError
from agent.pipeline.licences import licence_files
from agent.plan.module_check import compare_files
from agent.plan.plan import Plan, plan
from agent.plan.policy import without_prefix
from agent.plan.variants import Variant
from agent.setup import listing
from agent.setup.listing import Preview
from agent.setup.results import Note, Status
from agent.source.origin import DETACHED, HEADS, TAGS, Origin, Refs, matches
from agent.source.project import Revision
from agent.source.tree import Listing

_MAIN = Revision(f"{HEADS}main", "", main=True)
_DETACHED = (
    "HEAD is detached, so `build` gives that commit a version of its own. For a tag, use "
    "`build --ref TAG`; for a branch, run `git checkout -B NAME` first."
)
_NOT_MAIN = (
    "This clone has no main branch, so what is checked out gets a version of its own. "
    "If it is the main branch, name it first in `branches`."
)


def plan_blindly(variant: Variant) -> Plan:
    """For the checks of the machine, which do not wait for the source. Blocks."""
    return plan(variant, _MAIN, Listing({}), None)


async def check(project: Project, variants: list[Variant]) -> AsyncIterator[Note]:
    if project.ssh_key and not project.ssh_key.is_file():
        yield Status.FAILED, f"`ssh_key` names {project.ssh_key}, which is no file. Correct it."
    origin = Origin(project)
    refs = await origin.refs()
    origin.check_trigger()
    for warning in _odd_versions(project, refs):
        yield Status.WARNING, warning
    if origin.folder and origin.builds_saves:
        yield Status.OK, f"{origin.url}: the files as they are saved"
    else:
        ref, commit = _main_branch(origin, refs)
        yield Status.OK, f"{origin.url}: {ref.removeprefix(HEADS)} at {commit[:10]}"
        if refs.detached:
            yield Status.WARNING, _DETACHED
        elif ref != origin.main_ref(refs):
            yield Status.WARNING, _NOT_MAIN
    with TemporaryDirectory(prefix="aar-agent-") as scratch:
        try:
            files = await preview(origin, refs, Path(scratch))
        except SourceError as error:
            if origin.folder:
                raise
            yield Status.WARNING, f"Its paths were not checked: {error} Try a build."
            return
        for variant in variants:
            made = await plan_main(variant, files)
            module = await compare_files(variant, files, files.read)
            for problem in filter(None, (*made.problems, module.problem)):
                yield Status.FAILED, problem
            for warning in (*made.warnings, *module.warnings):
                yield Status.WARNING, warning
        if licences := ", ".join(await asyncio.to_thread(licence_files, files, project)):
            yield Status.OK, f"licence files to publish (`license_files`): {licences}"
        if stored := await _unreadable_lfs_file(files):
            yield (
                Status.FAILED,
                f"{stored} is stored in Git LFS, and git-lfs is missing. Install it.",
            )


async def preview(origin: Origin, refs: Refs, scratch: Path) -> Preview:
    """The files that the main branch's next run would see."""
    if origin.folder and origin.builds_saves:
        return await listing.saved(origin.folder)
    ref, commit = _main_branch(origin, refs)
    if origin.git_dir:
        return await listing.committed(origin.git_dir, commit, origin.folder)
    return await listing.remote(origin, ref, commit, scratch)


async def plan_main(variant: Variant, files: Preview) -> Plan:
    return await asyncio.to_thread(plan, variant, _MAIN, files, await _version(variant, files))


def _odd_versions(project: Project, refs: Refs) -> Iterator[str]:
    """By the tags that each glob matches, and by one that it would match."""
    for glob in project.tags:
        tags = [ref.removeprefix(TAGS) for ref in refs.tags if matches(ref, TAGS, [glob])]
        example = re.sub(r"\[(.).*?]", r"\1", glob.removeprefix(TAGS)).replace("?", "1")
        versions = {
            tag: without_prefix(tag, project.tag_prefix)
            for tag in (example.replace("*", "1.2.3", 1).replace("*", ""), *tags)
        }
        if odd := [tag for tag, version in versions.items() if not version[:1].isdigit()]:
            prefix = re.split(r"\d+(\.|$)", odd[-1])[0]
            fix = f'Set tag_prefix = "{prefix}", or narrow' if prefix != odd[-1] else "Narrow"
            yield f"The tag {odd[-1]} would give the version {versions[odd[-1]]}. {fix} `tags`."


def _main_branch(origin: Origin, refs: Refs) -> tuple[str, str]:
    """Its ref and its commit."""
    if (ref := origin.default_ref(refs)) in (*refs.branches, DETACHED):
        return ref, refs.branches.get(ref) or refs.detached or ""
    names = ", ".join(branch.removeprefix(HEADS) for branch in list(refs.branches)[:10])
    fix = f"Name one of these in `branches`: {names}." if names else "Make a first commit."
    raise SourceError(f"{origin.url} has no branch {ref.removeprefix(HEADS)!r}. {fix}")


async def _version(variant: Variant, files: Preview) -> bytes | None:
    """A file behind a link is taken on trust."""
    name = variant.version_file or "."
    return b"0" if files.hides(name) else await files.read(name) if name in files.entries else None


async def _unreadable_lfs_file(files: Preview) -> str | None:
    if shutil.which("git-lfs") or not files.commit:
        return None
    for name in (n for n in files.entries if n.endswith(".gitattributes") and not files.hides(n)):
        text = (await files.read(name)).decode(errors="replace")
        folder = name.removesuffix(".gitattributes")
        spec = GitIgnoreSpec.from_lines(re.findall(r"(?m)^(\S+)\s.*\bfilter=lfs\b", text))
        below = (path.removeprefix(folder) for path in files.entries if path.startswith(folder))
        if stored := next(filter(spec.match_file, below), None):
            return folder + stored
    return None
