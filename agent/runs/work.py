"""Gives a queued run what it needs to start: its variant, and the engine's present parts."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from agent.backoff import Backoff
from agent.errors import AgentError, DamagedState
from agent.logs import log
from agent.model import State
from agent.pipeline import steps
from agent.pipeline.recorder import Record, Recorder, Stopped
from agent.plan.catalog import Variants
from agent.plan.committed import CommittedSettings
from agent.plan.variants import Variant
from agent.runs import releases
from agent.runs.admission import Admission
from agent.runs.dispatcher import Work
from agent.runs.queued_refs import lane_of, revision_key
from agent.source.project import Revision
from agent.tasks import uninterrupted

if TYPE_CHECKING:  # it asks this module
    from agent.runs.engine import Engine

_HEALING = Backoff(0, 0, attempts=4)  # each round makes anew what it found damaged


def work_for(engine: "Engine", record: Record) -> Work | None:
    """None while the run has to wait for its settings file to be repaired."""
    run, config = record.run, engine.config
    if run.project not in engine.sources:
        return partial(_give_up, f"The project {run.project} was removed.")
    if run.pull_request and not engine.sources[run.project].project.pull_requests:
        return partial(_give_up, "`pull_requests` was switched off.")
    of_folder = engine.catalog.projects.get(run.project, Variants()).valid.get(run.variant)
    if not (of_folder or record.checkpoint.own_settings):
        return None
    source, settings = engine.sources[run.project], engine.settings[run.project]
    admission = Admission(
        record, engine.journal, source, settings, config.retry.backoff, engine.queue_again
    )
    execute: Callable[[Variant], Awaitable[None]] = partial(
        steps.execute,
        Recorder(record, engine.journal, engine.state, config.limits.log_size),
        config=config,
        source=source,
        cache=engine.cache.for_run(run.project, run.pull_request).sharing_since(run.queued_at),
        executor=engine.executor,
        compilers=engine.compilers,
        repository=engine.repository,
        admission=admission,
    )

    async def work() -> None:
        follows_folder = not record.checkpoint.own_settings
        variant = of_folder if of_folder and follows_folder else await _committed(record, settings)
        if not _was_queued_with(record, variant):
            engine.queue_again(lane_of(record), record.checkpoint.key)
        try:
            await _HEALING.retry(partial(execute, variant), DamagedState, _log_healing)
        except AgentError:
            with suppress(AgentError):
                await engine.standings.examine(run, source.mirror)
            raise
        finally:
            if run.is_tag:
                await uninterrupted(releases.note(engine, run))

    return work


async def _give_up(reason: str) -> None:
    raise Stopped(State.CANCELLED, reason, dropped=True)


async def _committed(record: Record, settings: CommittedSettings) -> Variant:
    own = await settings.of(record.run.commit) or Variants()
    if record.run.variant not in own.names:
        await _give_up("`settings` was changed.")
    return own.select((record.run.variant,))[0]


def _was_queued_with(record: Record, variant: Variant) -> bool:
    run, checkpoint = record.run, record.checkpoint
    revision = Revision(run.ref, run.commit, checkpoint.main)
    return run.is_tag or checkpoint.key in {revision_key(k, revision) for k in variant.equal_keys}


def _log_healing(error: DamagedState, _pause: float) -> None:
    log.warning("starting the run over", cause=error)
