"""One run, from a commit to its publications."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent import files
from agent.config.root import Config
from agent.errors import AgentError, BuildError, DamagedState, PackageError
from agent.model import AbiResult, Run
from agent.package.compilers import Compilers
from agent.package.parts.base import Stage
from agent.pipeline import abis, description, drafts, gate, preparation, publishing
from agent.pipeline.drafts import Draft
from agent.pipeline.recorder import Recorder
from agent.plan import state_path
from agent.plan.variants import Variant
from agent.publish.folder import FolderRepository
from agent.recipes.request import AbiRequest, Executor
from agent.source.project import Source
from agent.store.cache import Cache
from agent.tasks import all_of, uninterrupted

_NO_HEADERS = "The native code was not compiled, since it needs the JNI headers that javac writes."

T = TypeVar("T")
Results = dict[str, AbiResult]
Begin = Callable[[], Awaitable[list[Draft]]]


async def execute(
    recorder: Recorder,
    variant: Variant,
    *,
    config: Config,
    source: Source,
    cache: Cache,
    executor: Executor,
    compilers: Compilers,
    repository: FolderRepository,
    admission: publishing.Admission,
) -> None:
    """Returns when the run has succeeded. It may run again, and then skips what is done."""
    preparation.take_up(recorder, variant)
    try:
        with recorder.step("snapshot"):
            preparation.check_disk(recorder.state, config.limits)
            recorder.note("snapshot", [f"reading {recorder.run.ref_name} at {recorder.run.commit}"])
            tree = await preparation.fetch_tree(source, recorder.run, variant, config.retry)
            plan = await preparation.make_plan(recorder, variant, source, tree, cache)
            await asyncio.to_thread(
                state_path.require_for_run, config.state_dir, plan, elsewhere=bool(config.cluster)
            )
            planned = (f"planned {each.identity.coordinates}" for each in plan.publications)
            recorder.note("snapshot", planned)
        runners = preparation.runners(
            recorder, tree, variant.project.env, plan.policy, config.limits
        )
        backoff = config.retry.backoff
        begin: Begin = partial(
            drafts.begin, recorder, plan, tree, cache, runners, compilers, backoff
        )
        requests = await abis.requests_for(recorder.run, plan, variant, source, tree, config.limits)
        build = partial(abis.build, recorder, executor, cache, config.retry)
        if plan.has_downloads:
            begin, requests = await _resolve_dependencies(recorder, begin, requests)
        compiled, results = await _compile(
            recorder, begin, partial(build, requests), variant.jni_headers
        )
        with recorder.step("package"):
            finished = await all_of(*(draft.finish(results) for draft in compiled))
            finished = await description.describe(recorder, variant, tree, cache, finished)
            recorder.note("package", (line for draft in finished for line in draft.listing()))
        recorder.warn(warning for draft in finished for warning in draft.contents.warnings)
        with recorder.step("verify"):
            inventory = await gate.inspect(recorder, plan, finished, runners, repository)
        with recorder.step("publish"):
            try:
                await publishing.publish(
                    recorder, repository, admission, plan.policy, finished, inventory
                )
            finally:
                recorder.note("publish", _destinations(recorder.run))
    finally:
        await uninterrupted(asyncio.to_thread(files.remove, recorder.folder / drafts.FOLDER))


async def _resolve_dependencies(
    recorder: Recorder, begin: Begin, requests: list[AbiRequest]
) -> tuple[Begin, list[AbiRequest]]:
    """This comes before the native builds, which may use the dependencies' prefab packages."""
    with recorder.step("dependencies"):
        aar, *others = await begin()
        aar = await aar.advance(Stage.DEPENDENCIES)
        prefab = await asyncio.to_thread(aar.prefab_packages)

    async def go_on() -> list[Draft]:
        return [aar, *others]

    return go_on, [replace(each, prefab=prefab) if each.is_android else each for each in requests]


async def _compile(
    recorder: Recorder,
    begin: Begin,
    build: Callable[[list[Path] | None], Awaitable[Results]],
    natives_need_headers: bool,
) -> tuple[list[Draft], Results]:
    """The native libraries, and beside them every part that needs none.

    A mistake on one side lets the other finish, so that one run shows both. What has been built
    is cached for the next run.
    """

    async def classes() -> list[Draft]:
        with recorder.step("java"):
            aar, *others = await begin()
            aar = await aar.advance(Stage.CLASSES)
            recorder.warn(aar.contents.warnings)  # now, since a failed ABI ends the run early
            return [aar, *others]

    async def sources(begun: list[Draft] | None = None) -> list[Draft]:
        with recorder.failing_into("package"):
            begun = begun or await classes()
            return await all_of(*(draft.advance(Stage.SOURCES) for draft in begun))

    begun = headers = None
    if natives_need_headers:
        if isinstance(java := await _or_error(classes()), AgentError):
            raise PackageError(f"{java}\n{_NO_HEADERS}") from java
        begun, headers = java, await asyncio.to_thread(java[0].jni_headers)
    results, compiled = await all_of(_or_error(build(headers)), _or_error(sources(begun)))
    if errors := [each for each in (results, compiled) if isinstance(each, AgentError)]:
        raise BuildError("\n\n".join(map(str, errors))) if errors[1:] else errors[0]
    return compiled, results


async def _or_error(work: Awaitable[T]) -> T | AgentError:
    try:
        return await work
    except DamagedState:  # the run starts over at once
        raise
    except AgentError as error:
        return error


def _destinations(run: Run) -> Iterator[str]:
    yield from (f"{each.coordinates} is at {each.path}" for each in run.artifacts)
    yield from map(publishing.outcome_at, run.targets)
