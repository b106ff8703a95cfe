"""The daemon at a glance, for the overview, `status` and badges."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from sqlite3 import Connection

from agent import __version__, redact
from agent.errors import AgentError
from agent.model import Run, State
from agent.plan.catalog import WHOLE_FOLDER
from agent.store import notes, outbox, runs
from agent.units import format_size
from agent.web.control import Control


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    project: str | None = None
    variant: str | None = None


@dataclass
class VariantStatus:
    project: str
    variant: str
    error: str | None = None  # why its settings cannot be used
    latest: Run | None = None  # the newest run that has ended, superseded ones aside
    published: Run | None = None  # the newest run with an artifact
    expected_seconds: dict[str, float] = field(default_factory=dict)  # by ABI, from history


@dataclass(frozen=True)
class Status:
    version: str
    paused: bool
    builds: int
    jobs: int
    problems: list[Problem]
    queue: list[Run]  # running or queued, oldest first
    projects: list[str]
    variants: list[VariantStatus]


async def status_of(control: Control) -> Status:
    engine = control.engine
    variants = [
        VariantStatus(project, name, found.broken.get(name))
        for project, found in engine.catalog.projects.items()
        for name in sorted({*found.valid, *found.broken} - {WHOLE_FOLDER})
    ]
    with suppress(AgentError):  # reported as a problem
        await engine.journal.flush()
    queue = engine.dispatcher.runs
    await engine.database.call(_add_history, variants)
    return Status(
        version=__version__,
        paused=engine.dispatcher.paused,
        builds=engine.slots.builds,
        jobs=engine.slots.jobs,
        problems=await _problems(control),
        queue=queue,
        projects=[project.name for project in engine.config.projects],
        variants=variants,
    )


def main_ref(db: Connection, project: str, variant: str) -> str | None:
    """The main branch as recent runs saw it; without one of those, the newest run's ref."""
    recent = runs.listing(db, project=project, variant=variant, pull_requests=False)
    for run in recent:
        if (notes.get(db, "progress", str(run.id)) or {}).get("main"):
            return run.ref
    return recent[0].ref if recent else None


def newest(
    db: Connection, project: str, variant: str, states: tuple[State, ...], ref: str | None = None
) -> list[Run]:
    """The newest run in each of those states, newest first. Pull requests count only by `ref`."""
    listing = partial(runs.listing, db, project=project, variant=variant, pull_requests=bool(ref))
    found = [run for state in states for run in listing(ref=ref, state=state, limit=1)]
    return sorted(found, key=lambda run: -run.id)


def _add_history(db: Connection, variants: list[VariantStatus]) -> None:
    for each in variants:
        states = (State.SUCCEEDED, State.FAILED, State.CANCELLED)
        ended = newest(db, each.project, each.variant, states)
        each.latest = next(iter(ended), None)
        each.published = next((run for run in ended if run.artifact), None)
        each.expected_seconds = notes.get(db, "durations", f"{each.project}/{each.variant}") or {}


async def _problems(control: Control) -> list[Problem]:
    engine = control.engine
    found = [Problem(key[0], redact.mask(text), *key[1:3]) for key, text in engine.problems.items()]
    found += [Problem("service", f"The {name} died; see the log.") for name in control.dead()]
    if engine.journal.failure:
        found.append(Problem("database", engine.journal.failure))
    free, needed = engine.state.free_bytes(), engine.config.limits.min_free_disk
    if free < 2 * needed:
        message = (
            f"The state folder's disk has {format_size(free)} free, and runs fail below "
            f"{format_size(needed)}. Free some space, or lower the limits in [retention]."
        )
        found.append(Problem("disk", message))
    return found + await engine.database.call(_undelivered)


def _undelivered(db: Connection) -> list[Problem]:
    found, counts = [], outbox.counts(db)
    for last in outbox.listing(db, state="failed", limit=1):
        message = (
            f"{counts['failed']} could not be delivered, the last to {last.label}: {last.error}\n"
            "Once that is fixed, `aar-agent deliveries --replay` sends them again."
        )
        found.append(Problem("deliveries", message))
    for entry in outbox.next_in_line(db):
        if entry.attempts:
            message = f"{entry.label} is not taking its events. They wait, and are retried."
            found.append(Problem("outbox", message, entry.project))
    return found
