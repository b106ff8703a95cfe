"""How each branch, pull request and tag stands, whatever becomes of its runs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, replace
from sqlite3 import Connection
from typing import Self

from agent.model import Artifact, Change, Event, Run, State, pull_request_of
from agent.runs.journal import Journal
from agent.schedule.policy import Lane
from agent.source.git import git
from agent.source.mirror import Mirror
from agent.store import notes, runs
from agent.store.documents import adapter

_KIND, _MAIN = "standing", "main-branch"


@dataclass(frozen=True)
class Outcome:
    """What is remembered of a run that has ended. The fields are public JSON."""

    run: int
    state: State
    commit: str
    subject: str
    finished_at: str | None
    uncommitted: bool = False
    cause: str | None = None  # the beginning of its error
    artifact: Artifact | None = None
    size_change: int | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(
            *(run.id, run.state, run.commit, run.subject, run.finished_at, run.uncommitted),
            cause=run.cause,
            artifact=run.artifact,
            size_change=run.change.size if run.change else None,
        )

    def as_run(self, lane: Lane) -> Run:
        """In place of one that retention has removed."""
        run = Run(self.run, *lane, self.commit, self.subject, self.state, error=self.cause)
        run.artifact, run.uncommitted = self.artifact, self.uncommitted
        run.finished_at, run.queued_at = self.finished_at, self.finished_at or run.queued_at
        run.change = None if self.size_change is None else Change(self.size_change, {})
        return run


@dataclass(frozen=True)
class Blame:
    """What the history says about a failure."""

    # The commits since the last that passed, if the source is at fault and that one is an ancestor.
    suspects: int | None = None
    is_rewritten: bool = False  # the branch no longer has the commit that failed first


@dataclass(frozen=True)
class Standing:
    """Of one variant on one ref."""

    verdict: Outcome | None = None  # the newest success or failure
    broken_by: Outcome | None = None  # the first of the failures since the last success
    cancelled: Outcome | None = None  # a later run, of a commit that has no verdict
    published: Outcome | None = None  # the newest with an artifact
    dismissed: bool = False  # until its next run
    suspects: int | None = None  # as `Blame` had it for `broken_by`

    @property
    def latest(self) -> Outcome | None:
        return self.verdict or self.cancelled

    def after(self, run: Run, blame: Blame | None = None) -> Self:
        """An old run ends again when it is republished, and then changes no newer verdict."""
        outcome, verdict, new = Outcome.of(run), self.verdict, self
        if run.artifact and not (self.published and self.published.run > run.id):
            new = replace(new, published=outcome)
        if verdict and verdict.run > run.id:
            was_blamed = self.broken_by and self.broken_by.run == run.id
            if was_blamed and run.state is State.SUCCEEDED:
                return replace(new, broken_by=verdict, suspects=None)
            return new
        if run.state is State.SUPERSEDED:
            return new
        if run.state is State.CANCELLED:
            is_judged = verdict and verdict.commit == run.commit
            return new if is_judged else replace(new, cancelled=outcome, dismissed=False)
        later = self.cancelled if self.cancelled and self.cancelled.run > run.id else None
        new = replace(new, verdict=outcome, cancelled=later, dismissed=False)
        blame = blame or Blame()
        if run.state is State.SUCCEEDED:
            return replace(new, broken_by=None, suspects=None)
        if self.broken_by and not blame.is_rewritten:
            return new
        return replace(new, broken_by=outcome, suspects=blame.suspects)


@dataclass(frozen=True)
class Watched:
    """What the last look at a project's source found."""

    branches: Mapping[str, Collection[str]]  # the variants of each one that is watched
    alive: Collection[str]  # every ref
    lacks_main: bool = False  # although `branches` names it


