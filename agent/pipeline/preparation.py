"""What comes before a run compiles anything."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from agent import files
from agent.config.root import Limits, Retry
from agent.errors import PackageError, SourceError, TransientBuildError, UnusableSource
from agent.logs import log
from agent.model import AbiStatus, Isolation, Run, State, now
from agent.pipeline.recorder import Recorder, Stopped
from agent.plan.module_check import compare_commit
from agent.plan.plan import Plan, plan
from agent.plan.policy import RunPolicy
from agent.plan.variants import Variant
from agent.process.environment import for_build
from agent.process.runner import Runners
from agent.process.sandbox import Sandbox
from agent.publish.bundle import problems_for
from agent.source.checkout import check_out
from agent.source.omissions import omissions
from agent.source.project import Revision, Source
from agent.source.tree import Tree
from agent.store.cache import Cache
from agent.store.folder import StateFolder
from agent.tasks import lock_for


def take_up(recorder: Recorder, variant: Variant) -> None:
    """What a run did before a restart still counts, unless its settings have changed since."""
    run, checkpoint = recorder.run, recorder.record.checkpoint
    if checkpoint.built_with not in variant.equal_keys:
        if checkpoint.stamps and not run.is_tag:  # a run publishes one build, and not two
            raise Stopped(State.SUPERSEDED, "Its settings have changed.", dropped=True)
        checkpoint.built_with = variant.key
        checkpoint.results.clear()
        checkpoint.stamps.clear()
        run.abis = {abi: AbiStatus() for abi in variant.targets}
    for step in run.steps:
        if not step.state.final:
            step.state, step.finished_at = State.CANCELLED, now()
    recorder.warn(variant.warnings)


def check_disk(state: StateFolder, limits: Limits) -> None:
    state.require_space(limits.min_free_disk, "lower the limits in [retention]")


async def fetch_tree(source: Source, run: Run, variant: Variant, retry: Retry) -> Tree:
    """Submodules and LFS content come over the network, which may be away for a moment."""

    async def attempt() -> Tree:
        try:
            unused = variant.conventions.unused_modules
            return await source.tree(run.commit, unused, trusted=not run.pull_request)
        except UnusableSource:
            raise
        except SourceError as error:
            raise TransientBuildError(str(error)) from error

    def on_retry(error: TransientBuildError, pause: float) -> None:
        log.warning("fetching the source will be retried", delay=round(pause, 3), error=error)

    return await retry.backoff.retry(attempt, TransientBuildError, on_retry)


async def make_plan(
    recorder: Recorder, variant: Variant, source: Source, tree: Tree, cache: Cache
) -> Plan:
    """Raises for all that would stop the run later, when the compilers' time is spent."""
    run, recipe = recorder.run, variant.recipe
    folder = None if run.pull_request else variant.project.folder
    revision = Revision(run.ref, run.commit, recorder.record.checkpoint.main, run.uncommitted)
    text = await tree.read(name, cache, fresh=run.clean) if (name := variant.version_file) else None
    made = await asyncio.to_thread(plan, variant, revision, tree, text)
    recorder.warn(made.warnings)
    params = variant.settings.build_params
    if (
        folder
        and (words := await asyncio.to_thread(recipe.likely_inputs, folder, params)) is not None
    ):
        lacking = await omissions(folder, tree, words, edits=source.origin.builds_saves)
        recorder.warn(warning + recipe.omission_advice for warning in lacking)
    module = await compare_commit(variant, tree, cache, main=revision.main)
    recorder.warn(module.warnings)
    if problems := [*made.problems, *filter(None, [module.problem])]:
        raise PackageError(" ".join(problems))
    for target in made.policy.targets:
        if problems := problems_for(target, variant.pom, variant.dependencies):
            raise PackageError(f"{target.label} would refuse this: {' '.join(problems)}")
    unsettled = (str(each) for each in variant.dependencies if "-SNAPSHOT" in str(each))
    if run.is_tag and (names := ", ".join(unsettled)):
        recorder.warn([f"This release depends on {names}, which may change or go away."])
    return made


def runners(
    recorder: Recorder, tree: Tree, env: Sequence[str], policy: RunPolicy, limits: Limits
) -> Runners:
    checkout = partial(_private_checkout, recorder, tree, policy.isolation)
    given = for_build(env, policy.isolation)
    recorder.warn(given.warnings)
    return Runners(
        recorder.log_for, checkout, given.variables, limits, given.withheld, policy.isolation
    )


@asynccontextmanager
async def _private_checkout(
    recorder: Recorder, tree: Tree, isolation: Isolation | None, name: str
) -> AsyncIterator[tuple[Path, Sandbox | None]]:
    run = recorder.run
    root = recorder.state.workspace(run.project, run.variant, name, run.pull_request)
    folder = root / "source"
    sandbox = Sandbox(isolation, root, tree.mirror.content, (folder,)) if isolation else None
    async with lock_for(root):
        if sandbox and run.clean:
            await asyncio.to_thread(files.remove, sandbox.home)
        await check_out(tree.mirror, tree.pinned, folder, pristine=run.clean, sandbox=sandbox)
        root.touch()  # housekeeping goes by this time
        yield folder, sandbox
