"""Each project's live refs against its variants. The fields are public JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from agent.model import Run, pull_request_of, ref_name_of
from agent.runs.engine import Engine
from agent.runs.standings import Outcome, Standing
from agent.schedule.policy import Lane
from agent.source.origin import TAGS

Kind = Literal["main", "release", "branch", "pull-request"]
_ORDER = ("main", "release", "branch", "pull-request")
_UNBUILT = Standing()


@dataclass(frozen=True)
class Cell:
    variant: str
    verdict: Outcome | None  # the newest success or failure
    broken_by: Outcome | None  # the first of the failures since the last success
    cancelled: Outcome | None  # a later run, of a commit that has no verdict
    published: Outcome | None  # the newest with an artifact
    suspects: int | None  # commits from the last good one to `broken_by`; null if none is to blame
    active: int | None  # a run that is running, or else one that is queued


@dataclass(frozen=True)
class Branch:
    project: str
    ref: str
    name: str
    kind: Kind  # a release is here only until it has succeeded or is dismissed
    variants: list[Cell]

    @property
    def can_be_dismissed(self) -> bool:
        return self.kind in ("release", "pull-request")

    @property
    def newest(self) -> Outcome | None:
        """The newest verdict; without any, the newest cancelled run."""
        ended = [cell.verdict for cell in self.variants if cell.verdict]
        ended = ended or [cell.cancelled for cell in self.variants if cell.cancelled]
        return max(ended, key=lambda outcome: outcome.run, default=None)

    @property
    def failures(self) -> list[list[Cell]]:
        """The variants that fail, grouped where one commit has broken them in the same way."""
        groups = defaultdict(list)
        for cell in self.variants:
            if cell.verdict and cell.broken_by:
                groups[cell.verdict.cause, cell.broken_by.commit].append(cell)
        return list(groups.values())


def branches_of(engine: Engine) -> list[Branch]:
    """By project; the main branch first, then releases, other branches and pull requests."""
    active: dict[Lane, Run] = {}
    for run in engine.dispatcher.runs:
        if (lane := (run.project, run.variant, run.ref)) not in active or run.started_at:
            active[lane] = run
    known: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    lanes = engine.standings.lanes
    for project, variant, ref in (*(k for k in lanes if not _is_released(k, lanes[k])), *active):
        known[project][ref].add(variant)
    found = []
    for project in engine.catalog.projects:
        own = sorted(_of_project(engine, project, known[project], active), key=_place)
        requests = [each for each in own if each.kind == "pull-request"]
        recent = sorted(requests, key=_last_run)[-engine.config.retention.pull_requests :]
        found += own[: len(own) - len(requests)] + sorted(recent, key=_place)
    return found


def _of_project(
    engine: Engine, project: str, known: dict[str, set[str]], active: dict[Lane, Run]
) -> Iterator[Branch]:
    """Until the source has been read, all that has been built counts as live."""
    standings, names = engine.standings, engine.catalog.projects[project].names
    watched = standings.watched.get(project)
    expected = watched.branches if watched else {}
    for ref in {*known, *expected}:
        kind, cells = _kind_of(ref, standings.main.get(project)), []
        is_branch = kind in ("main", "branch")
        is_live = not watched or ref in (expected if is_branch else watched.alive)
        variants = expected.get(ref, known[ref] if kind == "release" else names)
        for variant in sorted({*variants, *known[ref]}):
            run = active.get(lane := (project, variant, ref))
            has = standings.lanes.get(lane, _UNBUILT)
            is_wanted = ref in expected or (has is not _UNBUILT and not has.dismissed)
            if run or (is_live and variant in variants and is_wanted):
                outcomes = (has.verdict, has.broken_by, has.cancelled, has.published)
                cells.append(Cell(variant, *outcomes, has.suspects, run.id if run else None))
        if cells or ref in expected:
            yield Branch(project, ref, ref_name_of(ref), kind, cells)


def _is_released(lane: Lane, standing: Standing) -> bool:
    """Then it needs no more attention, and is in the list of releases."""
    return lane[2].startswith(TAGS) and bool(standing.verdict) and not standing.broken_by


def _kind_of(ref: str, main: str | None) -> Kind:
    if pull_request_of(ref):
        return "pull-request"
    return "main" if ref == main else "release" if ref.startswith(TAGS) else "branch"


def _place(branch: Branch) -> tuple[int, int, str]:
    """By name, so that no row moves when a run ends."""
    return _ORDER.index(branch.kind), -(pull_request_of(branch.ref) or 0), branch.name.casefold()


def _last_run(branch: Branch) -> int:
    newest = branch.newest
    return max([newest.run if newest else 0, *(cell.active or 0 for cell in branch.variants)])
