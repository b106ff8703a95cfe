"""The daemon at a glance, for the overview and `status`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from sqlite3 import Connection

from agent import __version__
from agent.errors import AgentError
from agent.model import Run, State
from agent.runs.standings import Outcome, Standing
from agent.runs.waiting import why_it_waits
from agent.schedule.policy import Lane
from agent.store import notes, runs
from agent.web.branches import Branch, branches_of
from agent.web.control import Control
from agent.web.problems import Problem, problems_of

EXPLAINED = 50  # queued runs


@dataclass
class VariantStatus:
    """As its main branch stands; without one, as the branch or tag that was built last."""

    project: str
    variant: str
    error: str | None = None  # why its settings cannot be used
    latest: Run | None = None  # the newest success or failure; without one, a cancelled run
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
    branches: list[Branch]
    unwatched: list[str]  # the projects in which no commit would start a run now
    waiting: dict[int, str]  # why, for the oldest runs that are queued


async def status_of(control: Control) -> Status:
    engine = control.engine
    with suppress(AgentError):  # reported as a problem
        await engine.journal.flush()
    variants, standings = [], engine.standings
    for project, found in engine.catalog.projects.items():
        for name in found.names:
            lanes = {lane: standings.lanes[lane] for lane in standings.speaking_for(project, name)}
            variants.append((VariantStatus(project, name, found.broken.get(name)), lanes))
    queue, branches = engine.dispatcher.runs, branches_of(engine)
    queued = islice((run for run in queue if run.state is State.QUEUED), EXPLAINED)
    waiting = {run.id: why_it_waits(engine, run) for run in queued}
    await engine.database.call(_add_history, variants)
    problems = await problems_of(control)
    deaf = {each.project for each in problems if each.kind in ("source", "branches")}
    deaf |= {project for project, found in engine.catalog.projects.items() if not found.valid}
    projects = [project.name for project in engine.config.projects]
    return Status(
        version=__version__,
        paused=engine.dispatcher.paused,
        builds=engine.slots.builds,
        jobs=engine.slots.jobs,
        problems=problems,
        queue=queue,
        projects=projects,
        variants=[variant for variant, _ in variants],
        branches=branches,
        unwatched=[project for project in projects if project in deaf],
        waiting=waiting,
    )


def _add_history(
    db: Connection, variants: list[tuple[VariantStatus, dict[Lane, Standing]]]
) -> None:
    def first(outcomes: Iterable[tuple[Lane, Outcome | None]]) -> Run | None:
        found = (runs.get(db, each.run) or each.as_run(lane) for lane, each in outcomes if each)
        return next(found, None)

    for each, lanes in variants:
        each.latest = first((lane, standing.latest) for lane, standing in lanes.items())
        each.published = first((lane, standing.published) for lane, standing in lanes.items())
        each.expected_seconds = notes.get(db, "durations", f"{each.project}/{each.variant}") or {}
