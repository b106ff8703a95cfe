"""An open state folder with all that builds in it. The daemon and `build` each hold one."""

import asyncio
import os
import secrets
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from agent import files
from agent.config.project import Project
from agent.config.root import Config
from agent.errors import UsageError
from agent.logs import log
from agent.model import Run
from agent.native.local import LocalExecutor
from agent.notify.outbox import Outbox
from agent.package.compilers import Compilers
from agent.plan.catalog import Catalog, Order, Variants
from agent.plan.committed import CommittedSettings
from agent.process.environment import OWNER
from agent.process.supervise import kill_survivors
from agent.publish.folder import FolderRepository
from agent.recipes.request import Executor
from agent.runs import releases
from agent.runs.dispatcher import Dispatcher
from agent.runs.journal import Journal
from agent.runs.old_tags import OldTags
from agent.runs.pull_requests import PullRequests
from agent.runs.queued_refs import QueuedRefs, lane_of, revision_key
from agent.runs.standings import Standings
from agent.runs.work import work_for
from agent.schedule.policy import Lane
from agent.schedule.slots import Slots
from agent.source.mirror import Mirror
from agent.source.project import Commit, Source
from agent.store import notes, runs
from agent.store.cache import Cache
from agent.store.database import Database
from agent.store.folder import StateFolder


@asynccontextmanager
async def occupy(state: StateFolder, command: str) -> AsyncIterator[None]:
    """Hold a state folder, with nothing left alive or lying about from its last holder."""
    # The default is a few threads more than cores, and removing a build folder holds one long.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    with state.held(command):
        if killed := await asyncio.to_thread(kill_survivors, str(state.root)):
            log.warning("ended processes that an earlier aar-agent left", count=killed)
        os.environ[OWNER] = str(state.root)
        await asyncio.to_thread(files.remove, state.cache / "scratch")
        try:
            yield
        finally:
            del os.environ[OWNER]


def local_executor(engine: "Engine") -> Executor:
    return LocalExecutor(engine.state, engine.slots)


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """The parts of an engine that a command may choose."""

    executor: Callable[["Engine"], Executor] = local_executor
    read_variants: Callable[[Project], Variants] | None = None
    repository: FolderRepository | None = None  # in place of the embedded one
    history: bool = True  # whether mirrors copy more than the commits that are built
    outputs: Sequence[Path] = ()  # further folders that are written, and are no source
    state: Callable[[Path], StateFolder] = StateFolder
    stays: bool = False  # for many runs, so that warm compilers pay


