"""The daemon at a glance, for the overview, `status` and badges."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from sqlite3 import Connection

from agent import __version__
from agent.errors import AgentError
from agent.model import Run, State
from agent.plan.catalog import WHOLE_FOLDER
from agent.store import notes, runs
from agent.web.control import Control
from agent.web.problems import Problem, problems_of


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
        problems=await problems_of(control),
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
