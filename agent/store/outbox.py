"""The `deliveries` table: one row per event and notifier.

A row is `pending`, then `delivered`, `failed` (until it is replayed) or `superseded` (a commit
status that a newer one overtook). Times are Unix seconds in the table, ISO 8601 outside it.
"""

import sqlite3
import time
from dataclasses import dataclass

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


_ISO = "strftime('%Y-%m-%dT%H:%M:%fZ', {}, 'unixepoch')"
_ADDED = ("event_id", "endpoint", "label", "project", "run_id", "type", "topic", "document")
_ENTRIES = f"SELECT {', '.join(_ADDED)}, id, attempts, expires FROM deliveries"


def listing(
    db: sqlite3.Connection,
    *,
    run_id: int | None = None,
    state: str | None = None,
    limit: int = 100,
) -> list[Delivery]:
    """The newest first."""
    # The plus keeps SQLite from preferring the index of states to that of runs.
    filters = {"run_id": run_id, "state" if run_id is None else "+state": state}
    given = {column: value for column, value in filters.items() if value is not None}
    where = " AND ".join(f"{column} = ?" for column in given) or "1"
    rows = db.execute(
        "SELECT id, event_id, label, project, run_id, type, state, attempts, "
        f"{_ISO.format('created')}, CASE state WHEN 'pending' THEN {_ISO.format('due')} END, error "
        "FROM deliveries WHERE id IN "
        f"(SELECT id FROM deliveries WHERE {where} ORDER BY id DESC LIMIT ?) ORDER BY id DESC",
        (*given.values(), limit),
    )
    return [Delivery(*row) for row in rows]


def counts(db: sqlite3.Connection) -> dict[str, int]:
    query = "SELECT count(*) FROM deliveries WHERE state = ?"
    return {state: db.execute(query, (state,)).fetchone()[0] for state in ("pending", "failed")}


def prune(db: sqlite3.Connection, *, keep: int, max_age: float) -> int:
    """Forget finished rows past either bound, and return how many.

    Failed rows have a count of their own, so that a busy, healthy notifier cannot push them out.
    """
    removed = 0
    for states in ("'delivered', 'superseded'", "'failed'"):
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
            "WHERE topic = ? AND +state IN ('pending', 'failed')",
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
    """If the row was superseded while it was being sent, only a delivery changes its state."""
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


def failed(db: sqlite3.Connection, delivery_id: int | None) -> list[OutboxEntry]:
    query = f"{_ENTRIES} WHERE state = 'failed' AND (?1 IS NULL OR id = ?1)"
    return [OutboxEntry(*row) for row in db.execute(query, (delivery_id,))]


def requeue(db: sqlite3.Connection, entry: OutboxEntry, endpoint: str) -> None:
    db.execute(
        "UPDATE deliveries SET state = 'pending', endpoint = ?1, attempts = 0, due = ?2, "
        "expires = ?2 + ?3 WHERE id = ?4",
        (endpoint, time.time(), PATIENCE, entry.id),
    )
