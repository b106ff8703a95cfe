"""The releases in the embedded repository, with what was noted about each when it was made."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import TYPE_CHECKING

from agent.errors import AgentError
from agent.model import Artifact, Change, Coordinates, Run, State, now
from agent.publish.pom import commit_in
from agent.source.git import git
from agent.store import notes, runs
from agent.store.documents import adapter
from agent.trace.catalogue import Catalogue, Published

if TYPE_CHECKING:
    from agent.runs.engine import Engine

_KIND = "release"
_MOST_COMMITS = 30


@dataclass(frozen=True)
class CommitSummary:
    id: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class Release:
    """One AAR or desktop JAR. The fields are public JSON; null is for what was never noted."""

    coordinates: str
    path: str
    size: int
    published_at: str
    project: str | None = None
    run: int | None = None
    tag: str | None = None
    commit: str | None = None
    subject: str | None = None
    change: Change | None = None  # from the release before it
    previous: str | None = None  # that release's version
    commits: tuple[CommitSummary, ...] = ()  # since then, newest first; a sample when many
    commit_count: int = 0
    lacking: tuple[str, ...] = ()  # the targets that its last run could not publish it to

    @property
    def version(self) -> str:
        return self.coordinates.rpartition(":")[2]


async def note(engine: "Engine", run: Run) -> None:
    """Making the same release again changes only which targets lack it."""
    for artifact in run.artifacts:
        release = _of_run(run, artifact)
        if known := await engine.journal.recall(_KIND, artifact.coordinates):
            release = replace(adapter(Release).validate_python(known), lacking=release.lacking)
        else:
            with suppress(AgentError, OSError):  # the mirror may lack the earlier commit
                release = await _with_history(engine, run, release)
        engine.journal.note(_KIND, artifact.coordinates, asdict(release))


def derive_from_runs(db: Connection) -> None:
    """For a state folder of a release that noted none."""
    for run in runs.ended(db, "refs/tags/*") if notes.is_first_time(db, _KIND) else ():
        for artifact in run.artifacts:
            if not notes.get(db, _KIND, artifact.coordinates):
                notes.put(db, _KIND, artifact.coordinates, asdict(_of_run(run, artifact)))


async def listing(engine: "Engine", project: str | None = None) -> list[Release]:
    """Newest first."""
    with suppress(AgentError):
        await engine.journal.flush()
    noted = await engine.database.call(notes.every, _KIND)
    owners = {
        f"{variant.group}:{variant.artifact}{kind.suffix}": name
        for name, variants in engine.catalog.projects.items()
        for variant in variants.valid.values()
        for kind in variant.formats
    }

    def read(published: Published) -> Release:
        name, path = str(published.coordinates), published.archive
        if document := noted.get(name):
            return replace(adapter(Release).validate_python(document), path=str(path))
        written = datetime.fromtimestamp((status := path.stat()).st_mtime, UTC)
        return Release(
            coordinates=name,
            path=str(path),
            size=status.st_size,
            published_at=written.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            project=owners.get(name.rpartition(":")[0]),
            commit=commit_in(published.pom.read_bytes()),
        )

    def read_all() -> list[Release]:
        every = Catalogue(engine.state.maven).publications
        return [read(p) for p in every if not p.coordinates.is_snapshot and p.archive.exists()]

    found = (each for each in await asyncio.to_thread(read_all) if project in (None, each.project))
    return sorted(found, key=lambda release: release.published_at, reverse=True)


def _of_run(run: Run, artifact: Artifact) -> Release:
    return Release(
        coordinates=artifact.coordinates,
        path=artifact.path,
        size=artifact.size,
        published_at=run.finished_at or now(),
        project=run.project,
        run=run.id,
        tag=run.ref_name,
        commit=run.commit,
        subject=run.subject,
        change=run.change if artifact is run.artifact else None,
        lacking=tuple(each.target for each in run.targets if each.state is not State.SUCCEEDED),
    )


async def _with_history(engine: "Engine", run: Run, release: Release) -> Release:
    before = await engine.repository.release_before(Coordinates(*release.coordinates.split(":")))
    if not before:
        return release
    release = replace(release, previous=before.coordinates.version)
    known = await engine.journal.recall(_KIND, str(before.coordinates))
    if not (known and known["project"] == run.project):
        return release
    query = ("log", "--format=%H %s", "-z", f"{known['commit']}..{run.commit}", "--")
    log = await git(engine.state.mirror(run.project), *query)
    lines = [line.partition(" ") for line in log.stdout.decode(errors="replace").split("\0")[:-1]]
    commits = tuple(CommitSummary(id_, subject[:200]) for id_, _, subject in lines[:_MOST_COMMITS])
    return replace(release, commits=commits, commit_count=len(lines))
