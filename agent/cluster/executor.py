"""The daemon's side: hands each attempt to Temporal, and waits for a worker's report."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta

from pydantic import ValidationError
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker
from yarl import URL

from agent import __version__, files, redact
from agent.cluster import routes
from agent.cluster.connection import Connection, cause_of
from agent.cluster.messages import Answer, Call, Dispatch, Report
from agent.cluster.remote_jobs import Job, RemoteJobs
from agent.cluster.routing import Needs, own_queue
from agent.cluster.workflow import BuildAbi
from agent.config.root import Server
from agent.errors import TransientBuildError
from agent.model import AbiResult
from agent.native.results import is_whole
from agent.recipes.request import AbiRequest, Observer
from agent.runs.engine import Engine
from agent.tasks import all_of, cancel_and_wait, uninterrupted, wait_at_most

# A restarted daemon takes up a running job again even where these have changed.
_INCIDENTAL = {"expected_seconds": None, "limits": None}
_RPC_TIMEOUT = timedelta(seconds=10)
_LONGEST_WAIT = timedelta(days=30)  # so that no workflow outlives its daemon for ever
_TRANSFERS = 3 * 3600  # what an attempt may take besides building, and waiting for its checkout


class ClusterExecutor:
    def __init__(self, engine: Engine) -> None:
        config, daemon_id = engine.config.cluster, engine.identity
        assert config
        self._engine = engine
        self._config = config
        self._id = daemon_id
        self._queue = f"{config.queue}/daemon/{daemon_id}"
        self._connection = Connection(config, f"daemon-{daemon_id}")
        self._remote = RemoteJobs(self._is_unfinished)
        self._url: str | None = None
        self._detached = False
        self._terminations: set[asyncio.Task[None]] = set()
        self.routes = routes.application(engine, self._remote)

    def begin(self, url: str) -> None:
        """The daemon listens at `url`, and has just taken up its unfinished runs."""
        self._url = url

    async def serve(self) -> None:
        """Keep in touch with Temporal, and run our workflows."""

        def workers(client: Client) -> list[Worker]:
            # Nothing cached, or Temporal would first try the dead process after a restart.
            return [
                Worker(
                    client,
                    task_queue=self._queue,
                    workflows=[BuildAbi],
                    max_cached_workflows=0,
                    build_id=__version__,
                )
            ]

        connection = self._connection
        try:
            await all_of(connection.watch(2, self._explain_waits), connection.poll(workers))
        finally:
            await cancel_and_wait(self._terminations)

    def detach(self) -> None:
        """The daemon is stopping: the cancellations that follow need not stop remote builds."""
        self._detached = True

    async def build(self, request: AbiRequest, observer: Observer) -> AbiResult:
        assert self._url
        address = address_for_workers(self._engine.config.server, self._url)
        needs = await asyncio.to_thread(Needs.of, request)
        wanted = files.digest(self._id, address, asdict(request) | _INCIDENTAL)
        key = f"{request.run_id}.{request.abi}.{request.attempt}.{wanted[:16]}"
        if earlier := await asyncio.to_thread(self._earlier_report, key):
            return earlier.outcome()
        job = Job(key, request, observer, needs.describe(self._config.queue))
        dispatch = await self._dispatch(
            request, Call(address, key, needs.queue(self._config.queue))
        )
        self._remote.jobs[key] = job
        try:
            report = await self._report_of(job, dispatch)
        except asyncio.CancelledError:
            if not self._detached:
                await uninterrupted(self._stop(job))
            raise
        finally:
            del self._remote.jobs[key]
            if job.report and job.report.worker_at_fault:
                self._engine.journal.note("warm", _checkout_of(request), None)
            elif job.started:
                self._engine.journal.note("warm", _checkout_of(request), job.worker)
        return report.outcome()

    def _is_unfinished(self, run_id: int) -> bool:
        return not self._url or any(run.id == run_id for run in self._engine.dispatcher.runs)

    def _earlier_report(self, key: str) -> Report | None:
        cache = self._engine.cache
        with suppress(OSError, ValidationError):
            if path := cache.get("reports", key):
                report = Report.model_validate_json(path.read_bytes())
                return report if not report.result or is_whole(cache, report.result) else None
        return None

    async def _dispatch(self, request: AbiRequest, call: Call) -> Dispatch:
        config, warm = self._config, None
        if config.warm_wait and not request.clean:
            await self._engine.journal.flush()
            warm = await self._engine.journal.recall("warm", _checkout_of(request))
        return Dispatch(
            call,
            warm_queue=own_queue(config.queue, warm) if warm else None,
            warm_wait=config.warm_wait,
            worker_timeout=config.worker_timeout,
            timeout=min(2 * request.limits.timeout + _TRANSFERS, _LONGEST_WAIT.total_seconds()),
        )

    async def _report_of(self, job: Job, dispatch: Dispatch) -> Report:
        """A report counts as soon as it is here, even while Temporal is away."""
        followed = asyncio.create_task(self._follow(job, dispatch))
        waits = [followed, asyncio.create_task(job.reported.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_and_wait(waits)
        if job.report:
            return job.report
        answer = followed.result()
        name = answer.worker or job.worker
        problem = answer.problem or "ended without a report. Its own log says more."
        raise TransientBuildError(f"{f'The worker {name}' if name else 'A worker'} {problem}")

    async def _follow(self, job: Job, dispatch: Dispatch) -> Answer:
        handle, inherited = None, False
        if self._connection.problem:
            job.wait_for(self._connection.problem)
        client = await self._connection.client()
        while True:
            try:
                if handle is None:
                    handle, inherited = await self._start(client, job, dispatch)
                    if not inherited:  # else its worker, if it has one, is about to speak up
                        self._explain_waits()
                answer: Answer = await handle.result()
                if not (answer.unreachable and inherited):
                    return answer
                handle = None  # we were the one who was away; that costs no attempt
            except WorkflowFailureError as error:
                return Answer(problem=f"did not finish, for Temporal says: {error.cause}.")
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:  # a server that lost its data
                    handle = None
                elif handle is None and not (job.worker or self._connection.problem):
                    job.wait_for(f"the Temporal server to take the build ({cause_of(error)})")
                await asyncio.sleep(1)

    async def _start(
        self, client: Client, job: Job, dispatch: Dispatch
    ) -> tuple[WorkflowHandle[BuildAbi, Answer], bool]:
        """The job's workflow, and whether it was running already."""

        async def start(policy: WorkflowIDConflictPolicy) -> WorkflowHandle[BuildAbi, Answer]:
            return await client.start_workflow(
                BuildAbi.run,
                dispatch,
                id=self._workflow_id(job),
                task_queue=self._queue,
                id_conflict_policy=policy,
                execution_timeout=_LONGEST_WAIT,
                memo={"job": job.key},
                rpc_timeout=_RPC_TIMEOUT,
            )

        try:
            return await start(WorkflowIDConflictPolicy.FAIL), False
        except WorkflowAlreadyStartedError:
            handle = client.get_workflow_handle_for(BuildAbi.run, self._workflow_id(job))
        described = await handle.describe(rpc_timeout=_RPC_TIMEOUT)
        if await described.memo_value("job", "") == job.key:
            return handle, True
        # The settings, or our address, changed while the daemon was down.
        return await start(WorkflowIDConflictPolicy.TERMINATE_EXISTING), False

    def _workflow_id(self, job: Job) -> str:
        request = job.request
        return f"{_checkout_of(request)}/run-{request.run_id}.{request.attempt}/{self._id}"

    def _explain_waits(self) -> None:
        for job in self._remote.jobs.values():
            if not (job.worker or job.stopping):
                job.wait_for(self._connection.problem or job.wants)

    async def _stop(self, job: Job) -> None:
        """As with a local build, the processes have ended first, if their worker is alive."""

        async def terminate() -> None:
            handle = (await self._connection.client()).get_workflow_handle(self._workflow_id(job))
            await handle.terminate(reason="the run was stopped", rpc_timeout=_RPC_TIMEOUT)

        async def tidy_up() -> None:
            # If this fails, whoever takes the job hears from us that it is over.
            with suppress(RPCError, TimeoutError):
                await asyncio.wait_for(terminate(), 60)

        job.stopping = True
        if job.worker and not job.report:
            await wait_at_most(job.reported, job.request.limits.grace + 3)
        self._terminations.add(task := asyncio.create_task(tidy_up()))
        task.add_done_callback(self._terminations.discard)


def address_for_workers(server: Server, local_url: str) -> str:
    if server.public_url:
        return redact.without_credentials(server.public_url).rstrip("/")
    everywhere = server.host in ("0.0.0.0", "::")
    return str(URL(local_url).with_host(socket.gethostname())) if everywhere else local_url


def _checkout_of(request: AbiRequest) -> str:
    """Pull requests share one name, so that they neither pile up nor steer the branches' builds."""
    variant = f"{request.variant}@pr" if request.pull_request else request.variant
    return f"{request.project}/{variant}/{request.abi}"