class Engine:
    def __init__(
        self, config: Config, wiring: Wiring, database: Database, identity: str, next_id: int
    ) -> None:
        self.state = wiring.state(config.state_dir)
        self.database = database
        self.identity = identity
        self.cache = Cache(self.state.cache)
        self.repository = wiring.repository or FolderRepository(self.state.maven)
        self.outbox = Outbox(database)
        self.journal = Journal(database, self.outbox)
        self.dispatcher = Dispatcher(
            self.journal,
            partial(work_for, self),
            lambda record: self.queue_again(lane_of(record), record.checkpoint.key),
            next_id,
        )
        self.queued = QueuedRefs(self.journal)
        self.standings = Standings(self.journal)
        self.old_tags = OldTags(self.journal, self.queued)
        self.pull_requests = PullRequests(self.journal, self.queued)
        self.wake: Callable[[str], None] = lambda _: None  # has a project's source looked at
        self.slots = Slots(config.limits.builds, config.limits.jobs)
        self.catalog = Catalog(wiring.read_variants)
        self.sources: dict[str, Source] = {}
        self.settings: dict[str, CommittedSettings] = {}
        self.problems: dict[tuple[str, ...], str] = {}  # by kind, project and maybe variant
        self.compilers = Compilers(resident=wiring.stays)
        self._wiring = wiring
        self._url: str | None = None
        self.config = config
        self.executor = wiring.executor(self)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, config: Config, command: str, wiring: Wiring | None = None
    ) -> AsyncIterator[Self]:
        """`command` is what others are told when they find the state folder in use."""
        wiring = wiring or Wiring()
        state = wiring.state(config.state_dir)
        async with occupy(state, command), AsyncExitStack() as closing:
            database = await Database.open(state.database)
            closing.push_async_callback(database.close)
            ids = await database.call(_identity), await database.call(runs.next_id)
            engine = cls(config, wiring, database, *ids)
            closing.push_async_callback(engine.journal.close)
            await database.call(engine.queued.load)
            await database.call(engine.standings.load)
            await database.call(releases.derive_from_runs)
            await database.call(engine.pull_requests.load)
            await database.call(engine.old_tags.load, {p.name: p.tags for p in config.projects})
            await engine.configure(config)
            closing.push_async_callback(engine.compilers.stop)
            closing.push_async_callback(engine.dispatcher.stop)
            yield engine

    async def configure(self, config: Config) -> None:
        """Runs under way keep the configuration that they started with."""
        names = {project.name for project in config.projects}
        self.catalog.projects = {n: v for n, v in self.catalog.projects.items() if n in names}
        for project in config.projects:
            await asyncio.to_thread(self.catalog.load, project)
        self.config = config
        self.slots.resize(config.limits.builds, config.limits.jobs)
        self.compilers.keep_for(config.limits.compiler_idle)
        self._configure_outbox()
        outputs = [self.state.root, Path("/dev/stdout").resolve(), Path("/dev/stderr").resolve()]
        outputs += [t.folder for project in config.projects for t in project.publish if t.folder]
        outputs += self._wiring.outputs
        mirrors = {n: Mirror(self.state.mirror(n), history=self._wiring.history) for n in names}
        mirrors |= {name: source.mirror for name, source in self.sources.items()}
        self.sources = {p.name: Source(p, mirrors[p.name], outputs) for p in config.projects}
        self.settings = {
            name: CommittedSettings(source, self.catalog, self.cache)
            for name, source in self.sources.items()
        }

    def serve_at(self, url: str) -> None:
        """Tell other commands, and the readers of notifications, where the daemon listens."""
        self._url = url
        self._configure_outbox()
        self.state.announce(url=url)

    def _configure_outbox(self) -> None:
        notifiers = {project.name: project.notify for project in self.config.projects}
        self.outbox.configure(notifiers, self.config.server.public_url or self._url)

    def project(self, name: str) -> Project:
        if project := self.config.project(name):
            return project
        known = ", ".join(self.sources)
        raise UsageError(f"There is no project {name!r}. Choose from: {known}.")

    async def trigger(
        self, name: str, variants: Sequence[str] = (), ref: str | None = None, clean: bool = False
    ) -> list[Run]:
        """Queue one run for each of those variants, or of all, whether or not anything changed."""
        while True:
            project, asked_at = self.project(name), self.queued.now()
            source, settings = self.sources[name], self.settings[name]
            commit = await source.resolve(ref)
            of_folder = await asyncio.to_thread(self.catalog.load, project)
            found = await settings.variants_for(commit, of_folder)
            chosen = found.select(tuple(variants))
            orders = [Order.of(variant, own_settings=found.are_committed) for variant in chosen]
            is_current = source is self.sources.get(name)
            if is_current and self.queued.accept(name, commit.revision, asked_at):
                break
        # Saved files are not to overtake a run of their branch's commit that was asked for.
        skips_saves = ref and source.origin.builds_saves
        is_tracked = commit.revision.ref.startswith("refs/") and not skips_saves
        self.wake(name)
        return [self.submit(order, commit, clean=clean, track=is_tracked) for order in orders]

    def submit(
        self, order: Order, commit: Commit, *, clean: bool = False, track: bool = True
    ) -> Run:
        if track:
            lane = (order.project, order.variant, commit.revision.ref)
            self.queued.store(lane, revision_key(order.key, commit.revision))
        return self.dispatcher.submit(order, commit, clean=clean)

    def queue_again(self, lane: Lane, key: str) -> None:
        self.queued.drop(lane, key)
        self.wake(lane[0])


def _identity(db: sqlite3.Connection) -> str:
    """Tells this database's runs from another's, whose ids begin again at 1."""
    if not (known := notes.get(db, "cluster", "daemon")):
        notes.put(db, "cluster", "daemon", known := secrets.token_hex(6))
    return str(known)
