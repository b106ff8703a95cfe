"""The `deliveries` table: one row per event and notifier.

A row is `pending`, then `delivered`, `failed` or `discarded` (both until it is replayed), or
`superseded` (a commit status that a newer one overtook). Times are Unix seconds in the table,
ISO 8601 outside it.
"""

import sqlite3
import time
from dataclasses import asdict, dataclass

PATIENCE = 2 * 86400  # how long a delivery is retried


@dataclass(frozen=True)
class Delivery:
    """The columns of a row that the API and the page may show."""

    id: int
    event_id: str
    label: str
    project: str
    run_id: int | None
    type: str
    state: str
    attempts: int
    created: str
    due: str | None  # the next attempt, while it is pending
    error: str | None


@dataclass(frozen=True)
class OutboxEntry:
    """The columns that are needed to send a row."""

    event_id: str
    endpoint: str
    label: str
    project: str
    run_id: int | None
    type: str
    topic: str | None
    document: str
    id: int = 0
    attempts: int = 0
    expires: float = 0


@dataclass(frozen=True)
class Selection:
    """The rows that have all of the given values."""

    id: int | None = None
    run_id: int | None = None
    project: str | None = None
    label: str | None = None
    endpoint: str | None = None
    state: str | None = None

    def sql(self) -> tuple[str, tuple[object, ...]]:
        given = {column: value for column, value in asdict(self).items() if value is not None}
        if self.run_id and self.state:
            given["+state"] = given.pop("state")  # or SQLite prefers that index to the runs'
        return " AND ".join(f"{column} = ?" for column in given) or "1", tuple(given.values())


@dataclass(frozen=True)
class Backlog:
    """The rows of one notifier that are pending, or that have failed."""

    project: str
    label: str
    endpoint: str
    state: str
    count: int
    error: str | None  # of the newest


_UNDELIVERED = "state IN ('pending', 'failed')"
_ISO = "strftime('%Y-%m-%dT%H:%M:%fZ', {}, 'unixepoch')"
_ADDED = ("event_id", "endpoint", "label", "project", "run_id", "type", "topic", "document")
_ENTRIES = f"SELECT {', '.join(_ADDED)}, id, attempts, expires FROM deliveries"


def listing(
    db: sqlite3.Connection,
    *,
    run_id: int | None = None,
    project: str | None = None,
    label: str | None = None,
    state: str | None = None,
    limit: int = 100,
) -> list[Delivery]:
    """The newest first."""
    where, values = Selection(run_id=run_id, project=project, label=label, state=state).sql()
    rows = db.execute(
        "SELECT id, event_id, label, project, run_id, type, state, attempts, "
        f"{_ISO.format('created')}, CASE state WHEN 'pending' THEN {_ISO.format('due')} END, error "
        "FROM deliveries WHERE id IN "
        f"(SELECT id FROM deliveries WHERE {where} ORDER BY id DESC LIMIT ?) ORDER BY id DESC",
        (*values, limit),
    )
    return [Delivery(*row) for row in rows]


def counts(db: sqlite3.Connection) -> dict[str, int]:
    query = "SELECT count(*) FROM deliveries WHERE state = ?"
    return {state: db.execute(query, (state,)).fetchone()[0] for state in ("pending", "failed")}


def backlogs(db: sqlite3.Connection, chosen: Selection) -> list[Backlog]:
    where, values = chosen.sql()
    rows = db.execute(
        "SELECT groups.*, error FROM (SELECT max(id) AS newest, project, label, endpoint, state, "
        f"count(*) FROM deliveries WHERE {_UNDELIVERED} AND {where} "
        "GROUP BY project, label, endpoint, state) AS groups JOIN deliveries ON id = newest",
        values,
    )
    return [Backlog(*row[1:]) for row in rows]


def prune(db: sqlite3.Connection, *, keep: int, max_age: float) -> int:
    """Forget finished rows past either bound, and return how many.

    Failed rows have a count of their own, so that a busy, healthy notifier cannot push them out.
    """
    removed = 0
    for states in ("'delivered', 'superseded', 'discarded'", "'failed'"):
        removed += db.execute(
            f"DELETE FROM deliveries WHERE state IN ({states}) AND (due < ? OR id <= "
            f"(SELECT id FROM deliveries WHERE state IN ({states}) "
            "ORDER BY id DESC LIMIT 1 OFFSET ?))",
            (time.time() - max_age, keep),
        ).rowcount
    return removed


