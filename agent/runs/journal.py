"""Every change of a run goes through here: to the database, the outbox and whoever listens."""

import asyncio
import copy
import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agent.errors import AgentError
from agent.logs import log
from agent.model import Event, Run, State
from agent.notify.outbox import Outbox
from agent.pipeline.recorder import Checkpoint, Record
from agent.store import notes, runs
from agent.store.database import Database
from agent.store.documents import adapter, dumps
from agent.tasks import cancel_and_wait, uninterrupted

UPDATED = "run.updated"  # for listeners only; never a notification


class Journal:
    """Changes are made in memory, and written in order, each with its events in one transaction.

    What cannot be written, for a full disk, stays visible and is written when it can be.
    """

    def __init__(self, database: Database, outbox: Outbox) -> None:
        self.listeners: set[Callable[[Event], None]] = set()
        self.live: dict[int, Record] = {}  # unfinished, or not written yet
        self.failure: str | None = None
        self._database = database
        self._outbox = outbox
        self._dirty: set[int] = set()
        self._writes: list[Callable[[sqlite3.Connection], object]] = []
        self._lock = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    def save(self, record: Record, event: str | None = None, **detail: Any) -> None:
        run = record.run
        self.live[run.id] = record
        self._dirty.add(run.id)
        if event:
            self.announce(Event(event, run.project, copy.deepcopy(run), detail))
        else:
            self.show(run)
        self._write_soon()

    def adopt(self, record: Record) -> None:
        """Take up an unfinished run as the database has it."""
        self.live[record.run.id] = record

    def show(self, run: Run) -> None:
        """Tell listeners of a change that is not worth writing."""
        self._tell(Event(UPDATED, run.project, run))

    def announce(self, event: Event) -> None:
        self._writes.append(lambda db: self._outbox.record(db, event))
        self._tell(event)
        self._write_soon()

    def note(self, kind: str, key: str, document: Any) -> None:
        """Store a note together with the changes made since the last `await`."""
        self._writes.append(lambda db: notes.put(db, kind, key, document))
        self._write_soon()

    def drop_note(self, kind: str, key: str) -> None:
        self._writes.append(lambda db: notes.drop(db, kind, key))
        self._write_soon()

    async def recall(self, kind: str, key: str) -> Any:
        return await self._database.call(notes.get, kind, key)

    async def last_outcome(self, run: Run) -> State | None:
        return await self._database.call(runs.last_outcome, run)

    def _tell(self, event: Event) -> None:
        for listener in list(self.listeners):
            listener(event)

    async def flush(self) -> None:
        """Return once all changes so far are in the database."""
        await uninterrupted(self._flush())

    async def _flush(self) -> None:
        async with self._lock:
            dirty, writes, self._dirty, self._writes = self._dirty, self._writes, set(), []
            if not (dirty or writes):
                return
            copies = [(_copy(self.live[i].run), _copy(self.live[i].checkpoint)) for i in dirty]
            try:
                await self._database.call(_write, copies, writes)
            except sqlite3.Error as error:
                self._dirty |= dirty
                self._writes[:0] = writes
                self.failure = f"Cannot write the database: {error}. Is its disk full?"
                raise AgentError(self.failure) from error
            self.failure = None
            for run_id in dirty - self._dirty:
                if (run := self.live[run_id].run).state.final and not run.is_being_republished:
                    del self.live[run_id]
            if writes:
                self._outbox.wake()

    def _write_soon(self) -> None:
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())

    async def _write_all(self) -> None:
        while self._dirty or self._writes:
            known = self.failure
            try:
                await self.flush()
            except AgentError as error:
                if not known:
                    log.error(str(error))
                await asyncio.sleep(1)

    async def close(self) -> None:
        with suppress(AgentError):
            await self.flush()
        await cancel_and_wait([self._writer] if self._writer else [])

    async def record(self, run_id: int) -> Record | None:
        stored = None if run_id in self.live else await self._database.call(_read, run_id)
        return self.live.get(run_id, stored)

    async def unfinished(self) -> list[Record]:
        def read(db: sqlite3.Connection) -> list[Record]:
            return [_with_progress(db, run) for run in runs.unfinished(db)]

        return await self._database.call(read)

    async def listing(self, **filters: Any) -> list[Run]:
        """As `store.runs.listing`, with what has happened since the last write."""
        with suppress(AgentError):
            await self.flush()
        stored = {run.id: run for run in await self._database.call(runs.listing, **filters)}
        unwritten = () if filters.get("search") else self._dirty
        live = {i: self.live[i].run for i in {*stored, *unwritten} if i in self.live}
        merged = sorted((stored | live).values(), key=lambda run: -run.id)
        return [run for run in merged if _matches(run, filters)][: filters.get("limit", runs.PAGE)]


def _copy(value: Run | Checkpoint) -> Any:
    return json.loads(dumps(value))


def _matches(run: Run, filters: dict[str, Any]) -> bool:
    exact = (
        filters.get(k) in (None, getattr(run, k)) for k in ("project", "variant", "ref", "state")
    )
    return all(exact) and (filters.get("before") is None or run.id < filters["before"])


def _write(
    db: sqlite3.Connection,
    copies: list[tuple[dict[str, Any], dict[str, Any]]],
    writes: list[Callable[[sqlite3.Connection], object]],
) -> None:
    for run, progress in copies:
        runs.save(db, run)
        notes.put(db, "progress", str(run["id"]), progress)
    for write in writes:
        write(db)


def _read(db: sqlite3.Connection, run_id: int) -> Record | None:
    if (run := runs.get(db, run_id)) and run.is_being_republished:  # by a daemon that has died
        run.end_what_is_unfinished(State.CANCELLED)
    return _with_progress(db, run) if run else None


def _with_progress(db: sqlite3.Connection, run: Run) -> Record:
    progress = notes.get(db, "progress", str(run.id)) or {"key": run.commit}
    return Record(run, adapter(Checkpoint).validate_python(progress))
