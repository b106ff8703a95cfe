"""Follows one project: whenever woken, it queues a run for each tip that is not yet built."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from sqlite3 import Connection

import structlog

from agent.errors import AgentError
from agent.model import Event, State
from agent.pipeline.context import explain
from agent.pipeline.engine import Engine
from agent.pipeline.journal import Record
from agent.recipes.base import Variant
from agent.recipes.catalog import Variants, key_of
from agent.source import watch
from agent.source.origin import Refs
from agent.source.project import Commit, Source, Survey, Tip
from agent.store import notes
from agent.tasks import all_of, wait_at_most

log = structlog.get_logger()
Seen = dict[str, str]  # what was last queued, by ref


class Tracker:
    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._name = name
        self._woken = asyncio.Event()
        self._branches: dict[str, Seen] = {}  # by variant
        self._tags: dict[str, Seen] = {}
        self._warned: set[str] = set()

    def wake(self) -> None:
        self._woken.set()

    async def load(self) -> None:
        """A folder's tags are noted at once, so that one made just after the start is built."""
        database, prefix = self._engine.database, f"{self._name}/"
        self._branches = await database.call(notes.every, "branches", prefix)
        self._tags = await database.call(notes.every, "tags", prefix)
        if (source := self._engine.sources[self._name]).origin.git_dir:
            with suppress(AgentError, OSError):  # the first scan reports it
                variants = self._engine.catalog.projects[self._name]
                self._note_old_tags(await source.origin.refs(), variants)

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(project=self._name)
        await self.load()
        await all_of(watch.keep_watching(self._plan, self.wake), self._scan_for_ever())

    def _plan(self) -> list[watch.Watch]:
        variants = self._engine.catalog.projects.get(self._name, Variants())
        source = self._engine.sources.get(self._name)
        return watch.plan(source, variants.folders) if source else []

    async def _scan_for_ever(self) -> None:
        failures = 0
        while source := self._engine.sources.get(self._name):
            variants = await asyncio.to_thread(self._engine.catalog.load, source.project)
            self._report_settings(variants)
            try:
                await self._scan(source, variants)
                failures = 0
                if self._engine.problems.pop(("source", self._name), None):
                    log.info("the source can be read again")
            except (AgentError, OSError) as error:
                failures += 1
                self._report_source(explain(error))
            poll = source.project.poll
            await wait_at_most(self._woken, min(poll, 2 ** min(failures, 12)) if failures else poll)

    async def _scan(self, source: Source, variants: Variants) -> None:
        survey = await source.survey()
        self._note_old_tags(survey.refs, variants)
        self._forget_what_is_gone(survey)
        tags = [Tip(ref, id_) for ref, id_ in survey.refs.tags.items()]
        tags = [tip for tip in tags if source.origin.watches(tip.ref, survey.refs)]
        errors = []
        for tip in (*survey.branches, *tags):
            if due := [v for v in variants.valid.values() if self._is_new(v, tip)]:
                try:
                    self._queue(due, await source.fetch(tip, survey.refs))
                except AgentError as error:  # one bad ref must not hold up the others
                    errors.append(error)
        if errors:
            raise errors[0]
        if survey.refs.branches and not survey.branches:
            self._warn(f"no branch matches `branches`; there is {next(iter(survey.refs.branches))}")

    def _seen(self, variant: str, ref: str) -> tuple[str, Seen]:
        if ref.startswith("refs/tags/"):
            return "tags", self._tags[variant]
        return "branches", self._branches.setdefault(variant, {})

    def _is_new(self, variant: Variant, tip: Tip) -> bool:
        return self._seen(variant.name, tip.ref)[1].get(tip.ref) != _key(variant, tip.ref, tip.id)

    def _queue(self, variants: list[Variant], commit: Commit) -> None:
        ref = commit.tip.ref
        for variant in variants:
            kind, seen = self._seen(variant.name, ref)
            seen[ref] = _key(variant, ref, commit.tip.id)
            self._store(kind, variant.name, seen)
            self._engine.dispatcher.submit(variant, commit)

    def _store(self, kind: str, variant: str, seen: Mapping[str, str]) -> None:
        self._engine.journal.note(kind, f"{self._name}/{variant}", dict(seen))

    def _note_old_tags(self, refs: Refs, variants: Variants) -> None:
        """Tags that are older than a variant are never built."""
        for name in {*variants.valid, *variants.broken} - self._tags.keys():
            self._tags[name] = dict(refs.tags)
            self._store("tags", name, refs.tags)

    def _forget_what_is_gone(self, survey: Survey) -> None:
        alive = {*survey.refs.branches, *survey.refs.tags, *(tip.ref for tip in survey.branches)}
        for kind, by_variant in (("branches", self._branches), ("tags", self._tags)):
            for name, seen in by_variant.items():
                if gone := seen.keys() - alive:
                    by_variant[name] = {ref: key for ref, key in seen.items() if ref in alive}
                    self._store(kind, name, by_variant[name])
                    self._cancel_runs_of(gone)

    def _cancel_runs_of(self, refs: set[str]) -> None:
        for run in self._engine.dispatcher.runs:
            if run.project == self._name and run.ref in refs and not run.artifact:
                self._engine.dispatcher.cancel(run.id, f"{run.ref_name} was deleted.")

    def _report_settings(self, variants: Variants) -> None:
        problems = self._engine.problems
        for key in [key for key in problems if key[:2] == ("settings", self._name)]:
            if key[2] not in variants.broken:
                del problems[key]
        for name, error in variants.broken.items():
            if problems.get(key := ("settings", self._name, name)) != error:
                problems[key] = error
                log.error("settings are invalid", variant=name, error=error)
                detail = {"variant": name, "error": error}
                self._engine.journal.announce(Event("settings.invalid", self._name, None, detail))

    def _report_source(self, error: str) -> None:
        """One event for each outage, however its message varies."""
        first = ("source", self._name) not in self._engine.problems
        self._engine.problems["source", self._name] = error
        if first:
            log.error("the source cannot be read", error=error)
            self._engine.journal.announce(
                Event("source.failed", self._name, None, {"error": error})
            )

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning(warning)


def _key(variant: Variant, ref: str, object_id: str) -> str:
    """New settings rebuild a branch, but never a release."""
    return object_id if ref.startswith("refs/tags/") else f"{object_id} {key_of(variant)}"


def mark_built(db: Connection, record: Record) -> None:
    """Spare the next daemon a branch's tip that `build` has published."""
    run = record.run
    if run.state is State.SUCCEEDED and run.ref.startswith("refs/heads/"):
        key = f"{run.project}/{run.variant}"
        seen = notes.get(db, "branches", key) or {}
        notes.put(db, "branches", key, seen | {run.ref: record.progress.key})
