"""The SQLite file: one connection on one thread, and one transaction per call."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from agent.errors import StateError
from agent.store.schema import MIGRATIONS

P = ParamSpec("P")
T = TypeVar("T")
_QUICKLY_CHECKED = 20_000_000  # bytes


class Database:
    def __init__(self, path: Path, thread: ThreadPoolExecutor, db: sqlite3.Connection) -> None:
        self._path = path
        self._thread = thread
        self._db = db

    @classmethod
    async def open(cls, path: Path) -> Self:
        thread = ThreadPoolExecutor(1, "database")
        return cls(path, thread, await asyncio.wrap_future(thread.submit(_connect, path)))

    async def call(
        self,
        function: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `function(connection, ...)` in a transaction. Calls take effect in order."""

        def transaction() -> T:
            with self._db:
                self._db.execute("BEGIN")
                return function(self._db, *args, **kwargs)

        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(transaction)))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._db.close))
        self._thread.shutdown()
        with suppress(OSError):
            _closed_marker(self._path).write_text(_signature(self._path))


def _connect(path: Path) -> sqlite3.Connection:
    version = _checked_version(path) if path.exists() else 0
    _closed_marker(path).unlink(missing_ok=True)
    try:
        db = sqlite3.connect(path, isolation_level=None)
        try:
            _migrate(db, version)
        except sqlite3.Error:
            db.close()
            raise
    except sqlite3.Error as error:
        raise StateError(f"Cannot open {path}: {error}. Check its disk and its rights.") from error
    db.row_factory = sqlite3.Row
    return db


def _migrate(db: sqlite3.Connection, version: int) -> None:
    # With WAL, NORMAL survives kill -9 whole. A power cut cannot corrupt the file, but may lose
    # the last transactions; the next start then builds those refs again.
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")


def read_only(path: Path) -> closing[sqlite3.Connection]:
    """A connection that writes nothing, beside a running daemon or without one."""
    uri = f"{path.absolute().as_uri()}?{'mode=ro' if _has_log(path) else 'immutable=1'}"
    return closing(sqlite3.connect(uri, uri=True))


def _has_log(path: Path) -> bool:
    return path.with_name(f"{path.name}-wal").exists()


def _checked_version(path: Path) -> int:
    """The format of an existing file, found without writing to it."""
    logged = _has_log(path)
    try:
        with read_only(path) as db:
            version: int = db.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise StateError(
                    f"{path} has state format {version}, and this aar-agent knows formats up to "
                    f"{len(MIGRATIONS)}. Upgrade aar-agent, or use another state folder."
                )
            db.execute("SELECT count(*) FROM sqlite_master").fetchone()
            # The check reads every page. Skip it if the file is unchanged since we closed it, or
            # if it is large and a crash left its write-ahead log, which keeps it consistent.
            marker = _closed_marker(path)
            unchanged = marker.exists() and marker.read_text() == _signature(path)
            trusted = unchanged or (logged and path.stat().st_size > _QUICKLY_CHECKED)
            if (
                not trusted
                and (damage := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok"
            ):
                raise sqlite3.DatabaseError(damage)
    except sqlite3.DatabaseError as error:
        raise StateError(
            f"{path} is corrupt or unreadable ({error}), and was left untouched. Restore it from "
            "a backup, or move it away to start a new history; published files stay."
        ) from error
    return version


def _closed_marker(path: Path) -> Path:
    return path.with_suffix(".closed")


def _signature(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
