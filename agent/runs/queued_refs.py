"""What a project has already queued, and which of its tags are too old to build."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from agent.model import State
from agent.pipeline.record import Record
from agent.recipes.base import Variant
from agent.recipes.catalog import key_of
from agent.runs.journal import Journal
from agent.source.origin import HEADS, TAGS
from agent.source.project import Tip
from agent.store import notes


def tip_key(variant: Variant, tip: Tip) -> str:
    """What a run builds. New settings rebuild a branch, but never a release."""
    return tip.id if tip.ref.startswith(TAGS) else f"{tip.id} {key_of(variant)} {tip.main}"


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

    def is_new(self, variant: Variant, tip: Tip) -> bool:
        if self._old[variant.name]["tags"].get(tip.ref) == tip.id:
            return False
        return self._queued.get(variant.name, {}).get(tip.ref) != tip_key(variant, tip)

    def refs(self) -> set[str]:
        return {ref for keys in self._queued.values() for ref in keys}

    def remember(self, variant: Variant, tip: Tip) -> None:
        keys = self._queued.get(variant.name, {})
        self._store(variant.name, keys | {tip.ref: tip_key(variant, tip)})

    def forget(self, refs: set[str], variant: str | None = None) -> None:
        for name, keys in self._queued.items():
            if variant in (None, name) and not refs.isdisjoint(keys):
                self._store(name, {ref: key for ref, key in keys.items() if ref not in refs})

    def _store(self, variant: str, keys: dict[str, str]) -> None:
        self._queued[variant] = keys
        self._journal.note("tips", self._prefix + variant, keys)


def mark_built(db: Connection, record: Record) -> None:
    """Spare the next daemon a tip that `build` has published."""
    run = record.run
    if run.state is State.SUCCEEDED and run.ref.startswith((HEADS, TAGS)):
        name = f"{run.project}/{run.variant}"
        keys = notes.get(db, "tips", name) or {}
        notes.put(db, "tips", name, keys | {run.ref: record.checkpoint.key})