class Standings:
    """Each change is stored in the same transaction as the run that causes it."""

    def __init__(self, journal: Journal) -> None:
        self.lanes: dict[Lane, Standing] = {}
        self.main: dict[str, str] = {}  # by project
        self.watched: dict[str, Watched] = {}
        self._blames: dict[int, Blame] = {}  # of runs that are about to fail
        self._journal = journal
        journal.listeners.add(self._on_event)

    def load(self, db: Connection) -> None:
        if notes.is_first_time(db, _KIND):
            _derive_from_runs(db)
        self.main = notes.every(db, _MAIN)
        for name, document in notes.every(db, _KIND).items():
            project, variant, ref = name.split("/", 2)
            self.lanes[project, variant, ref] = adapter(Standing).validate_python(document)

    def speaking_for(self, project: str, variant: str) -> list[Lane]:
        """The main branch's lane; where that is not watched, the others, newest verdict first.

        Tags count only where no branch is watched, and pull requests never.
        """
        watched = self.watched.get(project)
        branches = watched.branches if watched else ()
        main = (project, variant, self.main.get(project, ""))
        is_wanted = (main[2] in branches or watched.lacks_main) if watched else main in self.lanes
        if is_wanted:
            return [main] if main in self.lanes else []
        ranks = {
            lane: standing.verdict.run if standing.verdict else 0
            for lane, standing in self.lanes.items()
            if lane[:2] == main[:2] and not (standing.dismissed or pull_request_of(lane[2]))
            if lane[2] in branches or not branches
        }
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    async def examine(self, run: Run, mirror: Mirror) -> None:
        """Call this as a run fails. Not every commit is built, and a branch can be rewritten."""
        if not (standing := self.lanes.get((run.project, run.variant, run.ref))):
            return
        good, bad = standing.published, standing.broken_by
        is_flaky = run.artifact or any(a.error and a.attempts > 1 for a in run.abis.values())
        suspects = await _distance(mirror, good, run) if good and not is_flaky else None
        is_rewritten = bad is not None and await _distance(mirror, bad, run) is None
        self._blames[run.id] = Blame(suspects, is_rewritten)

    @property
    def failed_runs(self) -> set[int]:
        """Those that red rows lead to."""
        red = (each for each in self.lanes.values() if each.broken_by and not each.dismissed)
        return {outcome.run for s in red for outcome in (s.verdict, s.broken_by) if outcome}

    def note_main(self, project: str, ref: str) -> None:
        if self.main.get(project) != ref:
            self.main[project] = ref
            self._journal.note(_MAIN, project, ref)

    def note_refs(self, project: str, watched: Watched) -> None:
        self.watched[project] = watched
        self.forget(lambda lane: lane[0] == project and lane[2] not in watched.alive)

    def forget(self, is_gone: Callable[[Lane], bool]) -> None:
        for lane in list(filter(is_gone, self.lanes)):
            self._store(lane, None)

    def dismiss(self, project: str, ref: str) -> None:
        for lane, standing in list(self.lanes.items()):
            if (lane[0], lane[2]) == (project, ref):
                self._store(lane, replace(standing, dismissed=True))

    def _on_event(self, event: Event) -> None:
        if (run := event.run) and run.state.final and run.ref != run.commit:
            lane = (run.project, run.variant, run.ref)
            new = self.lanes.get(lane, Standing()).after(run, self._blames.pop(run.id, None))
            if new != Standing():
                self._store(lane, new)
            record = self._journal.live.get(run.id)
            if record and record.checkpoint.main and run.project not in self.watched:
                self.note_main(run.project, run.ref)

    def _store(self, lane: Lane, standing: Standing | None) -> None:
        if standing == self.lanes.get(lane):
            return
        if standing:
            self.lanes[lane] = standing
            self._journal.note(_KIND, "/".join(lane), asdict(standing))
        else:
            del self.lanes[lane]
            self._journal.drop_note(_KIND, "/".join(lane))


async def _distance(mirror: Mirror, earlier: Outcome, run: Run) -> int | None:
    """In commits. None unless the earlier one is an ancestor."""
    query = ("rev-list", "--count", "--left-right", f"{earlier.commit}...{run.commit}", "--")
    lost, _, gained = (await git(mirror.path, *query, check=False)).text.partition("\t")
    return int(gained) if lost == "0" else None


def _derive_from_runs(db: Connection) -> None:
    """For a state folder of a release that kept none."""
    found: dict[str, Standing] = {}
    for run in runs.ended(db):
        if run.ref != run.commit:
            name = f"{run.project}/{run.variant}/{run.ref}"
            found[name] = found.get(name, Standing()).after(run)
    standings = {name: standing for name, standing in found.items() if standing != Standing()}
    for name in sorted(standings, key=lambda name: getattr(standings[name].latest, "run", 0)):
        notes.put(db, _KIND, name, asdict(standings[name]))
        project, _, ref = name.split("/", 2)
        latest = standings[name].latest
        if latest and (notes.get(db, "progress", str(latest.run)) or {}).get("main"):
            notes.put(db, _MAIN, project, ref)
