"""Builds ABIs on this machine. A cluster's workers run the same code."""

import asyncio
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent.errors import SomethingMissing, TransientBuildError
from agent.model import AbiResult
from agent.native import compiler_cache, pool, results, workspace
from agent.native.fingerprint import Setup, fingerprint, setup_of, tools_of
from agent.process.environment import for_build
from agent.process.runner import Runner
from agent.process.sandbox import Sandbox
from agent.process.tool import Argv
from agent.recipes.base import Job, Tools, Workspace
from agent.recipes.request import AbiRequest, Observer
from agent.schedule.policy import Ticket
from agent.schedule.slots import Slots
from agent.source.mirror import Mirror
from agent.store.cache import Cache
from agent.store.folder import StateFolder
from agent.units import format_duration


class LocalExecutor:
    """The commit must be in the project's mirror, and the JNI headers and AARs in the cache."""

    def __init__(self, state: StateFolder, slots: Slots) -> None:
        self._state = state
        self._slots = slots
        self._cache = Cache(state.cache)
        self._looking = asyncio.Lock()

    async def build(self, request: AbiRequest, observer: Observer) -> AbiResult:
        space = Workspace(request, request.workspace_in(self._state))
        who = (request.project, request.variant, request.run_id)
        ticket = Ticket(
            *who, str(space.source), request.expected_seconds, bool(request.pull_request)
        )
        # In line before the lookup, so that the order does not depend on whose ends first.
        with self._slots.queue(ticket) as granted:
            tools, setup, known = await self._look_up(request)
            if not known and not granted.is_set():
                observer.waiting("a build slot")
                await granted.wait()
                # Another branch may have built the same, or the toolchain changed, meanwhile.
                tools, setup, known = await self._look_up(request)
            if known:
                observer.log.note("aar-agent: these inputs were built before; reusing that result")
                return known
            observer.started()
            mirror = Mirror(self._state.mirror(request.project))
            sandbox = self._sandbox(space, tools, mirror)
            try:
                async with (
                    asyncio.timeout(request.limits.timeout) as limit,
                    workspace.prepared(space, mirror, self._cache, setup, observer.log, sandbox),
                ):
                    result = await self._build(space, tools, ticket, observer, sandbox)
            except TimeoutError:
                if not limit.expired():
                    raise
                raise TransientBuildError(
                    f"The build timed out after {format_duration(request.limits.timeout)} and "
                    "was stopped. If it needs longer, raise limits.timeout."
                ) from None
            await asyncio.to_thread(self._remember, request, setup, result)
            return result

    async def _look_up(self, request: AbiRequest) -> tuple[Tools, Setup, AbiResult | None]:
        def look() -> tuple[Tools, Setup, AbiResult | None]:
            tools = tools_of(request)
            setup = setup_of(request, tools)
            if request.clean or request.in_place:
                return tools, setup, None
            known = results.look_up(request.view_of(self._cache), fingerprint(request, setup))
            return tools, setup, known if known and results.serves(known, request) else None

        async with self._looking:  # side by side, they would only fight over the interpreter
            return await asyncio.to_thread(look)

    def _remember(self, request: AbiRequest, setup: Setup, result: AbiResult) -> None:
        # An outside file that changed during the build may or may not be in the result.
        steady = setup == setup_of(request, tools_of(request))
        if steady and not request.in_place:
            results.remember(request.view_of(self._cache), fingerprint(request, setup), result)

    def _ccache(self, request: AbiRequest) -> Path:
        """What one project's sandbox writes, no other project may read or be served."""
        return self._state.ccache(request.project if request.own_ccache else None)

    def _sandbox(self, space: Workspace, tools: Tools, mirror: Mirror) -> Sandbox | None:
        if not (isolation := (request := space.request).isolation):
            return None
        ccache = (self._ccache(request),) if tools.launcher else ()
        named = filter(None, [tools.ndk, request.sdk, request.toolchain_file])
        readable = (space.root, *mirror.content, *tools.places, *named, *ccache)
        caches = ccache if isolation.trusted else ()
        return Sandbox(isolation, space.root, readable, space.writable, caches)

    async def _build(
        self,
        space: Workspace,
        tools: Tools,
        ticket: Ticket,
        observer: Observer,
        sandbox: Sandbox | None,
    ) -> AbiResult:
        request, log = space.request, observer.log
        warnings: list[str] = []

        def warn(warning: str) -> None:
            warnings.append(warning)
            observer.warn(warning)

        inherited = for_build(request.env, request.isolation)
        for warning in (*tools.warnings, *inherited.warnings):
            warn(warning)
        env = compiler_cache.environment(tools.launcher, space, self._ccache(request))
        env |= {**inherited.variables, "PWD": os.fspath(space.source)}
        failures, withheld = request.recipe.failures, dict(inherited.withheld)
        run = Runner(space.source, env, log, request.limits, failures=failures, untold=withheld)
        run = replace(run, sandbox=sandbox)

        async def run_pooled(argv: Argv) -> bool:
            join = partial(self._slots.pooled, ticket)
            # A pull request could keep the pool's tokens, and starve the branches.
            fixed_share = request.oom_retries > 0 or request.pull_request is not None
            return not fixed_share and await pool.run_pooled(run, argv, space.build_dir, join)

        job = Job(
            **vars(space),
            tools=tools,
            jobs=self._slots.claim_jobs(ticket, request.oom_retries),
            cache=request.view_of(self._cache),
            warn=warn,
            run=run,
            run_pooled=run_pooled,
        )
        try:
            outputs = await request.recipe.build(job)
        except SomethingMissing as error:  # a makeshift toolchain may be why
            error.args = ("\n".join([str(error), *tools.warnings]),)
            raise
        await asyncio.to_thread(run.require_seen, outputs.paths())
        if request.keep_unstripped:
            outputs = replace(outputs, products=outputs.libraries | outputs.products)
        return await results.collect(
            job.cache, request.abi, outputs, tools, warnings, request.clean
        )
