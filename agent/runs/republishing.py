"""Sends a finished run's files to the targets that lack them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agent.config.publish import Target
from agent.errors import PublishError, UsageError, explain
from agent.model import Coordinates, Run, State
from agent.pipeline.publishing import distribute, is_outdated, outcome_at
from agent.pipeline.recorder import Record, Recorder
from agent.plan.policy import policy_for
from agent.publish.layout import Publication
from agent.runs import releases
from agent.runs.admission import NEWEST, why_tag_is_off
from agent.runs.engine import Engine
from agent.source.project import Revision
from agent.tasks import lock_for

_NOTHING = "`republish` sent nothing"


async def republish(engine: Engine, run_id: int) -> Run:
    """The run says how it went. It turns green only if a target has taken its files."""
    if (lock := lock_for(engine, run_id)).locked():
        raise UsageError(f"Run {run_id} is being published again right now; wait for that.")
    async with lock:
        record = await engine.journal.record(run_id)
        if record is None or not (record.run.artifact and record.run.state.final):
            raise UsageError(f"Run {run_id} has not ended with an AAR; `aar-agent trigger` builds.")
        run, before = record.run, record.run.state
        await _send(engine, record, await _stored(engine, record))
        is_news = run.state is not before and not await _has_a_successor(engine, run)
        run.recovered |= is_news and before is State.FAILED
        engine.journal.save(record, f"run.{run.state}" if is_news else None)
        if run.is_tag:
            await releases.note(engine, run)
        return run


async def _stored(engine: Engine, record: Record) -> list[Publication]:
    """Its publications, each file with the hash that it had when the run checked it."""
    run = record.run
    gone = f"The files of run {run.id} are gone; `aar-agent trigger` builds."
    # Runs from before state format 2 have a hash only for their main files.
    hashes = record.checkpoint.published or {Path(a.path).name: a.sha256 for a in run.artifacts}
    placed = []
    for artifact in run.artifacts:
        stamp = record.checkpoint.stamps.get(artifact.coordinates)
        found = await engine.repository.find(Coordinates(*artifact.coordinates.split(":")), stamp)
        if found is None:
            raise UsageError(gone)
        ours = (f for f in found.files if f.path.name in hashes or not record.checkpoint.published)
        files = tuple(replace(file, sha256=hashes.get(file.path.name)) for file in ours)
        placed.append(replace(found, files=files))
    if hashes.keys() - {file.path.name for each in placed for file in each.files}:
        raise UsageError(gone)
    return placed


async def _send(engine: Engine, record: Record, placed: list[Publication]) -> None:
    run, project = record.run, engine.project(record.run.project)
    revision = Revision(run.ref, run.commit, uncommitted=run.uncommitted)
    targets = policy_for(project, revision, placed[0].coordinates).targets
    done = {status.target for status in run.targets if status.state is State.SUCCEEDED}
    if done.issuperset(target.label for target in targets):
        _note_that_nothing_was_sent(run, "no configured target lacks this version")
        return
    source, backoff = engine.sources[project.name], engine.config.retry.backoff
    if run.is_tag and (reason := await why_tag_is_off(source, run, backoff)):
        raise UsageError(f"{reason} Put the tag back, or tag a new version.")
    run.warnings = [warning for warning in run.warnings if not warning.startswith(_NOTHING)]
    try:
        await _distribute_as_a_step(engine, record, targets, placed)
    except PublishError as error:
        run.state, run.error = State.FAILED, explain(error)
        return
    tried = [status for status in run.targets if status.target not in done]
    if all(map(is_outdated, tried)):
        for status in tried:
            status.state = State.SUPERSEDED
        _note_that_nothing_was_sent(run, "a newer snapshot is there")
    else:
        run.state, run.error = State.SUCCEEDED, None


async def _distribute_as_a_step(
    engine: Engine, record: Record, targets: Sequence[Target], placed: list[Publication]
) -> None:
    recorder = Recorder(record, engine.journal, engine.state, engine.config.limits.log_size)
    try:
        with recorder.step("republish"):
            recorder.save()
            await distribute(engine.journal, record, targets, placed)
            recorder.note("republish", map(outcome_at, record.run.targets))
    finally:
        record.run.end_what_is_unfinished(State.CANCELLED)
        recorder.save()


def _note_that_nothing_was_sent(run: Run, reason: str) -> None:
    if run.state is not State.SUCCEEDED:
        others = (warning for warning in run.warnings if not warning.startswith(_NOTHING))
        run.warnings = [*others, f"{_NOTHING}: {reason}."]


async def _has_a_successor(engine: Engine, run: Run) -> bool:
    """Whoever follows the events takes the last one that they heard of for the newest build."""
    if run.is_tag or not run.artifact:
        return False
    newest = await engine.journal.recall(NEWEST, run.artifact.coordinates)
    lane = {"project": run.project, "variant": run.variant, "ref": run.ref}
    green = await engine.journal.listing(**lane, state=State.SUCCEEDED, limit=1)
    return (newest or {}).get("run", 0) > run.id or any(other.id > run.id for other in green)