def add(db: sqlite3.Connection, entry: OutboxEntry) -> None:
    if entry.topic is not None:
        db.execute(
            "UPDATE deliveries SET state = 'superseded' "
            "WHERE topic = ? AND +state IN ('pending', 'failed', 'discarded')",
            (entry.topic,),
        )
    now = time.time()
    db.execute(
        f"INSERT INTO deliveries ({', '.join(_ADDED)}, state, created, due, expires) "
        f"VALUES ({'?, ' * len(_ADDED)} 'pending', ?, ?, ?)",
        (*(getattr(entry, column) for column in _ADDED), now, now, now + PATIENCE),
    )


def of_topic(db: sqlite3.Connection, topic: str) -> list[OutboxEntry]:
    """The latest few, newest first."""
    rows = db.execute(f"{_ENTRIES} WHERE topic = ? ORDER BY id DESC LIMIT 30", (topic,))
    return [OutboxEntry(*row) for row in rows]


def next_in_line(db: sqlite3.Connection) -> list[OutboxEntry]:
    """The oldest pending row of each endpoint. A GROUP BY would read the whole backlog."""
    pending = "FROM deliveries INDEXED BY deliveries_in_line WHERE state = 'pending'"
    oldest = f"""
        WITH RECURSIVE endpoints (name) AS (
            SELECT min(endpoint) {pending} UNION ALL
            SELECT (SELECT min(endpoint) {pending} AND endpoint > name) FROM endpoints
            WHERE name IS NOT NULL
        ) SELECT (SELECT min(id) {pending} AND endpoint = name) FROM endpoints"""
    return [OutboxEntry(*row) for row in db.execute(f"{_ENTRIES} WHERE id IN ({oldest})")]


def note_attempt(
    db: sqlite3.Connection, entry: OutboxEntry, state: str, error: str | None, delay: float = 0
) -> None:
    """If the row was superseded or discarded while being sent, only a delivery changes it."""
    db.execute(
        "UPDATE deliveries SET state = ?1, error = ?2, due = ?3, attempts = attempts + 1 "
        "WHERE id = ?4 AND (state = 'pending' OR ?1 = 'delivered')",
        (state, error, time.time() + delay, entry.id),
    )


def give_up(db: sqlite3.Connection, entry: OutboxEntry, error: str) -> None:
    """Fail a row, and those that have expired while they waited behind it."""
    note_attempt(db, entry, "failed", error)
    db.execute(
        "UPDATE deliveries SET state = 'failed', error = ?1, due = ?2 "
        "WHERE state = 'pending' AND endpoint = ?3 AND expires <= ?2",
        (error, time.time(), entry.endpoint),
    )


def replayable(db: sqlite3.Connection, chosen: Selection) -> list[OutboxEntry]:
    """Those that failed. A discarded row comes back only when it is asked for by its id."""
    where, values = chosen.sql()
    states = "'failed', 'discarded'" if chosen.id else "'failed'"
    rows = db.execute(f"{_ENTRIES} WHERE state IN ({states}) AND {where}", values)
    return [OutboxEntry(*row) for row in rows]


def requeue(db: sqlite3.Connection, entry: OutboxEntry) -> None:
    db.execute(
        "UPDATE deliveries SET state = 'pending', attempts = 0, due = ?1, expires = ?1 + ?2 "
        "WHERE id = ?3",
        (time.time(), PATIENCE, entry.id),
    )


def discard(db: sqlite3.Connection, chosen: Selection, reason: str | None = None) -> int:
    """Give up those that are pending or failed, and return how many."""
    where, values = chosen.sql()
    return db.execute(
        "UPDATE deliveries SET state = 'discarded', due = ?, error = coalesce(?, error) "
        f"WHERE {_UNDELIVERED} AND {where}",
        (time.time(), reason, *values),
    ).rowcount


def readdress(db: sqlite3.Connection, chosen: Selection, endpoint: str, reason: str) -> None:
    """Fail those that are pending, and have a replay send all to another endpoint."""
    where, values = chosen.sql()
    db.execute(
        "UPDATE deliveries SET state = 'failed', endpoint = ?, "
        "error = CASE state WHEN 'pending' THEN ? ELSE error END "
        f"WHERE {_UNDELIVERED} AND {where}",
        (endpoint, reason, *values),
    )
