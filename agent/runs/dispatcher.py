"""Carries out the queue's decisions: starts runs, stops them, and records how they ended."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from structlog.contextvars import bind_contextvars

from agent import redact
from agent.errors import AgentError, explain
from agent.logs import log
from agent.model import AbiStatus, Run, State, now
from agent.pipeline.recorder import Checkpoint, Record, Stopped
from agent.plan.variants import Variant
from agent.runs.journal import Journal
from agent.runs.queued_refs import revision_key
from agent.schedule import policy
from agent.source.project import Commit
from agent.tasks import cancel_and_wait

Work = Callable[[], Awaitable[None]]


class Dispatcher:
    def __init__(
        self, journal: Journal, prepare: Callable[[Record], Work | None], next_id: int
    ) -> None:
        """`prepare` gives a run's work, or None while the run has to wait."""
        self.paused = False
        self.stopped = False
        self._journal = journal
        self._prepare = prepare
        self._next_id = next_id
        self._active: dict[int, Record] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._verdicts: dict[int, Stopped] = {}
        self._ended: dict[int, asyncio.Event] = {}

    @property
    def runs(self) -> list[Run]:
        """Those that are queued or running, oldest first."""
        return [record.run for record in self._active.values()]

    @property
    def waiting(self) -> list[Run]:
        return [run for run in self.runs if run.id not in self._tasks]

    def submit(self, variant: Variant, commit: Commit, *, clean: bool = False) -> Run:
        revision = commit.revision
        project = variant.project.name
        run = Run(self._next_id, project, variant.name, revision.ref, commit.id, commit.subject)
        self._next_id += 1
        run.abis = {abi: AbiStatus() for abi in variant.settings.build_abis}
        run.uncommitted, run.clean = revision.uncommitted, clean or run.is_tag
        record = Record(run, Checkpoint(revision_key(variant.key, revision), revision.main))
        # While draining for an upgrade, what runs is left to finish.
        entries = [entry for entry in self._entries() if not (self.paused and entry.running)]
        for old in policy.superseded_by(self._entry(record), entries):
            record.checkpoint.protected |= old.running or old.protected
            run.clean |= self._active[old.id].run.clean
            self._stop(old.id, Stopped(State.SUPERSEDED))
        self._add(record)
        self._journal.save(record, "run.queued")
        self.start_what_can()
        return run

    def resume(self, records: list[Record]) -> None:
        """Take up the runs that the last daemon left unfinished."""
        for record in records:
            record.checkpoint.protected |= record.run.state is State.RUNNING
            self._add(record)
            self._journal.save(record)
        self.start_what_can()

    def cancel(self, run_id: int, reason: str | None = None) -> bool:
        """Safe to repeat. False if the run has already ended."""
        if run_id not in self._active:
            return False
        self._stop(run_id, Stopped(State.CANCELLED, reason))
        return True

    def set_paused(self, paused: bool) -> None:
        """While paused, runs are queued but not started."""
        self.paused = paused
        self.start_what_can()

    async def wait(self, run_id: int) -> None:
        if ended := self._ended.get(run_id):
            await ended.wait()

    async def stop(self) -> None:
        """End all work, and leave the runs as they stand, for the next daemon to go on with."""
        self.stopped = True
        await cancel_and_wait(self._tasks.values())

    def _add(self, record: Record) -> None:
        self._active[record.run.id] = record
        self._ended[record.run.id] = asyncio.Event()

    def _entry(self, record: Record) -> policy.Entry:
        run, progress = record.run, record.checkpoint
        running = run.id in self._tasks
        protected = progress.protected or bool(progress.stamps)
        return policy.Entry(
            run.id, run.project, run.variant, run.ref, progress.key, running, protected
        )

    def _entries(self) -> list[policy.Entry]:
        return [self._entry(record) for record in self._active.values()]

    def _stop(self, run_id: int, verdict: Stopped) -> None:
        if run_id not in self._tasks:
            self._finish(self._active[run_id], verdict.state, verdict.reason)
        elif run_id not in self._verdicts:
            self._verdicts[run_id] = verdict
            self._tasks[run_id].cancel()

    def start_what_can(self) -> None:
        if self.paused or self.stopped:
            return
        for entry in policy.startable(self._entries()):
            record = self._active[entry.id]
            if work := self._prepare(record):
                self._tasks[entry.id] = task = asyncio.create_task(self._run(record, work))
                task.add_done_callback(partial(self._conclude, record))

    async def _run(self, record: Record, work: Work) -> None:
        run = record.run
        bind_contextvars(run=run.id, project=run.project, variant=run.variant)
        if run.state is State.QUEUED:
            run.state, run.started_at = State.RUNNING, now()
            self._journal.save(record, "run.started")
        log.info("run started", ref=run.ref, commit=run.commit[:10], subject=run.subject)
        await self._journal.flush()
        await work()
        run.recovered = await self._journal.last_outcome(run) is State.FAILED

    def _conclude(self, record: Record, task: asyncio.Task[None]) -> None:
        del self._tasks[record.run.id]
        verdict = self._verdicts.pop(record.run.id, None)
        error = verdict if task.cancelled() else task.exception()
        if task.cancelled() and not (verdict or self.stopped):  # or it would restart for ever
            error = RuntimeError("the run was cancelled by nobody")
        if isinstance(error, Stopped):
            self._finish(record, error.state, error.reason)
        elif error:
            if not isinstance(error, AgentError | OSError):
                log.error("a run hit a bug in aar-agent", run=record.run.id, exc_info=error)
            self._finish(record, State.FAILED, explain(error))
        elif not task.cancelled():
            self._finish(record, State.SUCCEEDED, None)
        self.start_what_can()

    def _finish(self, record: Record, state: State, error: str | None) -> None:
        run = record.run
        run.state, run.finished_at, run.error = state, now(), error and redact.mask(error)
        leftover = State.CANCELLED if state is State.FAILED else state
        for target in run.targets:
            target.state = target.state if target.state.final else leftover
        for status in run.abis.values():
            status.state = status.state if status.state.final else leftover
            status.waiting_for = None
        for step in run.steps:
            if not step.state.final:
                step.state, step.finished_at = leftover, run.finished_at
        run.recovered &= state is State.SUCCEEDED
        self._journal.save(record, f"run.{state}")
        del self._active[run.id]
        self._ended.pop(run.id).set()
        facts = {"error": run.error, "artifact": run.artifact and run.artifact.coordinates}
        tell = log.error if state is State.FAILED else log.info
        names = {"run": run.id, "project": run.project, "variant": run.variant}
        tell(f"run {state}", **names, **{key: value for key, value in facts.items() if value})
