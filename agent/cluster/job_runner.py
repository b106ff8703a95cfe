"""Runs jobs in a worker's state folder, and applies retention to that folder."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from structlog.contextvars import bind_contextvars

from agent import files
from agent.cluster import inputs
from agent.cluster.link import Link, LinkError
from agent.cluster.messages import Order, Report
from agent.cluster.relay import Relay
from agent.cluster.routing import Equipment, Needs
from agent.config.fields import Model, Size, written
from agent.config.root import Timeout
from agent.errors import AgentError, BuildError, OutOfMemory, TransientBuildError, explain
from agent.logs import log
from agent.native import results
from agent.native.fingerprint import fingerprint, setup_of, tools_of
from agent.native.local import LocalExecutor
from agent.plan import state_path
from agent.process.output import BuildLog
from agent.recipes.request import AbiRequest
from agent.schedule.slots import Slots
from agent.source.mirror import Mirror
from agent.store import retention
from agent.store.cache import Cache
from agent.store.folder import StateFolder
from agent.tasks import cancel_and_wait, wait_at_most

_PINS = 100
_NOTES = 300  # bytes of the log's cap that are left for the daemon's own lines


class RetentionLimits(Model):
    keep: Timeout = written("30d")
    cache_size: Size = written("20GB")
    work_size: Size = written("200GB")


class JobRunner:
    def __init__(self, name: str, state: StateFolder, slots: Slots, equipment: Equipment) -> None:
        self.name = name
        self.equipment = equipment
        self.builds = slots.builds
        self._state = state
        self._cache = Cache(state.cache)
        self._executor = LocalExecutor(state, slots)
        self._busy_since: list[float] = []
        self._sweep_due = asyncio.Event()

    async def run(self, link: Link, needs: Needs) -> Report:
        """Returns the report that the daemon got, or raises `LinkError`."""
        order = await link.order(first=True)
        request = await asyncio.to_thread(self.equipment.adapt, order.request, needs)
        order = order.model_copy(update={"request": request})
        bind_contextvars(
            run=request.run_id, project=request.project, variant=request.variant, abi=request.abi
        )
        self._busy_since.append(since := time.time())
        try:
            async with self._cache.async_scratch() as scratch:
                output = BuildLog(scratch / "log", request.limits.log_size - _NOTES)
                report = await self._watched(link, order, Relay(link, self.name, output))
            await link.report(report, self._cache)
            return report
        finally:
            self._busy_since.remove(since)
            self._sweep_due.set()

    async def _watched(self, link: Link, order: Order, relay: Relay) -> Report:
        """Build, unless the daemon says to stop, or no longer listens."""
        build = asyncio.create_task(self._attempt(link, order, relay))
        relaying = asyncio.create_task(relay.run())
        tasks = [build, relaying, asyncio.create_task(relay.stop_wanted.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await cancel_and_wait([build])
            relay.close()
            await relaying
        finally:
            await cancel_and_wait(tasks)
            relay.close()
        return Report(error="The build was stopped.") if build.cancelled() else build.result()

    async def _attempt(self, link: Link, order: Order, relay: Relay) -> Report:
        try:
            return await self._build(link, order, relay)
        except LinkError:
            raise
        except TransientBuildError as error:
            is_oom = isinstance(error, OutOfMemory)
            return Report(
                error=explain(error), line=error.line, transient=True, out_of_memory=is_oom
            )
        except (AgentError, OSError) as error:
            if isinstance(error, BuildError) and relay.has_started:
                return Report(error=explain(error), line=error.line)
            # A full disk, a missing compiler or a damaged mirror: another worker may do better.
            text = f"On the worker {self.name}: {explain(error)}"
            return Report(error=text, transient=True, worker_at_fault=True)

    async def _build(self, link: Link, order: Order, relay: Relay) -> Report:
        request = order.request
        key = await asyncio.to_thread(_fingerprint_of, request)
        known = None if request.clean else await link.cached_result(key)
        if known and results.serves(known, request):
            relay.log.note("aar-agent: these inputs were built before; reusing that result")
            return Report(result=known)
        await asyncio.to_thread(state_path.require_for_worker, self._state.root, request)
        self._state.require_space(request.limits.min_free_disk, "lower --work-size or --cache-size")
        workspace = request.workspace_in(self._state)
        workspace.mkdir(parents=True, exist_ok=True)
        workspace.touch()  # a sweep spares what was used since the oldest build began
        relay.waiting("the source to arrive")
        mirror = Mirror(self._state.mirror(request.project))
        await inputs.fetch(link, order, mirror, self._cache)
        result = await self._executor.build(request, relay)
        # The executor remembers a result only if nothing that it depends on changed meanwhile.
        kept = await asyncio.to_thread(results.look_up, request.view_of(self._cache), key)
        return Report(
            result=result, fingerprint=key if kept == replace(result, cached=True) else None
        )

    async def keep_within(self, limits: RetentionLimits) -> None:
        """After builds, and hourly. Sweeping takes at most a fiftieth of the time."""
        while True:
            began = time.monotonic()
            try:
                await self.sweep(limits)
            except (AgentError, OSError) as error:
                log.warning("housekeeping failed", error=error)
            await asyncio.sleep(min(3600, 50 * (time.monotonic() - began)))
            await wait_at_most(self._sweep_due, 3600)

    async def sweep(self, limits: RetentionLimits) -> None:
        state, age = self._state, limits.keep
        needed_since = min(self._busy_since, default=time.time()) - 1  # file times are coarse
        entries = (path for path in state.cache.glob("*/*") if path.parent.name != "scratch")
        await asyncio.to_thread(retention.trim, entries, limits.cache_size, age, needed_since)
        checkouts = state.work.glob("*/*/*")
        await asyncio.to_thread(retention.trim, checkouts, limits.work_size, age, needed_since)
        for path in list(state.mirrors.glob("*")):
            if path.suffix == ".git" and any((state.work / path.stem).glob("*/*")):
                await Mirror(path).collect(_PINS, age, needed_since)
            else:
                with suppress(FileNotFoundError):
                    await asyncio.to_thread(files.remove, retention.set_aside(path))


def _fingerprint_of(request: AbiRequest) -> str:
    return fingerprint(request, setup_of(request, tools_of(request)))
