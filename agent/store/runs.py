"""The runs table, for `Database.call`. Only a search reads more rows than it returns."""

import json
from collections.abc import Iterator, Set
from sqlite3 import Connection
from typing import Any

from pydantic import ValidationError

from agent.model import Run, State
from agent.store.documents import adapter

PAGE = 100
_COORDINATES = "lower(ifnull(json_extract(document, '$.artifact.coordinates'), ''))"
_IS_NAMED = f"""(
    lower(ref) IN (lower(:words), 'refs/heads/' || lower(:words))
    OR lower(ref) IN ('refs/tags/' || lower(:words), 'refs/tags/v' || lower(:words))
    OR 'pr-' || json_extract(document, '$.pull_request') = lower(:words)
    OR substr({_COORDINATES}, -1 - length(:words)) = ':' || lower(:words)
    OR length(:words) > 3 AND instr(json_extract(document, '$.commit'), lower(:words)) = 1
)"""
_MENTIONS = f"""mentions(
    CAST(ref || ' ' || json_extract(document, '$.subject') || ' ' || {_COORDINATES} AS BLOB), :words
)"""


def next_id(db: Connection) -> int:
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'runs'").fetchone()
    return int(row[0]) + 1 if row else 1


def save(db: Connection, run: dict[str, Any]) -> None:
    """`run` is the JSON form, which the caller makes while nothing else can change the run."""
    db.execute(
        "INSERT INTO runs VALUES (:id, :project, :variant, :ref, :state, :queued_at, :document)"
        " ON CONFLICT (id) DO UPDATE SET state = excluded.state, document = excluded.document",
        run | {"document": json.dumps(run, separators=(",", ":"))},
    )


def _parse(document: str) -> Run:
    try:
        return adapter(Run).validate_json(document)
    except ValidationError:  # the quick parser refuses a file name that is not UTF-8
        return adapter(Run).validate_python(json.loads(document))


def get(db: Connection, run_id: int) -> Run | None:
    if not 0 < run_id < 2**63:
        return None
    row = db.execute("SELECT document FROM runs WHERE id = ?", (run_id,)).fetchone()
    return _parse(row[0]) if row else None


def listing(
    db: Connection,
    *,
    project: str | None = None,
    variant: str | None = None,
    ref: str | None = None,
    state: State | None = None,
    before: int | None = None,
    limit: int = PAGE,
    search: str | None = None,
) -> list[Run]:
    """Newest first. `before` is the id at which the previous page ended."""
    # The + keeps SQLite off the index of states where a narrower one applies.
    tests = {"project =": project, "variant =": variant, "ref =": ref, "id <": before}
    tests["+state =" if ref or (variant and not project) else "state ="] = state
    given = {test: value for test, value in tests.items() if value is not None}
    names = {f"v{index}": value for index, value in enumerate(given.values())}
    where = [f"{test} :{name}" for test, name in zip(given, names, strict=True)]
    if search and (words := search.strip()):
        names["words"] = words
        db.create_function("mentions", 2, _mentions)
        on_any_page = [*(test for test in where if not test.startswith("id <")), _IS_NAMED]
        exact = db.execute(f"SELECT 1 FROM runs WHERE {' AND '.join(on_any_page)} LIMIT 1", names)
        where.append(_IS_NAMED if exact.fetchone() else _MENTIONS)
    query = f"SELECT document FROM runs WHERE {' AND '.join(where) or 1} ORDER BY id DESC LIMIT :n"
    return [_parse(row[0]) for row in db.execute(query, names | {"n": limit})]


def _mentions(text: bytes, words: str) -> bool:
    """SQLite itself knows the case of ASCII letters only."""
    return words.casefold() in text.decode(errors="replace").casefold()


def ended(db: Connection, refs: str = "*") -> Iterator[Run]:
    """Oldest first. This reads the whole table."""
    query = "SELECT document FROM runs WHERE ref GLOB ? AND state NOT IN ('queued', 'running')"
    return (_parse(row[0]) for row in db.execute(f"{query} ORDER BY id", (refs,)))


def unfinished(db: Connection) -> list[Run]:
    """Oldest first."""
    query = "SELECT document FROM runs WHERE state IN ('queued', 'running')"
    return sorted((_parse(row[0]) for row in db.execute(query)), key=lambda run: run.id)


def last_outcome(db: Connection, run: Run) -> State | None:
    """How the last run before this one of the same ref and variant succeeded or failed."""
    row = db.execute(
        "SELECT state FROM runs WHERE ref = ? AND project = ? AND variant = ? AND id < ?"
        " AND +state IN ('succeeded', 'failed') ORDER BY id DESC LIMIT 1",
        (run.ref, run.project, run.variant, run.id),
    ).fetchone()
    return State(row[0]) if row else None


def publisher_of(db: Connection, file_name: str) -> Run | None:
    """The first run that published an AAR or a JAR of that name. This reads the whole table."""
    query = "SELECT document FROM runs WHERE instr(document, ?) ORDER BY id"
    mentions = (_parse(row[0]) for row in db.execute(query, (file_name,)))
    return next((r for r in mentions for a in r.artifacts if a.path.endswith(file_name)), None)


def prune(
    db: Connection, keep: int, oldest: str, most: int = 1000, spared: Set[int] = frozenset()
) -> list[int]:
    """Delete up to `most` runs that ended before the last `keep` did, or before `oldest`."""
    ended = "json_extract(document, '$.finished_at')"  # as the index has it
    beyond = (
        f"SELECT id FROM runs WHERE {ended} > '' ORDER BY {ended} DESC, id DESC LIMIT ? OFFSET ?"
    )
    too_old = f"SELECT id FROM runs WHERE {ended} < ? LIMIT ?"
    most += len(spared)
    rows = [*db.execute(beyond, (most, keep)), *db.execute(too_old, (oldest, most))]
    ids = sorted({row[0] for row in rows} - spared)
    db.executemany("DELETE FROM runs WHERE id = ?", [(i,) for i in ids])
    return ids


def exists(db: Connection, run_id: int) -> bool:
    return db.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,)).fetchone() is not None
