"""Compiles the Java half as a run would, in a temporary folder."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agent import files
from agent.config.project import Project
from agent.config.root import Config, Limits
from agent.errors import SourceError
from agent.model import Isolation
from agent.package.export import Export
from agent.package.parts.base import Assembly, Contents, Stage
from agent.package.parts.generate import Generate
from agent.pipeline.drafts import Draft
from agent.plan.plan import Plan, PublicationPlan
from agent.plan.variants import Variant
from agent.process.environment import for_build
from agent.process.output import BuildLog
from agent.process.runner import Runners
from agent.process.sandbox import Sandbox
from agent.setup import source, tools
from agent.setup.listing import Preview
from agent.setup.results import Note, Status
from agent.source.origin import Origin
from agent.store.cache import Cache
from agent.store.folder import StateFolder

_PATIENCE = 30  # with the source's host


async def check(project: Project, variants: list[Variant], config: Config) -> AsyncIterator[Note]:
    origin = Origin(project)
    with TemporaryDirectory(prefix="aar-agent-") as name:
        scratch = Path(name)
        try:
            async with asyncio.timeout(_PATIENCE):
                preview = await source.preview(origin, await origin.refs(), scratch / "git")
                plans = [await source.plan_main(variant, preview) for variant in variants]
        except (SourceError, TimeoutError):  # the check of the source says why
            blind = await asyncio.to_thread(lambda: list(map(source.plan_blindly, variants)))
            async for note in tools.java(blind):
                yield note
            return
        async for note in tools.java(plans):
            yield note
            if note[0] is Status.FAILED:
                return
        sound = [plan for plan in plans if not plan.problems]
        if any(plan.has_downloads for plan in sound):
            await asyncio.to_thread(_copy_downloads, config, Cache(scratch / "cache"))
        async for note in _compile(sound, preview, scratch, project, config.limits):
            yield note


def _copy_downloads(config: Config, cache: Cache) -> None:
    """What runs have downloaded, so that this works offline as they do."""
    from agent.package.maven.repositories import KIND

    with suppress(OSError):  # the folder may belong to the daemon's user
        cache.copy_from(StateFolder(config.state_dir).cache, KIND)


async def _compile(
    plans: list[Plan], preview: Preview, scratch: Path, project: Project, limits: Limits
) -> AsyncIterator[Note]:
    publications = [each for plan in plans for each in plan.publications]
    early = [part for each in publications for part in each.parts if part.due <= Stage.CLASSES]
    roots = {each.path for part in early for each in part.paths()}
    if any(isinstance(part, Generate) and part.generate for part in early):
        roots = {"."}
    try:
        await preview.copy(roots, tree := scratch / "tree")
        if "." in roots:
            await preview.lend_history(tree)
    except SourceError as error:
        yield Status.WARNING, f"The classes were not compiled: {error}. Try a build."
        return
    log_for = partial(_log, scratch, limits)
    # Even if only pull requests get one, or they alone would fail.
    isolation = Isolation(project.network, project.sandbox_paths) if project.uses_sandbox else None
    checkout = (tree, Sandbox(isolation, scratch, writable=(tree,)) if isolation else None)
    env = for_build(project.env, isolation).variables
    runners = Runners(log_for, lambda _: nullcontext(checkout), env, limits, isolation=isolation)
    for publication in publications:
        assembly = Assembly(
            identity=publication.identity,
            source=Export(tree),
            dependencies=publication.dependencies,
            out=await asyncio.to_thread(files.empty_folder, scratch / "out"),
            cache=Cache(scratch / "cache"),
            runners=runners,
        )
        made = (await Draft(publication, assembly, Contents()).advance(Stage.CLASSES)).contents
        for note in _notes(publication, made):
            yield note


def _log(scratch: Path, limits: Limits, name: str) -> BuildLog:
    return BuildLog(scratch / f"{name}.log", limits.log_size)


def _notes(publication: PublicationPlan, made: Contents) -> list[Note]:
    notes = [(Status.WARNING, warning) for warning in made.warnings]
    if count := len(made.libraries):
        notes.append((Status.OK, f"the dependencies resolve, to {count} in all"))
    if made.java and made.java.written:
        against = f" against {made.platform.jar}" if made.platform else ""
        notes.append((Status.OK, f"the sources compile{against}"))
        notes += [(Status.OK, f"the POM gains {each}") for each in made.dependencies]
    if any(isinstance(part, Generate) and part.generate_after_build for part in publication.parts):
        late = "The classes were not compiled, since `generate` needs the libraries."
        notes.append((Status.WARNING, f"{late} Try a build."))
    return notes
