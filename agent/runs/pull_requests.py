"""Which pull requests are still to build.

A forge keeps the refs of closed ones for ever, and git cannot tell those from the open. So of the
ones that a project has when it begins to build them, only the newest are built. Every later push
is built, to whichever it goes.
"""

from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from agent import files
from agent.model import pull_request_of
from agent.plan.catalog import Order
from agent.runs.journal import Journal
from agent.runs.queued_refs import QueuedRefs
from agent.source.git import git
from agent.source.origin import Refs
from agent.source.project import Revision, Source
from agent.store import notes

_KIND = "old-pull-requests"
_BUILT_AT_FIRST = 5
_SEARCHED = 500  # commits of the main branch
_SHORT = 16  # characters of a commit's id, since there may be tens of thousands


class PullRequests:
    def __init__(self, journal: Journal, queued: QueuedRefs) -> None:
        self._journal = journal
        self._queued = queued
        self._old: dict[str, Any] = {}  # by project: its source, and the heads that it began with
        self._history: dict[str, list[str]] = {}  # by project: main's newest commits, its tip first

    def load(self, db: Connection) -> None:
        self._old = notes.every(db, _KIND)

    def due(
        self, source: Source, refs: Refs, orders: Sequence[Order]
    ) -> Iterator[tuple[Revision, list[Order]]]:
        """A new variant builds none that the others have had."""
        old = self._old_heads(source, refs)
        for ref, commit in refs.pull_requests.items():
            if old.get(ref) == commit[:_SHORT]:
                continue
            lanes = {(each.project, each.variant, ref): each for each in orders}
            if any(self._queued.has_had(lane, commit) for lane in lanes):
                lanes = {k: v for k, v in lanes.items() if self._queued.was_dropped(k, commit)}
            if lanes:
                yield Revision(ref, commit), list(lanes.values())

    async def merged(self, source: Source, heads: Mapping[str, str], main: str) -> list[str]:
        """Those that the main branch has gained. One that was squashed or rebased is not found."""
        history = self._history.get(name := source.project.name, [])
        if history[:1] != [main]:
            query = ("rev-list", "--topo-order", f"-{_SEARCHED}", main, "--")
            log = await git(source.mirror.path, *query, check=False)
            history = self._history[name] = log.text.split()
        return [ref for ref, commit in heads.items() if commit in history]

    def _old_heads(self, source: Source, refs: Refs) -> dict[str, str]:
        name, origin = source.project.name, files.digest(source.origin.url)
        if not source.project.pull_requests:
            if self._old.pop(name, None):
                self._journal.drop_note(_KIND, name)
            return {}
        if self._old.get(name, {}).get("source") != origin:
            if not refs.branches:  # it is being cloned or mounted
                return {ref: commit[:_SHORT] for ref, commit in refs.pull_requests.items()}
            by_age = sorted(refs.pull_requests, key=lambda ref: pull_request_of(ref) or 0)
            heads = {ref: refs.pull_requests[ref][:_SHORT] for ref in by_age[:-_BUILT_AT_FIRST]}
            self._old[name] = {"source": origin, "heads": heads}
            self._journal.note(_KIND, name, self._old[name])
        return dict(self._old[name]["heads"])
