"""Publishes to the embedded repository, and from there to the project's other targets."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from agent.config.publish import Target
from agent.errors import AgentError, PublishError, explain
from agent.logs import log
from agent.model import Artifact, Coordinates, Run, State, TargetStatus
from agent.pipeline.drafts import Draft
from agent.pipeline.recorder import Journal, Record, Recorder
from agent.plan.policy import RunPolicy
from agent.publish.folder import FolderRepository
from agent.publish.layout import Publication, PublishResult
from agent.tasks import all_of, uninterrupted

# Raises `Stopped` for a run that must not publish. Runs with the same coordinates take turns in it.
Admission = Callable[[Coordinates], AbstractAsyncContextManager[None]]


async def publish(
    recorder: Recorder,
    repository: FolderRepository,
    admission: Admission,
    policy: RunPolicy,
    drafts: Sequence[Draft],
    inventory: Any,
) -> None:
    run, journal, checkpoint = recorder.run, recorder.journal, recorder.record.checkpoint
    stamped = []
    async with admission(drafts[0].plan.identity.coordinates):
        # The stamps are stored first, so that after a crash this run completes the same files.
        for draft in drafts:
            coordinates = draft.plan.identity.coordinates
            if (name := str(coordinates)) not in checkpoint.stamps:
                checkpoint.stamps[name] = await repository.next_stamp(coordinates)
            stamped.append(Publication(coordinates, draft.files, checkpoint.stamps[name]))
        recorder.save()
        await journal.flush()

    async def locally() -> list[Publication]:
        # The AAR goes last: whoever sees it finds the others too.
        placed = [await repository.publish(publication) for publication in stamped[::-1]][::-1]
        run.artifacts = [_artifact(each) for each in placed]
        checkpoint.published = {f.path.name: f.sha256 or "" for each in placed for f in each.files}
        for name in policy.baselines[:1] if policy.is_remembered else ():
            journal.note("inventory", name, inventory)
        recorder.save()
        return placed

    placed = await uninterrupted(locally())
    await distribute(journal, recorder.record, policy.targets, placed)


def _artifact(publication: Publication) -> Artifact:
    path, sha256 = publication.files[0].path, publication.files[0].sha256 or ""
    return Artifact(str(publication.coordinates), str(path), sha256, path.stat().st_size)


def where_it_is_live(record: Record) -> str | None:
    """For a run that is being stopped, since stopping it withdraws nothing."""
    run = record.run
    if not run.artifact:
        begun = ", ".join(record.checkpoint.stamps)
        return f"{begun} may have reached the embedded repository." if begun else None
    reached = [s.target for s in run.targets if s.state is State.SUCCEEDED and not is_outdated(s)]
    places = ", ".join(["the embedded repository", *reached])
    text = f"{run.artifact.coordinates} is already live in {places}."
    if begun := ", ".join(status.target for status in run.targets if not status.state.final):
        text += f" It may have reached {begun}; `aar-agent republish {run.id}` completes that."
    return text


def is_outdated(status: TargetStatus) -> bool:
    return status.detail == PublishResult.OUTDATED.value


async def distribute(
    journal: Journal, record: Record, targets: Sequence[Target], placed: Sequence[Publication]
) -> None:
    """Send to each target that does not have it yet. One that fails does not stop the others."""
    run = record.run
    done = {status.target: status for status in run.targets if status.state is State.SUCCEEDED}
    run.targets = [done.get(t.label) or TargetStatus(t.label, State.RUNNING) for t in targets]

    async def send(target: Target, status: TargetStatus) -> None:
        from agent.publish.targets import publish_to  # brings in aiohttp, which `package` can spare

        try:
            status.detail, status.state = await publish_to(target, placed), State.SUCCEEDED
            log.info("published", target=status.target, outcome=status.detail)
        except (AgentError, OSError) as error:
            status.detail, status.state = explain(error), State.FAILED
        journal.save(record)

    pending = zip(targets, run.targets, strict=True)
    sending = ((target, send(target, s)) for target, s in pending if not s.state.final)
    # A copy to a folder cannot be stopped, so the run waits to learn how it went.
    await all_of(*(uninterrupted(work) if target.folder else work for target, work in sending))
    _raise_for_failures(run)


def _raise_for_failures(run: Run) -> None:
    failed = (status for status in run.targets if status.state is State.FAILED)
    if reasons := " ".join(outcome_at(status) for status in failed):
        raise PublishError(
            f"Publishing failed. {reasons} The AAR is in the embedded repository; "
            f"`aar-agent republish {run.id}` sends it again without a rebuild."
        )


def outcome_at(status: TargetStatus) -> str:
    detail = status.detail or status.state
    return detail if status.target in detail else f"{status.target}: {detail}"
