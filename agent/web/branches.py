"""Each project's live refs against its variants. The fields are public JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from agent.model import pull_request_of, ref_name_of
from agent.runs.engine import Engine
from agent.runs.standings import Outcome, Standing
from agent.source.origin import TAGS

Kind = Literal["main", "release", "branch", "pull-request"]
_ORDER = ("main", "release", "branch", "pull-request")
_DISMISSABLE = ("release", "pull-request")
_UNBUILT = Standing()
T = TypeVar("T")
_ByRef = defaultdict[str, dict[str, T]]  # and then by variant


@dataclass  # not frozen, which would triple the cost of making thousands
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
        return self.kind in _DISMISSABLE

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
    built: defaultdict[str, _ByRef[Standing]] = defaultdict(lambda: defaultdict(dict))
    active: defaultdict[str, _ByRef[int]] = defaultdict(lambda: defaultdict(dict))
    for (project, variant, ref), standing in engine.standings.lanes.items():
        if not _is_released(ref, standing):
            built[project][ref][variant] = standing
    for run in engine.dispatcher.runs:
        if run.variant not in (ids := active[run.project][run.ref]) or run.started_at:
            ids[run.variant] = run.id
    found = []
    for project in engine.catalog.projects:
        own = sorted(_of_project(engine, project, built[project], active[project]), key=_place)
        requests = [each for each in own if each.kind == "pull-request"]
        recent = sorted(requests, key=_last_run)[-engine.config.retention.pull_requests :]
        found += own[: len(own) - len(requests)] + sorted(recent, key=_place)
    return found


def _of_project(
    engine: Engine, project: str, built: _ByRef[Standing], active: _ByRef[int]
) -> Iterator[Branch]:
    """Until the source has been read, all that has been built counts as live."""
    standings, names = engine.standings, engine.catalog.projects[project].names
    watched = standings.watched.get(project)
    expected = watched.branches if watched else {}
    for ref in {*built, *active, *expected}:
        kind, own, runs = _kind_of(ref, standings.main.get(project)), built[ref], active[ref]
        if ref in expected:
            shown = set(expected[ref])
        elif not watched or (kind in _DISMISSABLE and ref in watched.alive):
            shown = {v for v in own if not own[v].dismissed and (kind == "release" or v in names)}
        else:
            shown = set()
        cells = []
        for variant in sorted(shown.union(runs)):
            has, run = own.get(variant, _UNBUILT), runs.get(variant)
            cells.append(
                Cell(
                    variant,
                    has.verdict,
                    has.broken_by,
                    has.cancelled,
                    has.published,
                    has.suspects,
                    run,
                )
            )
        if cells or ref in expected:
            yield Branch(project, ref, ref_name_of(ref), kind, cells)


def _is_released(ref: str, standing: Standing) -> bool:
    """Then it needs no more attention, and is in the list of releases."""
    return ref.startswith(TAGS) and bool(standing.verdict) and not standing.broken_by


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
