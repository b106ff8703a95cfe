"""Builds a run's ABIs at once, each with its own retries."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from structlog.contextvars import bind_contextvars

from agent import files
from agent.config.root import Limits, Retry
from agent.errors import (
    AgentError,
    BuildError,
    DamagedState,
    OutOfMemory,
    TransientBuildError,
    explain,
)
from agent.logs import log
from agent.model import AbiResult, AbiStatus, NoInputs, Run, State
from agent.native.results import is_whole
from agent.package.compress import precompress
from agent.pipeline.recorder import Recorder
from agent.plan.plan import Plan
from agent.plan.variants import Variant
from agent.process.output import BuildLog
from agent.recipes.request import AbiRequest, Executor
from agent.source.inputs import hashes_of
from agent.source.project import Source
from agent.source.tree import Tree, id_of
from agent.store.cache import Cache
from agent.tasks import all_of

_HOST = re.compile(r"^[^#\n]*?https://([^/\s]+)/", re.MULTILINE)


async def requests_for(
    run: Run, plan: Plan, variant: Variant, source: Source, tree: Tree, limits: Limits
) -> list[AbiRequest]:
    no_inputs = NoInputs(
        ignore=(*variant.conventions.ignore, *variant.project.ignore),
        java_roots=tuple(root for part in plan.parts for root in part.java_roots()),
        settings=source.settings_prefix,
    )
    hashes = await asyncio.to_thread(hashes_of, tree.entries, no_inputs)
    inputs, version = hashes.content, ""
    if variant.project.sandbox:  # a result from outside would not show that it builds in there
        inputs = files.digest(inputs, "sandbox")
    if variant.recipe.sole_target:
        # Gradle also reads the version, the user's own settings and snapshots of dependencies.
        version = plan.publications[0].identity.coordinates.version
        inputs = files.digest(inputs, version, run.id, run.queued_at)
    hosts = None
    if run.pull_request and (listing := variant.recipe.download_list):
        hosts = tuple(sorted(set(_HOST.findall(await source.text_on_main(listing)))))
    return [
        AbiRequest(
            **vars(build),
            run_id=run.id,
            project=run.project,
            variant=run.variant,
            version=version,
            branch=run.ref_name if run.ref.startswith("refs/heads/") else None,
            pinned=tree.pinned,
            inputs=inputs,
            surroundings=hashes.surroundings,
            no_inputs=no_inputs,
            version_id=id_of(tree.entries.get(variant.version_file or "", "")),
            isolation=plan.policy.isolation,
            pull_request=run.pull_request,
            download_hosts=hosts,
            own_ccache=variant.project.uses_sandbox,
            clean=run.clean,
            is_tag=run.is_tag,
            release=run.clean,
            limits=limits,
        )
        for build in plan.native
    ]


async def build(
    recorder: Recorder,
    executor: Executor,
    cache: Cache,
    retry: Retry,
    requests: Sequence[AbiRequest],
    jni_headers: list[Path] | None,
) -> dict[str, AbiResult]:
    """A failed ABI lets the others finish: their results are kept for the next run."""
    if jni_headers is not None:
        blobs = {path.name: await asyncio.to_thread(cache.add_blob, path) for path in jni_headers}
        requests = [replace(request, jni_headers=blobs) for request in requests]
    variant = f"{recorder.run.project}/{recorder.run.variant}"  # its branches share their times
    history = await recorder.journal.recall("durations", variant) or {}
    timed = [replace(r, expected_seconds=history.get(r.abi, 0)) for r in requests]
    timed.sort(key=lambda request: -request.expected_seconds)
    await all_of(*(_AbiBuild(recorder, executor, r).complete(cache, retry) for r in timed))

    statuses, results = recorder.run.abis, recorder.record.checkpoint.results
    history |= {abi: status.seconds for abi, status in statuses.items() if status.seconds}
    if not recorder.run.pull_request:
        recorder.journal.note("durations", variant, history)
    if errors := recorder.run.abi_errors:
        raise BuildError("\n\n".join(errors))
    android = [results[request.abi] for request in requests if request.is_android]
    if len({result.toolchain.ndk for result in android}) > 1:
        mix = ", ".join(f"{result.abi} by {result.toolchain.name}" for result in android)
        results.clear()
        raise BuildError(f"The ABIs were built by different NDKs ({mix}). Use one everywhere.")
    return results


@dataclass
class _Attempt:
    """The observer of one attempt."""

    recorder: Recorder
    abi: str
    number: int
    log: BuildLog
    timeline: ExitStack
    since: float | None = None

    def waiting(self, reason: str) -> None:
        status = self.recorder.run.abis[self.abi]
        status.state, status.waiting_for = State.QUEUED, reason
        self.recorder.show()

    def started(self, worker: str | None = None) -> None:
        status = self.recorder.run.abis[self.abi]
        status.state, status.attempts, status.worker = State.RUNNING, self.number, worker
        status.waiting_for = status.progress = None
        if self.since is None:
            self.timeline.enter_context(self.recorder.step("build", self.abi, self.number))
        self.since = time.monotonic()
        self.recorder.save()
        log.info("ABI started", attempt=self.number, **({"worker": worker} if worker else {}))

    def warn(self, warning: str) -> None:
        self.log.note(f"aar-agent: {warning}")
        self.recorder.warn([warning])
        self.recorder.show()


class _AbiBuild:
    def __init__(self, recorder: Recorder, executor: Executor, request: AbiRequest) -> None:
        self._executor = executor
        self._recorder = recorder
        self._request = request
        self._abi = request.abi
        self._status: AbiStatus = recorder.run.abis[request.abi]
        self._checkpoint = recorder.record.checkpoint

    async def complete(self, cache: Cache, policy: Retry) -> None:
        recorder, abi, status = self._recorder, self._abi, self._status
        bind_contextvars(abi=abi)
        if status.state is State.FAILED:  # before a restart
            return
        result = self._checkpoint.results.get(abi)
        whole = await asyncio.to_thread(is_whole, cache, result) if result else False
        if result is None or not whole:
            retry, failed = policy.backoff.retry, self._checkpoint.failures.get(abi, 0)
            try:
                result = await retry(self._attempt, TransientBuildError, self._on_retry, failed)
            except DamagedState:
                raise
            except (AgentError, OSError) as error:
                status.state, status.error, status.waiting_for = State.FAILED, explain(error), None
                recorder.save()
                log.error("ABI failed", attempts=status.attempts, error=status.error)
                return
            self._succeed(result)
        await precompress(result, cache, fresh=self._request.clean)

    def _succeed(self, result: AbiResult) -> None:
        status = self._status
        self._checkpoint.results[self._abi] = result
        status.state, status.cached = State.SUCCEEDED, result.cached
        status.error = status.waiting_for = None
        status.toolchain = result.toolchain.name
        status.libraries = {name: blob.size for name, blob in result.libraries.items()}
        self._recorder.warn(result.warnings)
        self._recorder.save()
        log.info("ABI succeeded", cached=result.cached, seconds=status.seconds)

    async def _attempt(self) -> AbiResult:
        recorder, abi = self._recorder, self._abi
        number = self._checkpoint.failures.get(abi, 0) + 1
        request = replace(
            self._request, attempt=number, oom_retries=self._checkpoint.oom_retries.get(abi, 0)
        )
        with closing(recorder.log_for(abi, number)) as output, ExitStack() as timeline:
            attempt = _Attempt(recorder, abi, number, output, timeline)
            timeline.callback(asyncio.create_task(self._show_progress(output)).cancel)
            try:
                result = await self._executor.build(request, attempt)
            except (AgentError, OSError) as error:
                self._status.attempts = number
                await asyncio.to_thread(output.conclude, error)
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
                self._recorder.show()

    def _on_retry(self, error: TransientBuildError, pause: float) -> None:
        abi, status, checkpoint = self._abi, self._status, self._checkpoint
        checkpoint.failures[abi] = status.attempts
        if isinstance(error, OutOfMemory):
            checkpoint.oom_retries[abi] = checkpoint.oom_retries.get(abi, 0) + 1
        status.state, status.error = State.QUEUED, explain(error)
        status.waiting_for = f"attempt {status.attempts + 1}"
        detail = {"abi": abi, "attempt": status.attempts, "delay": round(pause, 3)}
        self._recorder.journal.save(
            self._recorder.record, "abi.retrying", **detail, error=status.error
        )
        log.warning("ABI will be retried", **detail, error=status.error)
