"""Publishes to the embedded repository, and from there to the project's other targets."""

import asyncio
from collections.abc import Sequence
from typing import Any

from agent import files
from agent.config.publish import Target
from agent.errors import AgentError, PublishError, explain
from agent.logs import log
from agent.model import Artifact, Run, State, TargetStatus
from agent.pipeline.drafts import Draft
from agent.pipeline.recorder import Journal, Record, Recorder, Stopped
from agent.plan.policy import RunPolicy
from agent.publish.folder import FolderRepository
from agent.publish.layout import Publication
from agent.tasks import all_of, uninterrupted


async def publish(
    recorder: Recorder,
    repository: FolderRepository,
    policy: RunPolicy,
    drafts: Sequence[Draft],
    inventory: Any,
) -> None:
    run, journal = recorder.run, recorder.journal
    recent = await journal.listing(project=run.project, variant=run.variant, ref=run.ref, limit=20)
    if policy.supersedable and any(other.id > run.id and other.artifact for other in recent):
        raise Stopped(State.SUPERSEDED)
    # The stamps are stored first, so that after a crash this run completes the same files.
    stamps, stamped = recorder.record.checkpoint.stamps, []
    for draft in drafts:
        coordinates = draft.plan.identity.coordinates
        if (name := str(coordinates)) not in stamps:
            stamps[name] = await repository.next_stamp(coordinates)
        stamped.append(Publication(coordinates, draft.files, stamps[name]))
    recorder.save()
    await journal.flush()

    async def locally() -> list[Publication]:
        # The AAR goes last: whoever sees it finds the others too.
        placed = [await repository.publish(publication) for publication in stamped[::-1]][::-1]
        run.artifacts = [await asyncio.to_thread(_artifact, each) for each in placed]
        journal.note("inventory", policy.baseline, inventory)
        recorder.save()
        return placed

    placed = await uninterrupted(locally())
    await distribute(journal, recorder.record, policy.targets, placed)


def _artifact(publication: Publication) -> Artifact:
    path = publication.files[0].path
    return Artifact(
        str(publication.coordinates), str(path), files.file_digest(path), path.stat().st_size
    )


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
    await all_of(*(send(target, status) for target, status in pending if not status.state.final))
    _raise_for_failures(run)


def _raise_for_failures(run: Run) -> None:
    failed = (status for status in run.targets if status.state is State.FAILED)
    if reasons := " ".join(_reason(status) for status in failed):
        raise PublishError(
            f"Publishing failed. {reasons} The AAR is in the embedded repository; "
            f"`aar-agent republish {run.id}` sends it again without a rebuild."
        )


def _reason(status: TargetStatus) -> str:
    detail = status.detail or ""
    return detail if status.target in detail else f"{status.target}: {detail}"
