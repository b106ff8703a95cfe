"""Keeps the state folder within the limits of [retention]."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Set
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agent import files
from agent.config.root import Retention
from agent.errors import AgentError
from agent.logs import log
from agent.model import Coordinates, Event, now, pull_request_of, seconds_between
from agent.native import shelf
from agent.plan.catalog import WHOLE_FOLDER
from agent.publish.layout import version_folder
from agent.runs.admission import NEWEST
from agent.runs.engine import Engine
from agent.schedule.policy import Lane
from agent.store import notes, outbox, retention, runs
from agent.store.folder import OF_PULL_REQUEST
from agent.tasks import wait_at_most

_PINS = 100  # commits per mirror that stay fetched, beyond those of unfinished runs
# Hours of compiling should outlive an editor that deletes a settings file to save it.
_SECOND_THOUGHTS = 600


class Housekeeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._unwanted: dict[Path, float] | None = None  # since when; None before the first sweep

    async def run(self) -> None:
        """Sweep after runs, and hourly. Resting between sweeps keeps their cost small."""
        ended, urgent = asyncio.Event(), asyncio.Event()
        backlog = 0

        def on_event(event: Event) -> None:
            nonlocal backlog
            if event.run and event.run.state.final:
                backlog += 1
                ended.set()
                if backlog >= max(10, self._engine.config.retention.runs // 10):
                    urgent.set()

        self._engine.journal.listeners.add(on_event)
        try:
            while True:
                began, backlog = time.monotonic(), 0
                await self.sweep()
                await wait_at_most(urgent, min(600, 50 * (time.monotonic() - began)))
                await wait_at_most(ended, 3600)
        finally:
            self._engine.journal.listeners.discard(on_event)

    async def sweep(self) -> None:
        try:
            await self._sweep()
        except (AgentError, OSError, sqlite3.Error) as error:
            log.warning("housekeeping failed", error=error)

    async def _sweep(self) -> None:
        engine, limits = self._engine, self._engine.config.retention
        queued = (datetime.fromisoformat(run.queued_at) for run in engine.dispatcher.runs)
        # File times are coarser than the clock.
        needed_since = min((when.timestamp() for when in queued), default=time.time()) - 1
        while await engine.database.call(_prune_records, limits, engine.standings.failed_runs):
            pass
        await self._sweep_logs(limits)
        entries = (path for path in engine.state.cache.glob("*/*") if path.parent.name != "scratch")
        await asyncio.to_thread(
            retention.trim, entries, limits.cache_size, limits.age, needed_since
        )
        await engine.repository.prune(limits.snapshots, limits.age, limits.snapshots_size)
        await engine.database.call(_prune_branch_notes, engine.repository.root)
        self._sweep_standings(limits)
        await self._sweep_checkouts(limits)
        await self._sweep_pull_requests(limits)
        for source in list(engine.sources.values()):
            await source.mirror.collect(min(_PINS, limits.runs), limits.age, needed_since)

    async def _sweep_logs(self, limits: Retention) -> None:
        engine = self._engine
        folders = await asyncio.to_thread(lambda: list(engine.state.runs.glob("*")))
        busy = {str(run_id) for run_id in engine.journal.live}
        idle = [folder for folder in folders if folder.name not in busy]
        known = await engine.database.call(_with_record, idle)
        for folder in set(idle) - set(known):
            await asyncio.to_thread(files.remove, folder)
        await asyncio.to_thread(retention.trim, known, limits.logs_size, limits.age, time.time())

    def _sweep_standings(self, limits: Retention) -> None:
        """The source tells when a branch is gone, but not a pull request or a whole project."""
        standings, projects = self._engine.standings, self._engine.sources

        def is_forgotten(lane: Lane) -> bool:
            if lane[0] in projects and not pull_request_of(lane[2]):
                return False
            ended = getattr(standings.lanes[lane].latest, "finished_at", None)
            return not ended or seconds_between(ended, now()) > limits.age

        standings.forget(is_forgotten)

    async def _sweep_checkouts(self, limits: Retention) -> None:
        state, moment = self._engine.state, time.time()
        since: dict[Path, float] = {}
        checkouts = (p for p in state.work.glob("*/*/*") if OF_PULL_REQUEST not in p.parent.name)
        shelved = state.work.glob(f"*/*/*/{shelf.FOLDER}/*")
        for path in [*shelved, *checkouts, *state.mirrors.glob("*"), *state.ccaches.glob("*")]:
            if self._is_wanted(path, moment - limits.age):
                continue
            since[path] = 0 if self._unwanted is None else self._unwanted.get(path, moment)
            if since[path] < moment - _SECOND_THOUGHTS:
                # Out of the way before the next await, when a run could start to use it.
                await asyncio.to_thread(files.remove, retention.set_aside(path))
        self._unwanted = since

    async def _sweep_pull_requests(self, limits: Retention) -> None:
        engine = self._engine
        for folder in list(engine.state.work.glob("*")):
            project = engine.config.project(folder.name)
            keep = limits.pull_requests if project and project.pull_requests else 0
            for path in await asyncio.to_thread(_spent_workspaces, folder, keep, limits.age):
                ours = (run for run in engine.dispatcher.runs if run.project == folder.name)
                if not any(path.name.endswith(f"{OF_PULL_REQUEST}{r.pull_request}") for r in ours):
                    await asyncio.to_thread(files.remove, retention.set_aside(path))

    def _is_wanted(self, path: Path, oldest: float) -> bool:
        engine = self._engine
        busy = engine.dispatcher.busy_variants
        if path.parent in (engine.state.mirrors, engine.state.ccaches):
            name = path.stem if path.parent == engine.state.mirrors else path.name
            return name in {*engine.sources, *(project for project, _ in busy)}
        project, name, abi = path.relative_to(engine.state.work).parts[:3]
        if (project, name) in busy or not path.exists():  # a run may have taken it off the shelf
            return True
        if not (variants := engine.catalog.projects.get(project)) or path.stat().st_mtime < oldest:
            return False
        if (settings := engine.settings.get(project)) and settings.are_possible:
            return True  # some branch may have a variant or an ABI that the folder lacks
        if variant := variants.valid.get(name):
            return abi in (*variant.targets, "check", "package", "generate", "generate-desktop")
        return name in variants.broken or WHOLE_FOLDER in variants.broken


def _spent_workspaces(project: Path, keep: int, max_age: float) -> list[Path]:
    """Those of all pull requests but the `keep` that were built last. Blocks."""
    used: dict[str, float] = defaultdict(float)
    numbers = {
        p: p.name.partition(OF_PULL_REQUEST)[2] for p in project.glob(f"*{OF_PULL_REQUEST}*")
    }
    for folder, number in numbers.items():
        used[number] = max([used[number], *(each.stat().st_mtime for each in folder.iterdir())])
    recent = [number for number in used if used[number] > time.time() - max_age]
    kept = sorted(recent, key=lambda number: -used[number])[:keep]
    return [folder for folder, number in numbers.items() if number not in kept]


def _prune_records(db: sqlite3.Connection, limits: Retention, spared: Set[int]) -> int:
    """One batch, so that no transaction holds up the runs for long."""
    oldest = datetime.now(UTC) - timedelta(seconds=min(limits.age, time.time()))
    gone = runs.prune(db, limits.runs, oldest.isoformat(), spared=spared)
    for run_id in gone:
        notes.drop(db, "progress", str(run_id))
    outbox.prune(db, keep=limits.runs * 10, max_age=limits.age)
    return len(gone)


def _prune_branch_notes(db: sqlite3.Connection, repository: Path) -> None:
    """What is noted about the version of a branch or pull request goes when that version does."""
    for kind in ("inventory", NEWEST):
        for key in (key for key in notes.keys(db, kind) if ":branch-" in key or ":pr-" in key):
            parts = key.split(":")
            if len(parts) == 3 and not (repository / version_folder(Coordinates(*parts))).exists():
                notes.drop(db, kind, key)


def _with_record(db: sqlite3.Connection, folders: list[Path]) -> list[Path]:
    return [f for f in folders if f.name.isdecimal() and runs.exists(db, int(f.name))]
