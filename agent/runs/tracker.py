"""Follows one project: whenever woken, it queues a run for each revision that is not yet built."""

import asyncio
from contextlib import suppress

from structlog.contextvars import bind_contextvars

from agent.backoff import Backoff
from agent.config.project import Project
from agent.errors import AgentError, explain
from agent.logs import log
from agent.model import Event, State, ref_name_of
from agent.pipeline.recorder import Stopped
from agent.plan.catalog import WHOLE_FOLDER, Variants
from agent.runs.engine import Engine
from agent.runs.scan import Scan
from agent.source import watch
from agent.source.project import Survey
from agent.source.watcher import Watcher, Watchers
from agent.tasks import all_of, wait_at_most


class Tracker:
    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._name = name
        self._woken = asyncio.Event()
        self._watcher = Watcher(self._plan, self.wake)
        self.url = engine.sources[name].origin.url

    def wake(self) -> None:
        self._woken.set()

    async def note_tags(self) -> None:
        """At once for a folder, so that a tag made just after a start or a reload is built."""
        if (source := self._engine.sources[self._name]).origin.git_dir:
            with suppress(AgentError, OSError):  # the next scan reports it
                variants = self._engine.catalog.projects[self._name]
                self._engine.old_tags.watch(source, variants.names, await source.origin.refs())

    async def run(self, watchers: Watchers) -> None:
        bind_contextvars(project=self._name)
        await all_of(self._watcher.run(watchers), self._scan_for_ever())

    def _plan(self) -> set[watch.Watch]:
        variants = self._engine.catalog.projects.get(self._name, Variants())
        source = self._engine.sources.get(self._name)
        return watch.plan(source, variants.folders) if source else set()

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
            self._watcher.replan()  # the settings may name other folders now
            poll = source.project.poll
            await wait_at_most(self._woken, Backoff(2, poll).pause(failures) if failures else poll)

    async def scan(self) -> None:
        """One look at the settings and the source."""
        engine = self._engine
        source, settings = engine.sources[self._name], engine.settings[self._name]
        variants = await asyncio.to_thread(engine.catalog.load, source.project)
        self._report_settings(variants)
        self._release_held_runs(variants)
        asked_at = engine.queued.now()
        survey = await source.survey()
        if settings.are_possible:
            # git switches the files before HEAD, so only now are they sure to be that branch's.
            variants = await asyncio.to_thread(engine.catalog.load, source.project)
        if source is not engine.sources.get(self._name):
            return  # a reload has woken us again
        await Scan(engine, source, variants, survey, asked_at).run()
        self._report_branches(source.project, survey)
        self._report_main(source.origin.named_main, survey)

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

    def _report_branches(self, project: Project, survey: Survey) -> None:
        problems, key = self._engine.problems, ("branches", self._name)
        if survey.branches or project.branches == ():  # the latter builds only tags
            problems.pop(key, None)
            return
        if names := ", ".join(map(ref_name_of, list(survey.refs.branches)[:10])):
            wanted = ", ".join(project.branches or ["main", "master"])
            message = f"`branches` matches no branch. It asks for {wanted}, and the source has "
            message += f"{names}. Correct it, or push such a branch."
        else:
            message = "The source has no branch yet. Make a first commit, or correct `source`."
        if key not in problems:
            log.warning("no branch matches `branches`", cause=message)
        problems[key] = message

    def _report_main(self, named: str | None, survey: Survey) -> None:
        problems, key = self._engine.problems, ("main", self._name)
        if named and survey.branches and not survey.branches[0].main:
            names = ", ".join(map(ref_name_of, list(survey.refs.branches)[:10]))
            problems[key] = (
                f"`branches` names {ref_name_of(named)} as the main branch, and the source has "
                f"only {names}. Nothing publishes the main version until you correct that."
            )
        else:
            problems.pop(key, None)

    def _report_source(self, error: str) -> None:
        """One event for each outage, however its message varies."""
        first = ("source", self._name) not in self._engine.problems
        self._engine.problems["source", self._name] = error
        self._engine.problems.pop(("branches", self._name), None)
        if first:
            log.error("the source cannot be read", error=error)
            self._announce("source.failed", error=error)

    def _announce(self, event: str, **detail: str) -> None:
        self._engine.journal.announce(Event(event, self._name, None, detail))
