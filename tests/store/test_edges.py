import os

import pytest

from agent.model import Run
from agent.store import notes, runs
from agent.store.cache import Cache
from agent.store.database import Database


def test_using_an_entry_renews_it(tmp_path):
    (cache := Cache(tmp_path)).write("kind", "key", b"content")
    paths = (tmp_path / "kind/key", cache.get("kind", "key"))
    for path in paths:
        os.utime(path, (0, 0))
    cache.get("kind", "key")
    assert all(path.stat().st_mtime > 0 for path in paths)


@pytest.fixture
async def database(tmp_path):
    database = await Database.open(tmp_path / "db")
    yield database
    await database.close()


async def test_a_run_that_names_a_file_in_another_encoding_can_be_read(database):
    run = Run(1, "p", "v", "r", "c", "s", error=os.fsdecode(b"caf\xe9.c"))
    await database.call(runs.save, run.to_json())
    assert await database.call(runs.get, 1) == run


async def test_an_id_too_large_for_sqlite_names_no_run(database):
    assert await database.call(runs.get, 2**63) is None


async def test_a_project_reads_only_its_own_notes(database):
    for key in ("a/default", "b/default", "c/default"):
        await database.call(notes.put, "kind", key, key)
    assert await database.call(notes.every, "kind", "b/") == {"default": "b/default"}
