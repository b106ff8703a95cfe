"""Small JSON documents by kind and key, for `Database.call`."""

import json
from sqlite3 import Connection
from typing import Any


def get(db: Connection, kind: str, key: str) -> Any:
    row = db.execute(
        "SELECT document FROM notes WHERE kind = ? AND key = ?", (kind, key)
    ).fetchone()
    return json.loads(row[0]) if row else None


def every(db: Connection, kind: str, prefix: str = "") -> dict[str, Any]:
    """The documents whose keys start with `prefix`, by the rest of their keys."""
    rows = db.execute(
        "SELECT key, document FROM notes WHERE kind = ? AND key >= ? AND key < ?",
        (kind, prefix, prefix + "\U0010ffff"),
    )
    return {key.removeprefix(prefix): json.loads(document) for key, document in rows}


def keys(db: Connection, kind: str) -> list[str]:
    return [row[0] for row in db.execute("SELECT key FROM notes WHERE kind = ?", (kind,))]


def put(db: Connection, kind: str, key: str, document: Any) -> None:
    db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", (kind, key, json.dumps(document)))


def drop(db: Connection, kind: str, key: str) -> None:
    db.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind, key))


def is_first_time(db: Connection, name: str) -> bool:
    """True once for each state folder, provided that the transaction commits."""
    return bool(db.execute("INSERT OR IGNORE INTO notes VALUES ('once', ?, '1')", (name,)).rowcount)
