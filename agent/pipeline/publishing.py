"""Publishes to the embedded repository, and from there to the project's other targets."""

import asyncio
from collections.abc import Sequence
from typing import Any

import structlog

from agent import files
from agent.config.publish import Target
from agent.errors import AgentError, PublishError
from agent.model import Artifact, Run, State, TargetStatus
from agent.pipeline.assembly import Bundle
from agent.pipeline.context import Context, Stopped, explain
from agent.pipeline.gate import inventory_key
from agent.pipeline.record import Journal, Record
from agent.publish import Publication, publish_to
from agent.tasks import all_of, uninterrupted

log = structlog.get_logger()


async def publish(ctx: Context, bundle: Bundle, inventory: Any) -> None:
    run, stamps = ctx.run, ctx.record.checkpoint.stamps
    lane = await ctx.journal.listing(
        project=run.project, variant=run.variant, ref=run.ref, limit=20
    )
    if not run.is_tag and any(other.id > run.id and other.artifact for other in lane):
        raise Stopped(State.SUPERSEDED)
    # The stamps are stored first, so that after a crash this run completes the same files.
    stamped = []
    for parcel in filter(None, (bundle.desktop, bundle.aar)):
        if (name := str(parcel.coordinates)) not in stamps:
            stamps[name] = await ctx.repository.next_stamp(parcel.coordinates)
        stamped.append(Publication(parcel.coordinates, parcel.files, stamps[name]))
    ctx.save()
    await ctx.journal.flush()

    async def locally() -> list[Publication]:
        placed = [await ctx.repository.publish(publication) for publication in stamped]
        artifacts = [await asyncio.to_thread(_artifact, publication) for publication in placed]
        run.artifact, run.desktop = artifacts[-1], artifacts[0] if bundle.desktop else None
        ctx.journal.note("inventory", inventory_key(bundle), inventory)
        ctx.save()
        return placed[::-1]

    await distribute(ctx.journal, ctx.record, ctx.project.publish, await uninterrupted(locally()))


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
    wanted = [t for t in targets if t.accepts(placed[0].coordinates) and not run.uncommitted]
    done = {status.target: status for status in run.targets if status.state is State.SUCCEEDED}
    run.targets = [done.get(t.label) or TargetStatus(t.label, State.RUNNING) for t in wanted]

    async def send(target: Target, status: TargetStatus) -> None:
        try:
            status.detail, status.state = await publish_to(target, placed), State.SUCCEEDED
            log.info("published", target=status.target, outcome=status.detail)
        except (AgentError, OSError) as error:
            status.detail, status.state = explain(error), State.FAILED
        journal.save(record)

    pending = zip(wanted, run.targets, strict=True)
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
