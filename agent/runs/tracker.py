"""Follows one project: whenever woken, it queues a run for each revision that is not yet built."""

import asyncio
from contextlib import suppress
from typing import Self

from structlog.contextvars import bind_contextvars

from agent.backoff import Backoff
from agent.errors import AgentError, explain
from agent.logs import log
from agent.model import Event
from agent.plan.catalog import WHOLE_FOLDER, Variants
from agent.runs.engine import Engine
from agent.runs.queued_refs import QueuedRefs
from agent.source import watch
from agent.source.project import Revision, Source, Survey
from agent.tasks import all_of, wait_at_most


class Tracker:
    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._name = name
        self._woken = asyncio.Event()
        self._queued = QueuedRefs(name, engine.journal)
        self._warned = False

    def wake(self) -> None:
        self._woken.set()

    async def load(self) -> Self:
        """A folder's tags are noted at once, so that one made just after the start is built."""
        await self._engine.database.call(self._queued.load)
        if (origin := self._engine.sources[self._name].origin).git_dir:
            with suppress(AgentError, OSError):  # the first scan reports it
                variants = self._engine.catalog.projects[self._name]
                self._queued.note_old_tags(variants.names, origin.url, (await origin.refs()).tags)
        return self

    async def run(self) -> None:
        bind_contextvars(project=self._name)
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
            self._release_held_runs(variants)
            try:
                await self._scan(source, variants)
                failures = 0
                if self._engine.problems.pop(("source", self._name), None):
                    log.info("the source can be read again")
            except (AgentError, OSError) as error:
                failures += 1
                self._report_source(explain(error))
            poll = source.project.poll
            await wait_at_most(self._woken, Backoff(2, poll).pause(failures) if failures else poll)

    async def _scan(self, source: Source, variants: Variants) -> None:
        survey = await source.survey()
        refs = survey.refs
        self._queued.note_old_tags(variants.names, source.origin.url, refs.tags)
        if refs.branches:  # with none at all, it is being cloned or mounted
            self._forget_deleted_refs(survey)
        tags = [
            Revision(ref, id_) for ref, id_ in refs.tags.items() if source.origin.watches(ref, refs)
        ]
        errors = []
        for revision in (*survey.branches, *tags):
            if due := [v for v in variants.valid.values() if self._queued.is_new(v, revision)]:
                try:
                    commit = await source.fetch(revision, refs)
                except AgentError as error:  # one bad ref must not hold up the others
                    errors.append(error)
                    continue
                for variant in due:
                    self._queued.remember(variant, revision)
                    self._engine.dispatcher.submit(variant, commit)
        if errors:
            raise errors[0]
        if refs.branches and not survey.branches and not self._warned:
            self._warned = True
            log.warning("no branch matches `branches`", example=next(iter(refs.branches)))

    def _forget_deleted_refs(self, survey: Survey) -> None:
        alive = {
            *survey.refs.branches,
            *survey.refs.tags,
            *(revision.ref for revision in survey.branches),
        }
        gone = self._queued.refs() - alive
        self._queued.forget(gone)
        for run in self._engine.dispatcher.runs if gone else ():
            if run.project == self._name and run.ref in gone and not run.artifact:
                self._engine.dispatcher.cancel(run.id, f"{run.ref_name} was deleted.")

    def _release_held_runs(self, variants: Variants) -> None:
        """Runs wait while their settings are broken, and are cancelled when those are removed."""
        dispatcher = self._engine.dispatcher
        for run in dispatcher.waiting if WHOLE_FOLDER not in variants.broken else ():
            if run.project == self._name and run.variant not in variants.names:
                self._queued.forget({run.ref}, run.variant)  # to be built, should the file return
                dispatcher.cancel(run.id, f"The variant {run.variant} was removed.")
        dispatcher.start_what_can()

    def _report_settings(self, variants: Variants) -> None:
        problems = self._engine.problems
        for key in [key for key in problems if key[:2] == ("settings", self._name)]:
            if key[2] not in variants.broken:
                del problems[key]
        for name, error in variants.broken.items():
            if problems.get(key := ("settings", self._name, name)) != error:
                problems[key] = error
                log.error("settings are invalid", variant=name, error=error)
                self._announce("settings.invalid", variant=name, error=error)

    def _report_source(self, error: str) -> None:
        """One event for each outage, however its message varies."""
        first = ("source", self._name) not in self._engine.problems
        self._engine.problems["source", self._name] = error
        if first:
            log.error("the source cannot be read", error=error)
            self._announce("source.failed", error=error)

    def _announce(self, event: str, **detail: str) -> None:
        self._engine.journal.announce(Event(event, self._name, None, detail))
