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
from agent.errors import PublishError, UsageError, explain
from agent.logs import log
from agent.model import Coordinates, Run, State
from agent.native.local import LocalExecutor
from agent.notify.outbox import Outbox
from agent.pipeline import steps
from agent.pipeline.publishing import distribute
from agent.pipeline.recorder import Record, Recorder, Stopped
from agent.plan.catalog import Catalog, Variants
from agent.plan.policy import policy_for
from agent.process.environment import OWNER
from agent.process.supervise import kill_survivors
from agent.publish.folder import FolderRepository
from agent.recipes.request import Executor
from agent.runs.dispatcher import Dispatcher, Work
from agent.runs.journal import Journal
from agent.schedule.slots import Slots
from agent.source.mirror import Mirror
from agent.source.project import Revision, Source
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


class Engine:
    def __init__(
        self, config: Config, wiring: Wiring, database: Database, identity: str, next_id: int
    ) -> None:
        self.state = StateFolder(config.state_dir)
        self.database = database
        self.identity = identity
        self.cache = Cache(self.state.cache)
        self.repository = wiring.repository or FolderRepository(self.state.maven)
        self.outbox = Outbox(database)
        self.journal = Journal(database, self.outbox)
        self.dispatcher = Dispatcher(self.journal, self._prepare, next_id)
        self.slots = Slots(config.limits.builds, config.limits.jobs)
        self.catalog = Catalog(wiring.read_variants)
        self.sources: dict[str, Source] = {}
        self.problems: dict[tuple[str, ...], str] = {}  # by kind, project and maybe variant
        self._wiring = wiring
        self._compilers = asyncio.Semaphore(2)
        self._url: str | None = None
        self._republishing: set[int] = set()
        self.config = config
        self.executor = wiring.executor(self)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, config: Config, command: str, wiring: Wiring | None = None
    ) -> AsyncIterator[Self]:
        """`command` is what others are told when they find the state folder in use."""
        state = StateFolder(config.state_dir)
        async with occupy(state, command), AsyncExitStack() as closing:
            database = await Database.open(state.database)
            closing.push_async_callback(database.close)
            ids = await database.call(_identity), await database.call(runs.next_id)
            engine = cls(config, wiring or Wiring(), database, *ids)
            await engine.configure(config)
            closing.push_async_callback(engine.journal.close)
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
        self._configure_outbox()
        outputs = [self.state.root, Path("/dev/stdout").resolve(), Path("/dev/stderr").resolve()]
        outputs += [t.folder for project in config.projects for t in project.publish if t.folder]
        outputs += self._wiring.outputs
        mirrors = {n: Mirror(self.state.mirror(n), history=self._wiring.history) for n in names}
        mirrors |= {name: source.mirror for name, source in self.sources.items()}
        self.sources = {p.name: Source(p, mirrors[p.name], outputs) for p in config.projects}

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
        found = await asyncio.to_thread(self.catalog.load, self.project(name))
        chosen = found.select(tuple(variants))
        commit = await self.sources[name].resolve(ref)
        return [self.dispatcher.submit(variant, commit, clean=clean) for variant in chosen]

    async def republish(self, run_id: int) -> Run:
        """Send a finished run's files to the targets that lack them. The run says how it went."""
        record = await self.journal.record(run_id)
        if record is None or not (record.run.artifact and record.run.state.final):
            raise UsageError(f"Run {run_id} has not ended with an AAR; `aar-agent trigger` builds.")
        run, project = record.run, self.project(record.run.project)
        placed = []
        for artifact in run.artifacts:
            stamp = record.checkpoint.stamps.get(artifact.coordinates)
            found = await self.repository.find(Coordinates(*artifact.coordinates.split(":")), stamp)
            if found is None:
                raise UsageError(f"The files of run {run_id} are gone; `aar-agent trigger` builds.")
            placed.append(found)
        if run_id in self._republishing:
            raise UsageError(f"Run {run_id} is being published again right now; wait for that.")
        self._republishing.add(run_id)
        before = run.state
        try:
            revision = Revision(run.ref, run.commit, uncommitted=run.uncommitted)
            targets = policy_for(project, revision, placed[0].coordinates).targets
            await distribute(self.journal, record, targets, placed)
            run.state, run.error, run.recovered = State.SUCCEEDED, None, before is State.FAILED
        except PublishError as error:
            run.state, run.error = State.FAILED, explain(error)
        finally:
            self._republishing.discard(run_id)
        self.journal.save(record, f"run.{run.state}" if run.state is not before else None)
        return run

    def _prepare(self, record: Record) -> Work | None:
        async def give_up() -> None:
            raise Stopped(State.CANCELLED, f"The project {run.project} was removed.")

        run = record.run
        if run.project not in self.sources:
            return give_up
        variants = self.catalog.projects.get(run.project, Variants())
        if (variant := variants.valid.get(run.variant)) is None:
            return None
        return partial(
            steps.execute,
            Recorder(record, self.journal, self.state, self.config.limits.log_size),
            variant,
            config=self.config,
            source=self.sources[run.project],
            cache=self.cache,
            executor=self.executor,
            compilers=self._compilers,
            repository=self.repository,
        )


def _identity(db: sqlite3.Connection) -> str:
    """Tells this database's runs from another's, whose ids begin again at 1."""
    if not (known := notes.get(db, "cluster", "daemon")):
        notes.put(db, "cluster", "daemon", known := secrets.token_hex(6))
    return str(known)
