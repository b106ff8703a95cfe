"""Carries out the queue's decisions: starts runs, stops them, and records how they ended."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from structlog.contextvars import bind_contextvars

from agent import redact
from agent.errors import AgentError, explain
from agent.logs import log
from agent.model import AbiStatus, Run, State, now
from agent.pipeline.publishing import where_it_is_live
from agent.pipeline.recorder import Checkpoint, Record, Stopped
from agent.plan.catalog import Order
from agent.runs.journal import Journal
from agent.runs.queued_refs import revision_key
from agent.schedule import policy
from agent.schedule.policy import Lane
from agent.source.project import Commit
from agent.tasks import cancel_and_wait

Work = Callable[[], Awaitable[None]]


@dataclass
class _Line:
    """One variant's unfinished runs. No step looks at more of them than it has to."""

    waiting: dict[int, Record] = field(default_factory=dict)  # oldest first
    running: dict[int, Record] = field(default_factory=dict)
    by_ref: dict[str, list[Record]] = field(default_factory=dict)


class Dispatcher:
    def __init__(
        self,
        journal: Journal,
        prepare: Callable[[Record], Work | None],
        on_dropped: Callable[[Record], None],
        next_id: int,
    ) -> None:
        """`prepare` gives a run's work, or None while the run has to wait."""
        self.paused = False
        self.stopped = False
        self._journal = journal
        self._prepare = prepare
        self._on_dropped = on_dropped
        self._next_id = next_id
        self._active: dict[int, Record] = {}
        self._lines: defaultdict[tuple[str, str], _Line] = defaultdict(_Line)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._verdicts: dict[int, Stopped] = {}
        self._ended: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    @property
    def records(self) -> list[Record]:
        """Of the runs that are queued or running, oldest first."""
        return list(self._active.values())

    @property
    def runs(self) -> list[Run]:
        return [record.run for record in self._active.values()]

    @property
    def busy_variants(self) -> set[tuple[str, str]]:
        return {names for names, line in self._lines.items() if line.by_ref}

    def waiting_in(self, lane: Lane) -> list[Record]:
        line = self._lines[lane[:2]]
        return [record for record in line.by_ref.get(lane[2], ()) if record.run.id in line.waiting]

    def running_in(self, project: str, variant: str) -> list[Run]:
        return [record.run for record in self._lines[project, variant].running.values()]

    def is_running(self, run_id: int) -> bool:
        return run_id in self._tasks

    def submit(self, order: Order, commit: Commit, *, clean: bool = False) -> Run:
        revision = commit.revision
        run = Run(
            self._next_id, order.project, order.variant, revision.ref, commit.id, commit.subject
        )
        self._next_id += 1
        run.abis = {abi: AbiStatus() for abi in order.abis}
        run.uncommitted, run.clean = revision.uncommitted, clean or run.is_tag
        run.pull_request = revision.pull_request
        key = revision_key(order.key, revision)
        record = Record(run, Checkpoint(key, revision.main, own_settings=order.own_settings))
        line = self._line_of(record)
        # While draining for an upgrade, what runs is left to finish.
        earlier = map(self._entry, line.by_ref.get(run.ref, ()))
        entries = (entry for entry in earlier if not (self.paused and entry.running))
        for old in policy.superseded_by(self._entry(record), entries):
            record.checkpoint.protected |= old.running or old.protected
            run.clean |= self._active[old.id].run.clean
            self.end(old.id, Stopped(State.SUPERSEDED))
        self._add(record)
        self._journal.save(record, "run.queued")
        self._start_in(line)
        return run

    def resume(self, records: list[Record]) -> None:
        """Take up the runs that the last daemon left unfinished."""
        for record in records:
            record.checkpoint.protected |= record.run.state is State.RUNNING
            record.run.cancelling = False
            self._add(record)
            self._journal.adopt(record)
        self.start_what_can()

    def cancel(self, run_id: int, reason: str | None = None) -> bool:
        """Safe to repeat. False if the run has already ended."""
        if run_id not in self._active:
            return False
        self.end(run_id, Stopped(State.CANCELLED, reason))
        return True

    def end(self, run_id: int, verdict: Stopped) -> None:
        if run_id not in self._tasks:
            self._finish(self._active[run_id], verdict)
        elif run_id not in self._verdicts:
            self._verdicts[run_id] = verdict
            self._tasks[run_id].cancel()
            (run := self._active[run_id].run).cancelling = verdict.state is State.CANCELLED
            self._journal.show(run)

    def set_paused(self, paused: bool) -> None:
        """While paused, runs are queued but not started."""
        self.paused = paused
        self.start_what_can()

    async def wait(self, run_id: int) -> None:
        if run_id in self._active:
            await self._ended[run_id].wait()

    async def stop(self) -> None:
        """End all work, and leave the runs as they stand, for the next daemon to go on with."""
        self.stopped = True
        await cancel_and_wait(self._tasks.values())

    def _add(self, record: Record) -> None:
        run, line = record.run, self._line_of(record)
        self._active[run.id] = line.waiting[run.id] = record
        line.by_ref.setdefault(run.ref, []).append(record)

    def _remove(self, record: Record) -> None:
        run, line = record.run, self._line_of(record)
        for runs in (self._active, line.waiting, line.running):
            runs.pop(run.id, None)
        line.by_ref[run.ref].remove(record)
        if not line.by_ref[run.ref]:
            del line.by_ref[run.ref]
        if ended := self._ended.pop(run.id, None):
            ended.set()

    def _line_of(self, record: Record) -> _Line:
        return self._lines[record.run.project, record.run.variant]

    def _entry(self, record: Record) -> policy.Entry:
        run, progress = record.run, record.checkpoint
        running = run.id in self._tasks
        protected = progress.protected or bool(progress.stamps)
        return policy.Entry(
            run.id, run.project, run.variant, run.ref, progress.key, running, protected
        )

    def start_what_can(self) -> None:
        for line in list(self._lines.values()):
            self._start_in(line)

    def _start_in(self, line: _Line) -> None:
        if self.paused or self.stopped:
            return
        works: dict[int, Work] = {}

        def can(entry: policy.Entry) -> bool:
            if work := self._prepare(self._active[entry.id]):
                works[entry.id] = work
            return bool(work)

        waiting = map(self._entry, line.waiting.values())
        running = map(self._entry, line.running.values())
        for entry in list(policy.startable(waiting, running, can)):
            line.running[entry.id] = record = line.waiting.pop(entry.id)
            self._tasks[entry.id] = task = asyncio.create_task(self._run(record, works[entry.id]))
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
            self._finish(record, error)
        elif error:
            if not isinstance(error, AgentError | OSError):
                log.error("a run hit a bug in aar-agent", run=record.run.id, exc_info=error)
            self._finish(record, Stopped(State.FAILED, explain(error)))
        elif not task.cancelled():
            self._finish(record, Stopped(State.SUCCEEDED))
        self._start_in(self._line_of(record))

    def _finish(self, record: Record, verdict: Stopped) -> None:
        run, state, error = record.run, verdict.state, verdict.reason
        if state in (State.CANCELLED, State.SUPERSEDED):
            error = " ".join(filter(None, [error, where_it_is_live(record)])) or None
        run.state, run.finished_at, run.error = state, now(), error and redact.mask(error)
        leftover = State.CANCELLED if state is State.FAILED else state
        run.end_what_is_unfinished(leftover, run.finished_at)
        run.cancelling = False
        run.recovered &= state is State.SUCCEEDED
        self._journal.save(record, f"run.{state}")
        self._remove(record)
        if verdict.dropped:
            self._on_dropped(record)
        facts = {"error": run.error, "artifact": run.artifact and run.artifact.coordinates}
        tell = log.error if state is State.FAILED else log.info
        names = {"run": run.id, "project": run.project, "variant": run.variant}
        tell(f"run {state}", **names, **{key: value for key, value in facts.items() if value})
