"""Follows one project: whenever woken, it queues a run for each revision that is not yet built."""

import asyncio
from contextlib import suppress
from functools import partial

from structlog.contextvars import bind_contextvars

from agent.backoff import Backoff
from agent.errors import AgentError, explain
from agent.logs import log
from agent.model import Event, State
from agent.pipeline.recorder import Stopped
from agent.plan.catalog import WHOLE_FOLDER, Order, Variants
from agent.runs.engine import Engine
from agent.source import watch
from agent.source.origin import Refs
from agent.source.project import Revision, Source, Survey
from agent.tasks import all_of, wait_at_most


class Tracker:
    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._name = name
        self._woken = asyncio.Event()
        self.url = engine.sources[name].origin.url
        self._warned = False

    def wake(self) -> None:
        self._woken.set()

    async def note_tags(self) -> None:
        """At once for a folder, so that a tag made just after a start or a reload is built."""
        if (source := self._engine.sources[self._name]).origin.git_dir:
            with suppress(AgentError, OSError):  # the next scan reports it
                variants = self._engine.catalog.projects[self._name]
                self._engine.old_tags.watch(source, variants.names, await source.origin.refs())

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
            try:
                await self.scan()
                failures = 0
                if self._engine.problems.pop(("source", self._name), None):
                    log.info("the source can be read again")
            except (AgentError, OSError) as error:
                failures += 1
                self._report_source(explain(error))
            poll = source.project.poll
            await wait_at_most(self._woken, Backoff(2, poll).pause(failures) if failures else poll)

    async def scan(self) -> None:
        """One look at the settings and the source."""
        engine, source = self._engine, self._engine.sources[self._name]
        variants = await asyncio.to_thread(engine.catalog.load, source.project)
        self._report_settings(variants)
        self._release_held_runs(variants)
        asked_at = engine.queued.now()
        survey = await source.survey()
        refs = survey.refs
        if source is not engine.sources.get(self._name):
            return  # a reload has woken us again
        if engine.settings[self._name].are_possible:
            # git switches the files before HEAD, so only now are they sure to be that branch's.
            variants = await asyncio.to_thread(engine.catalog.load, source.project)
        engine.old_tags.watch(source, variants.names, refs)
        if refs.branches or refs.detached:  # otherwise, it is being cloned or mounted
            self._end_outdated_runs(source, survey, asked_at)
        errors = []
        scan = partial(self._queue, source, variants, refs, asked_at)
        for revision in survey.branches:
            errors += await scan(revision)
        for ref, seen_by in (await engine.old_tags.due(source, refs)).items():
            errors += await scan(Revision(ref, refs.tags[ref]), seen_by)
        if source is engine.sources.get(self._name):
            engine.settings[self._name].keep_only(set(refs.branches.values()))
        if errors:
            raise errors[0]
        if refs.branches and not survey.branches and not self._warned:
            self._warned = True
            log.warning("no branch matches `branches`", example=next(iter(refs.branches)))

    async def _queue(
        self,
        source: Source,
        variants: Variants,
        refs: Refs,
        asked_at: int,
        revision: Revision,
        seen_by: list[str] | None = None,
    ) -> list[AgentError]:
        """`seen_by` are the variants for which a tag is new. One bad ref holds up no other."""
        engine, name = self._engine, self._name
        if source is not engine.sources.get(name):
            return []

        def due() -> list[Order]:
            orders = variants.orders(name)
            if seen_by and not variants.are_committed:
                orders = [order for order in orders if order.variant in seen_by]
            return [order for order in orders if engine.queued.is_new(order, revision)]

        try:
            if not refs.shows(revision.ref) and (settings := engine.settings[name]).are_possible:
                is_at_hand = not seen_by and source.mirror.has(revision.id)
                commit_id = revision.id if is_at_hand else (await source.fetch(revision, refs)).id
                variants = await settings.of(commit_id) or variants
            if not (due() or (seen_by and variants.are_committed)):
                return []
            commit = await source.fetch(revision, refs)
        except AgentError as error:
            return [error]
        is_current = source is engine.sources.get(name)
        if not (is_current and engine.queued.accept(name, commit.revision, asked_at)):
            self.wake()
            return []
        revision = commit.revision
        for order in due():
            engine.submit(order, commit)
        for variant in seen_by if seen_by and variants.are_committed else ():
            engine.queued.store(
                (name, variant, revision.ref), revision.id
            )  # its commit may lack it
        with suppress(AgentError):  # or a thousand branches would be written in one long stall
            await engine.journal.flush()
        return []

    def _end_outdated_runs(self, source: Source, survey: Survey, asked_at: int) -> None:
        engine, refs = self._engine, survey.refs
        alive = {*refs.branches, *refs.tags, *(revision.ref for revision in survey.branches)}
        alive |= engine.queued.seen_since(self._name, asked_at)
        gone = [lane for lane in engine.queued.lanes(self._name) if lane[2] not in alive]
        for lane in gone:
            engine.queued.forget(lane)
        deleted, main = {lane[2] for lane in gone}, source.origin.main_ref(refs)
        for record in engine.dispatcher.records:
            run = record.run
            if run.project != self._name or run.artifact:
                continue
            if run.ref in deleted:
                engine.dispatcher.cancel(run.id, f"{run.ref_name} was deleted.")
            elif record.checkpoint.main and run.ref != main:
                reason = f"{run.ref_name} is no longer the main branch."
                engine.dispatcher.end(run.id, Stopped(State.SUPERSEDED, reason, dropped=True))

    def _release_held_runs(self, variants: Variants) -> None:
        """Runs wait while their settings are broken, and are cancelled when those are removed."""
        dispatcher, names = self._engine.dispatcher, variants.names
        for record in dispatcher.records if WHOLE_FOLDER not in variants.broken else ():
            run = record.run
            is_ours = run.project == self._name and not record.checkpoint.own_settings
            if is_ours and run.variant not in names and not dispatcher.is_running(run.id):
                reason = f"The variant {run.variant} was removed."
                dispatcher.end(run.id, Stopped(State.CANCELLED, reason, dropped=True))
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
