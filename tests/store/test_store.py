import os
import sqlite3
import time
from contextlib import closing

import pytest

from agent.errors import StateError
from agent.model import Run, State
from agent.store import database, notes, retention, runs
from agent.store.database import Database
from agent.store.folder import StateFolder
from tests.support.machine import write


async def filled(path, count=300):
    def fill(db):
        for number in range(1, count + 1):
            state = State.RUNNING if number == 2 else State.SUCCEEDED
            run = Run(number, f"p{number % 2}", "v", "r", "c", "s", state)
            run.finished_at = None if number == 2 else "2020" if number == 1 else "2010"
            runs.save(db, run.to_json())

    db = await Database.open(path)
    await db.call(fill)
    return db


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


async def test_runs_are_paged_filtered_and_pruned(tmp_path):
    db = await filled(tmp_path / "db", 10)
    page = await db.call(runs.listing, project="p1", before=8, limit=2)
    assert [run.id for run in page] == [7, 5]
    assert await db.call(runs.prune, 7, "2000") == [3, 4]  # 1 ended last, and 2 is still running
    assert await db.call(runs.prune, 7, "2999") == [1, *range(5, 11)]
    assert await db.call(runs.next_id) == 11
    await db.close()


async def test_a_newer_format_is_refused_untouched(tmp_path):
    await (await filled(tmp_path / "db")).close()
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = contents(tmp_path)
    with pytest.raises(StateError, match=r"format 99.*Upgrade"):
        await Database.open(tmp_path / "db")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("offset", [0, 60_000])
async def test_a_corrupt_database_is_refused_untouched(tmp_path, offset):
    await (await filled(tmp_path / "db")).close()
    with (tmp_path / "db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 9000)
    os.utime(tmp_path / "db", (0, 0))
    before = contents(tmp_path)
    with pytest.raises(StateError, match="corrupt"):
        await Database.open(tmp_path / "db")
    assert contents(tmp_path) == before


async def test_a_migration_keeps_the_runs_and_a_failing_one_changes_nothing(tmp_path, monkeypatch):
    await (await filled(tmp_path / "db", 3)).close()
    step, known = "ALTER TABLE runs ADD COLUMN extra", database.MIGRATIONS
    monkeypatch.setattr(database, "MIGRATIONS", (*known, f"{step}; nonsense"))
    with pytest.raises(StateError, match="nonsense"):
        await Database.open(tmp_path / "db")
    monkeypatch.setattr(database, "MIGRATIONS", (*known, step))
    db = await Database.open(tmp_path / "db")
    assert len(await db.call(runs.listing)) == 3
    await db.close()


async def test_a_call_is_one_transaction(tmp_path):
    def half(db):
        notes.put(db, "kind", "key", 1)
        raise KeyError

    db = await Database.open(tmp_path / "db")
    with pytest.raises(KeyError):
        await db.call(half)
    assert await db.call(notes.every, "kind") == {}
    await db.close()


def test_the_token_is_private_and_lasts(tmp_path):
    assert StateFolder(tmp_path).token() == StateFolder(tmp_path).token()
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("max_bytes", "max_age", "needed", "left"),
    [(250, 999, 0, "ab"), (999, 15, 0, "a"), (0, 999, 35, "abc")],
)
def test_the_least_recently_used_go_first(tmp_path, max_bytes, max_age, needed, left):
    now = time.time()
    for age, name in enumerate("abcd", 1):
        os.utime(write(tmp_path, {name: "x" * 100}) / name, (now - 10 * age,) * 2)
    retention.trim(tmp_path.iterdir(), max_bytes, max_age, now - needed)
    assert "".join(sorted(contents(tmp_path))) == left


def test_somebody_elses_folder_is_not_taken_for_a_state_folder(tmp_path):
    write(tmp_path, {"cache/precious": ""})
    with pytest.raises(StateError, match="cache/ of its own"), StateFolder(tmp_path).held("run"):
        pass
