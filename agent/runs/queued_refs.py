"""What a project has already queued, and which of its tags are too old to build."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from agent.model import State
from agent.pipeline.recorder import Record
from agent.plan.variants import Variant
from agent.runs.journal import Journal
from agent.source.origin import HEADS, TAGS
from agent.source.project import Revision
from agent.store import notes


def revision_key(variant_key: str, revision: Revision) -> str:
    """What a run builds. New settings rebuild a branch, but never a release."""
    is_tag = revision.ref.startswith(TAGS)
    return revision.id if is_tag else f"{revision.id} {variant_key} {revision.main}"


class QueuedRefs:
    """Each change is stored in the same transaction as the run that is queued with it."""

    def __init__(self, project: str, journal: Journal) -> None:
        self._prefix = f"{project}/"
        self._journal = journal
        self._queued: dict[str, dict[str, str]] = {}  # keys, by variant and ref
        self._old: dict[str, dict[str, Any]] = {}  # an origin and its tags, by variant

    def load(self, db: Connection) -> None:
        self._queued = notes.every(db, "tips", self._prefix)
        self._old = notes.every(db, "old tags", self._prefix)

    def note_old_tags(self, variants: Iterable[str], origin: str, tags: dict[str, str]) -> None:
        """The tags that a variant finds when it first sees an origin. They are never forgotten:
        a source that vanishes and returns must not release its whole history."""
        for name in variants:
            if self._old.get(name, {}).get("origin") != origin:
                self._old[name] = {"origin": origin, "tags": tags}
                self._journal.note("old tags", self._prefix + name, self._old[name])

    def is_new(self, variant: Variant, revision: Revision) -> bool:
        if self._old[variant.name]["tags"].get(revision.ref) == revision.id:
            return False
        queued = self._queued.get(variant.name, {}).get(revision.ref)
        current = revision_key(variant.key, revision)
        if queued != current and queued in {revision_key(k, revision) for k in variant.equal_keys}:
            self.remember(variant, revision)  # in today's form, which outlasts a new `ssh_key`
            return False
        return queued != current

    def refs(self) -> set[str]:
        return {ref for keys in self._queued.values() for ref in keys}

    def remember(self, variant: Variant, revision: Revision) -> None:
        keys = self._queued.get(variant.name, {})
        self._store(variant.name, keys | {revision.ref: revision_key(variant.key, revision)})

    def forget(self, refs: set[str], variant: str | None = None) -> None:
        for name, keys in self._queued.items():
            if variant in (None, name) and not refs.isdisjoint(keys):
                self._store(name, {ref: key for ref, key in keys.items() if ref not in refs})

    def _store(self, variant: str, keys: dict[str, str]) -> None:
        self._queued[variant] = keys
        self._journal.note("tips", self._prefix + variant, keys)


def mark_built(db: Connection, record: Record) -> None:
    """Spare the next daemon a revision that `build` has published."""
    run = record.run
    if run.state is State.SUCCEEDED and run.ref.startswith((HEADS, TAGS)):
        name = f"{run.project}/{run.variant}"
        keys = notes.get(db, "tips", name) or {}
        notes.put(db, "tips", name, keys | {run.ref: record.checkpoint.key})
