"""Acts on one listing of a project's refs: ends the runs that it outdates, and queues new ones."""

from contextlib import suppress

from agent.errors import AgentError
from agent.logs import log
from agent.model import State
from agent.pipeline.recorder import Record, Stopped
from agent.plan.catalog import Order, Variants
from agent.runs.engine import Engine
from agent.runs.standings import Watched
from agent.source.project import Commit, Revision, Source, Survey


class Scan:
    def __init__(
        self, engine: Engine, source: Source, variants: Variants, survey: Survey, asked_at: int
    ) -> None:
        """`variants` are the folder's, and `asked_at` is from before the survey."""
        self._engine = engine
        self._source = source
        self._name = source.project.name
        self._settings = engine.settings[self._name]
        self._variants = variants
        self._survey = survey
        self._refs = survey.refs
        self._asked_at = asked_at
        self._variants_by_branch = {each.ref: variants.names for each in survey.branches}

    async def run(self) -> None:
        """One bad ref holds up no other; its error is raised at the end."""
        engine, refs, errors = self._engine, self._refs, []
        engine.old_tags.watch(self._source, self._variants.names, refs)
        if refs.branches or refs.detached:  # otherwise, it is being cloned or mounted
            self._end_outdated_runs()
        for revision in self._survey.branches:
            try:
                await self._queue_branch(revision)
            except AgentError as error:
                errors.append(error)
        for ref, seen_by in (await engine.old_tags.due(self._source, refs)).items():
            try:
                await self._queue_tag(Revision(ref, refs.tags[ref]), seen_by)
            except AgentError as error:
                errors.append(error)
        orders = self._variants.orders(self._name)
        for revision, wanted in engine.pull_requests.due(self._source, refs, orders):
            try:
                await self._submit(await self._source.fetch(revision, refs), wanted)
            except AgentError as error:  # a stranger's push is no outage of the source
                log.warning("cannot fetch a pull request", ref=revision.ref, error=error)
        if refs.branches or self._survey.branches:
            await self._update_standings()
        self._settings.keep_only(set(refs.branches.values()))
        if errors:
            raise errors[0]

    async def _queue_branch(self, revision: Revision) -> None:
        variants = self._variants
        if self._settings.are_possible and not self._refs.shows(revision.ref):
            if not self._source.mirror.has(revision.id):
                await self._source.fetch(revision, self._refs)
            variants = await self._settings.of(revision.id) or variants
            self._variants_by_branch[revision.ref] = variants.names
        orders = variants.orders(self._name)
        if variants.are_committed:
            self._drop_runs_that_wait_for_the_folder(revision.ref, orders)
        if any(self._engine.queued.is_new(order, revision) for order in orders):
            await self._submit(await self._source.fetch(revision, self._refs), orders)

    async def _queue_tag(self, revision: Revision, seen_by: list[str]) -> None:
        """`seen_by` are the folder's variants for which the tag is new."""
        commit = await self._source.fetch(revision, self._refs)
        if not (own := await self._settings.of(commit.id)):
            orders = self._variants.orders(self._name)
            await self._submit(commit, [order for order in orders if order.variant in seen_by])
        elif await self._submit(commit, own.orders(self._name)):
            for variant in set(seen_by) - set(own.names):  # so as not to ask again
                self._engine.queued.store((self._name, variant, revision.ref), revision.id)

    async def _submit(self, commit: Commit, orders: list[Order]) -> bool:
        """False if a reload or a trigger has overtaken this scan, and another has to follow."""
        engine = self._engine
        is_current = self._source is engine.sources.get(self._name)
        if not (is_current and engine.queued.accept(self._name, commit.revision, self._asked_at)):
            engine.wake(self._name)
            return False
        for order in orders:
            if engine.queued.is_new(order, commit.revision):
                engine.submit(order, commit)
        with suppress(AgentError):  # or a thousand branches would be written in one long stall
            await engine.journal.flush()
        return True

    def _alive(self) -> set[str]:
        refs, queued = self._refs, self._engine.queued.seen_since(self._name, self._asked_at)
        return {*refs.branches, *refs.tags, *refs.pull_requests, *self._variants_by_branch, *queued}

    async def _update_standings(self) -> None:
        standings, main = self._engine.standings, self._source.origin.main_ref(self._refs)
        standings.note_main(self._name, main)
        watched = self._variants_by_branch
        lacks_main = self._source.origin.named_main not in (None, *watched)
        standings.note_refs(self._name, Watched(watched, self._alive(), lacks_main))
        shown = {
            ref
            for (project, _, ref), standing in standings.lanes.items()
            if project == self._name and ref in self._refs.pull_requests and not standing.dismissed
        }
        if shown and (tip := self._refs.branches.get(main)):
            heads = {ref: self._refs.pull_requests[ref] for ref in shown}
            for ref in await self._engine.pull_requests.merged(self._source, heads, tip):
                standings.dismiss(self._name, ref)

    def _end_outdated_runs(self) -> None:
        engine, refs, alive = self._engine, self._refs, self._alive()
        gone = [lane for lane in engine.queued.lanes(self._name) if lane[2] not in alive]
        for lane in gone:
            engine.queued.forget(lane)
        deleted, main = {lane[2] for lane in gone}, self._source.origin.main_ref(refs)
        for record in engine.dispatcher.records:
            run = record.run
            if run.project != self._name or run.artifact:
                continue
            if run.pull_request and not self._source.project.pull_requests:
                engine.dispatcher.cancel(run.id, "`pull_requests` was switched off.")
            elif run.ref in deleted:
                engine.dispatcher.cancel(run.id, f"{run.ref_name} was deleted.")
            elif record.checkpoint.main and run.ref != main and main in refs.branches:
                self._drop(record, f"{run.ref_name} is no longer the main branch.")

    def _drop_runs_that_wait_for_the_folder(self, ref: str, orders: list[Order]) -> None:
        """They were queued while their branch was checked out."""
        for order in orders:
            for record in self._engine.dispatcher.waiting_in((self._name, order.variant, ref)):
                if not record.checkpoint.own_settings:
                    self._drop(
                        record, "Another branch was checked out, and with it other settings."
                    )

    def _drop(self, record: Record, reason: str) -> None:
        self._engine.dispatcher.end(record.run.id, Stopped(State.SUPERSEDED, reason, dropped=True))
