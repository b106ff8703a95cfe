"""Which tags were made while they were being watched. Only those are released by themselves."""

import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from sqlite3 import Connection

from agent.logs import log
from agent.runs.journal import Journal
from agent.runs.queued_refs import QueuedRefs
from agent.source.origin import TAGS, Refs, matches
from agent.source.project import Source, TagDate
from agent.store import notes, runs

_KIND = "old tags"


@dataclass
class _Watch:
    """One variant's. Old tags are never forgotten, so a source may vanish and return."""

    origin: str
    tags: dict[str, str]  # the ids of the old ones
    since: dict[str, int] = field(default_factory=dict)  # when each glob came to be watched


class OldTags:
    def __init__(self, journal: Journal, queued: QueuedRefs) -> None:
        self._journal = journal
        self._queued = queued
        self._watches: dict[tuple[str, str], _Watch] = {}  # by project and variant

    def load(self, db: Connection, globs: dict[str, Iterable[str]]) -> None:
        """Format 1 kept no globs. Today's, by project, count as watched since its last run."""
        for name, document in notes.every(db, _KIND).items():
            project, variant = name.split("/")
            self._watches[project, variant] = watch = _Watch(**document)
            if "since" not in document:
                last = [run.queued_at for run in runs.listing(db, project=project, limit=1)]
                when = datetime.fromisoformat(last[0]).timestamp() if last else time.time()
                watch.since = dict.fromkeys(globs.get(project, ()), int(when))
                notes.put(db, _KIND, name, asdict(watch))

    def keep_only(self, projects: Collection[str]) -> None:
        for (project, variant), watch in self._watches.items():
            if project not in projects and watch.since:
                self._store(project, variant, _Watch(watch.origin, watch.tags))

    def watch(self, source: Source, variants: Collection[str], refs: Refs) -> None:
        """Call this with each listing of the refs. No variant at all is an outage, not a choice."""
        project, origin = source.project.name, source.origin.url
        if not (refs.branches or refs.detached):  # it is being cloned or mounted
            return
        for variant in {*variants, *(name for of, name in self._watches if of == project)}:
            globs = source.project.tags if variant in variants or not variants else ()
            known = self._watches.get((project, variant))
            if known and known.origin == origin and set(known.since) == set(globs):
                continue
            known = known if known and known.origin == origin else _Watch(origin, {})
            unwatched = {
                ref: id_
                for ref, id_ in refs.tags.items()
                if not matches(ref, TAGS, known.since)
                and not self._queued.has_had((project, variant, ref), id_)
            }
            if skipped := [
                ref for ref in unwatched.keys() - known.tags if matches(ref, TAGS, globs)
            ]:
                _tell_of(sorted(skipped), variant)
            since = {glob: known.since.get(glob, int(time.time())) for glob in globs}
            self._store(project, variant, _Watch(origin, known.tags | unwatched, since))

    async def due(self, source: Source, refs: Refs) -> dict[str, list[str]]:
        """The tags to release, each with the variants that saw it appear."""
        project, due = source.project.name, dict[str, list[str]]()
        variants = [name for of, name in self._watches if of == project]
        unseen = {ref for name in variants for ref in self._unseen(source, name, refs)}
        dates = await source.tag_dates(unseen, refs) if unseen else {}
        for variant in variants:
            arrived = {r: dates[r] for r in self._unseen(source, variant, refs) if r in dates}
            watch = self._watches[project, variant]
            if history := _history_among(arrived, watch, source, refs):
                _tell_of(history, variant)
                watch.tags |= {ref: refs.tags[ref] for ref in history}
                self._store(project, variant, watch)
            for ref, id_ in self._watched(source, variant, refs).items():
                is_dropped = self._queued.was_dropped((project, variant, ref), id_)
                if ref in arrived or is_dropped:
                    due.setdefault(ref, []).append(variant)
        return due

    def _watched(self, source: Source, variant: str, refs: Refs) -> dict[str, str]:
        """The ids of the tags that the variant watches, and that are not old."""
        watch = self._watches[source.project.name, variant]
        tags = refs.tags.items() if watch.origin == source.origin.url else ()
        return {
            r: id_ for r, id_ in tags if watch.tags.get(r) != id_ and matches(r, TAGS, watch.since)
        }

    def _unseen(self, source: Source, variant: str, refs: Refs) -> list[str]:
        project, watched = source.project.name, self._watched(source, variant, refs)
        return [
            r for r, id_ in watched.items() if not self._queued.has_had((project, variant, r), id_)
        ]

    def _store(self, project: str, variant: str, watch: _Watch) -> None:
        self._watches[project, variant] = watch
        self._journal.note(_KIND, f"{project}/{variant}", asdict(watch))


def _tell_of(old: list[str], variant: str) -> None:
    log.info(
        "tags from before the watch are not released; `aar-agent trigger --ref TAG` releases one",
        variant=variant,
        count=len(old),
        tags=", ".join(ref.removeprefix(TAGS) for ref in old[-10:]),
    )


def _history_among(
    arrived: dict[str, TagDate], watch: _Watch, source: Source, refs: Refs
) -> list[str]:
    """A fetch or a push can bring tags that were made long ago.

    An annotated tag says when it was made. A lightweight one has only its commit's date. If that
    is early, we release it only where it looks made on purpose: alone, and either at the tip of
    a branch or in a folder that people work in.
    """

    def is_early(ref: str) -> bool:
        since = min(when for glob, when in watch.since.items() if matches(ref, TAGS, [glob]))
        return arrived[ref].time < since

    early = list(filter(is_early, arrived))
    commits = {refs.tags[ref] for ref in early}
    is_pushed_to = source.origin.git_dir == source.origin.folder  # a remote, or a bare repository
    at_tips = commits <= set(refs.branches.values())
    if not at_tips and (is_pushed_to or len(commits) > 1):
        return early
    return [ref for ref in early if arrived[ref].is_annotated or arrived[ref].was_fetched]
