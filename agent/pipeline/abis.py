"""Builds a run's ABIs at once, each with its own retries."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import structlog

from agent import package, verify
from agent.errors import AgentError, BuildError, TransientBuildError
from agent.model import AbiResult, AbiStatus, Blob, State
from agent.native.results import is_whole
from agent.pipeline.context import Context, explain
from agent.process.output import BuildLog
from agent.recipes.request import AbiRequest
from agent.schedule.retry import with_retries
from agent.source.tree import Inputs, Tree, id_of
from agent.store import notes
from agent.tasks import all_of

log = structlog.get_logger()


def request_for(
    ctx: Context, tree: Tree, inputs: Inputs, abi: str, jni_headers: dict[str, Blob] | None
) -> AbiRequest:
    project, variant, limits = ctx.project, ctx.variant, ctx.config.limits
    standalone = variant.standalone
    return AbiRequest(
        run_id=ctx.run.id,
        project=project.name,
        variant=variant.name,
        abi=abi,
        snapshot=tree.snapshot,
        inputs=inputs.content,
        input_names=inputs.names,
        version_id=id_of(tree.entries.get(variant.layout.version_file or "", "")),
        jni_headers=jni_headers,
        recipe=project.recipe,
        command=project.command,
        cmake_dir=project.cmake_dir,
        params=variant.settings.build_params,
        config=variant.settings.config,
        min_sdk=variant.settings.android_min_sdk_version,
        ops_config=variant.ops_config,
        ops_path=variant.settings.include_ops_by_config if standalone else None,
        upstream_build=project.upstream_build,
        packager=project.packager,
        release=ctx.run.clean or bool(standalone and standalone.tagged),
        env=project.env,
        ndk=project.ndk,
        sdk=project.sdk,
        qnn=project.qnn,
        toolchain_file=project.desktop_toolchains.get(abi),
        build_dir=standalone.build_dirs / abi / variant.settings.config if standalone else None,
        in_place=project.folder if standalone and standalone.in_place else None,
        clean=ctx.run.clean,
        compiler_cache=project.compiler_cache,
        timeout=limits.timeout,
        silence=limits.silence,
        grace=limits.grace,
    )


async def build_abis(ctx: Context, requests: Sequence[AbiRequest]) -> dict[str, AbiResult]:
    """A failed ABI lets the others finish: their results are kept for the next run."""
    key = f"{ctx.run.project}/{ctx.run.variant}"
    history = await ctx.database.call(notes.get, "durations", key) or {}
    timed = [replace(r, expected_seconds=history.get(r.abi, 0)) for r in requests]
    timed.sort(key=lambda request: -request.expected_seconds)
    await all_of(*(_AbiBuild(ctx, request).complete() for request in timed))

    statuses, results = ctx.run.abis, ctx.record.checkpoint.results
    ctx.journal.note(
        "durations", key, history | {a: s.seconds for a, s in statuses.items() if s.seconds}
    )
    if failed := [abi for abi, status in statuses.items() if status.state is State.FAILED]:
        raise BuildError(f"{', '.join(failed)} failed. {failed[0]}: {statuses[failed[0]].error}")
    android = [results[request.abi] for request in requests if request.is_android]
    if len({result.toolchain.ndk for result in android}) > 1:
        mix = ", ".join(f"{result.abi} by {result.toolchain.name}" for result in android)
        results.clear()
        raise BuildError(f"The ABIs were built by different NDKs ({mix}). Use one everywhere.")
    return results


@dataclass
class _Attempt:
    """The observer of one attempt."""

    ctx: Context
    abi: str
    number: int
    log: BuildLog
    timeline: ExitStack
    since: float | None = None

    def waiting(self, reason: str) -> None:
        status = self.ctx.run.abis[self.abi]
        status.state, status.waiting_for = State.QUEUED, reason
        self.ctx.journal.show(self.ctx.run)

    def started(self, worker: str | None = None) -> None:
        status = self.ctx.run.abis[self.abi]
        status.state, status.attempts, status.worker = State.RUNNING, self.number, worker
        status.waiting_for = status.progress = None
        if self.since is None:
            self.timeline.enter_context(self.ctx.step("build", self.abi, self.number))
        self.since = time.monotonic()
        self.ctx.save()
        log.info("ABI started", attempt=self.number, **({"worker": worker} if worker else {}))

    def warn(self, warning: str) -> None:
        self.log.note(f"aar-agent: {warning}")
        self.ctx.warn([warning])
        self.ctx.journal.show(self.ctx.run)


class _AbiBuild:
    def __init__(self, ctx: Context, request: AbiRequest) -> None:
        self._ctx = ctx
        self._request = request
        self._abi = request.abi
        self._status: AbiStatus = ctx.run.abis[request.abi]
        self._progress = ctx.record.checkpoint

    async def complete(self) -> None:
        ctx, abi, status = self._ctx, self._abi, self._status
        structlog.contextvars.bind_contextvars(abi=abi)
        if status.state is State.FAILED:  # before a restart
            return
        result = self._progress.results.get(abi)
        whole = await asyncio.to_thread(is_whole, ctx.cache, result) if result else False
        if result is None or not whole:
            failed = self._progress.failures.get(abi, 0)
            try:
                result = await with_retries(self._attempt, ctx.config.retry, failed, self._on_retry)
            except (AgentError, OSError) as error:
                status.state, status.error, status.waiting_for = State.FAILED, explain(error), None
                ctx.save()
                log.error("ABI failed", attempts=status.attempts, error=status.error)
                return
            self._succeed(result)
        await package.precompress(result, ctx.cache)
        for blob in result.libraries.values() if self._request.is_android else ():
            await asyncio.to_thread(verify.preload, ctx.cache.blob_path(blob))

    def _succeed(self, result: AbiResult) -> None:
        status = self._status
        self._progress.results[self._abi] = result
        status.state, status.cached = State.SUCCEEDED, result.cached
        status.error = status.waiting_for = None
        status.toolchain = result.toolchain.name
        status.libraries = {name: blob.size for name, blob in result.libraries.items()}
        self._ctx.warn(result.warnings)
        self._ctx.save()
        log.info("ABI succeeded", cached=result.cached, seconds=status.seconds)

    async def _attempt(self) -> AbiResult:
        ctx, abi = self._ctx, self._abi
        number = self._progress.failures.get(abi, 0) + 1
        request = replace(
            self._request, attempt=number, halvings=self._progress.halvings.get(abi, 0)
        )
        with closing(ctx.log_for(abi, number)) as output, ExitStack() as timeline:
            attempt = _Attempt(ctx, abi, number, output, timeline)
            timeline.callback(asyncio.create_task(self._show_progress(output)).cancel)
            try:
                result = await ctx.executor.build(request, attempt)
            except (AgentError, OSError) as error:
                self._status.attempts = number
                output.note(f"aar-agent: {explain(error)}")
                raise
            if attempt.since is not None and not result.cached:
                self._status.seconds = round(time.monotonic() - attempt.since, 3)
                self._status.progress = output.progress
            return result

    async def _show_progress(self, output: BuildLog) -> None:
        while True:
            await asyncio.sleep(0.3)
            if output.progress != self._status.progress:
                self._status.progress = output.progress
                self._ctx.journal.show(self._ctx.run)

    async def _on_retry(self, error: TransientBuildError, pause: float) -> None:
        abi, status, progress = self._abi, self._status, self._progress
        progress.failures[abi] = status.attempts
        progress.halvings[abi] = progress.halvings.get(abi, 0) + error.out_of_memory
        status.state, status.error = State.QUEUED, explain(error)
        status.waiting_for = f"attempt {status.attempts + 1}"
        detail = {"abi": abi, "attempt": status.attempts, "delay": round(pause, 3)}
        self._ctx.journal.save(self._ctx.record, "abi.retrying", **detail, error=status.error)
        log.warning("ABI will be retried", **detail, error=status.error)
