"""One run, from a commit to its publication."""

import asyncio

import structlog

from agent import files
from agent.errors import AgentError, SourceError, TransientBuildError
from agent.model import AbiStatus, State, now
from agent.pipeline import assembly, gate, publishing
from agent.pipeline.context import Context
from agent.pipeline.natives import build_natives
from agent.recipes.catalog import key_of
from agent.schedule.retry import with_retries
from agent.source.omissions import omissions
from agent.source.tree import Tree
from agent.store import runs
from agent.tasks import all_of, uninterrupted
from agent.units import format_size

log = structlog.get_logger()


async def execute(ctx: Context) -> None:
    """Returns when the run has succeeded. After a restart it runs again, and skips what is done."""
    _plan(ctx)
    try:
        with ctx.step("snapshot"):
            _check_disk(ctx)
            tree = await _fetch_tree(ctx)
        classes = asyncio.ensure_future(assembly.compile_classes(ctx, tree))
        natives = build_natives(ctx, tree, classes)
        rest = assembly.finish_java(ctx, classes)
        results, java, *_ = await all_of(natives, rest, classes, _warn_of_omissions(ctx, tree))
        with ctx.step("package"):
            bundle = await assembly.assemble(ctx, tree, java, results)
        with ctx.step("verify"):
            inventory = await gate.inspect(ctx, tree, java, bundle, results)
        with ctx.step("publish"):
            await publishing.publish(ctx, bundle, inventory)
    finally:
        await uninterrupted(asyncio.to_thread(files.remove, ctx.out))
    ctx.run.recovered = await ctx.database.call(runs.last_outcome, ctx.run) is State.FAILED


def _plan(ctx: Context) -> None:
    run, progress = ctx.run, ctx.record.checkpoint
    if progress.built_with != key_of(ctx.variant):
        progress.built_with = key_of(ctx.variant)
        progress.results.clear()
        progress.stamps.clear()
        targets = (*ctx.variant.settings.build_abis, *ctx.project.desktop)
        run.abis = {abi: AbiStatus() for abi in targets}
    for step in run.steps:
        if not step.state.final:  # when the last daemon died
            step.state, step.finished_at = State.CANCELLED, now()
    ctx.warn(ctx.variant.warnings)


def _check_disk(ctx: Context) -> None:
    free, needed = ctx.state.free_bytes(), ctx.config.limits.min_free_disk
    if free < needed:
        raise AgentError(
            f"The disk of {ctx.state.root} has {format_size(free)} free, and limits.min_free_disk "
            f"asks for {format_size(needed)}. Free some space, or lower the limits in [retention]."
        )


async def _fetch_tree(ctx: Context) -> Tree:
    """Submodules and LFS content come over the network, which may be away for a moment."""

    async def attempt() -> Tree:
        try:
            return await ctx.source.tree(ctx.run.commit, ctx.variant.layout.unused_modules)
        except SourceError as error:
            raise TransientBuildError(str(error)) from error

    async def on_retry(error: TransientBuildError, pause: float) -> None:
        log.warning("the snapshot will be retried", delay=round(pause, 3), error=error)

    return await with_retries(attempt, ctx.config.retry, 0, on_retry)


async def _warn_of_omissions(ctx: Context, tree: Tree) -> None:
    if (folder := ctx.project.folder) and not ctx.variant.standalone:  # `package` warns earlier
        words = (*ctx.project.command, *ctx.variant.settings.build_params)
        ctx.warn(await omissions(folder, tree, words, edits=ctx.source.builds_saves))
