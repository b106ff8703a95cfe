"""GET /buildid/<id>/debuginfo."""

import asyncio
import os
import random
import zipfile
from pathlib import Path
from unittest.mock import Mock

import aiohttp
import pytest

from agent.web import debuginfod
from tests.support.machine import need, sh
from tests.trace.crashing import PARAMS, SOURCE, build_id_of, crash, library_of
from tests.web.conftest import BEARER, TOKEN


@pytest.fixture
async def site(serve):
    """One that needs a token for reading, with one publication."""
    site = await serve('public_url = "https://ci.example.org"', files={"tiny.c": SOURCE})
    site.project.settings(build_params=PARAMS)
    site.run = (await site.engine.journal.record(await site.trigger())).run
    await site.engine.dispatcher.wait(site.run.id)
    site.build_id = build_id_of(library_of(site.run, site.project.root))
    return site


async def test_a_debug_file_is_served_whole_or_not_at_all(site):
    path = f"/buildid/{site.build_id}/debuginfo"
    (symbols,) = Path(site.run.artifact.path).parent.glob("*-debug-symbols.zip")
    with zipfile.ZipFile(symbols) as archive:
        debug = archive.read("x86_64/libtiny.so")
    assert await site.status("GET", path) == 401
    reply = await site.ask("GET", path, headers=BEARER)
    assert reply.body == debug
    assert reply.headers["X-Debuginfod-Size"] == str(len(debug))
    assert (await site.ask("HEAD", path, headers=BEARER)).content_length == len(debug)
    assert await site.status("GET", f"/buildid/{'ab' * 20}/debuginfo", headers=BEARER) == 404
    assert await site.status("GET", "/buildid/..%2Ftoken/debuginfo", headers=BEARER) == 400

    with zipfile.ZipFile(symbols, "w") as archive:
        archive.writestr("x86_64/libtiny.so", debug + random.Random(0).randbytes(2 << 20) + b"end!")
    symbols.write_bytes(symbols.read_bytes().replace(b"end!", b"END!"))
    with pytest.raises(aiohttp.ClientPayloadError):
        await site.ask("GET", path, headers=BEARER)


async def test_the_repository_is_read_again_only_after_a_change(site, monkeypatch):
    async def status(build_id):
        return await site.status("GET", f"/buildid/{build_id}/debuginfo", headers=BEARER)

    monkeypatch.setattr(debuginfod, "Catalogue", reading := Mock(wraps=debuginfod.Catalogue))
    assert [await status(site.build_id), await status("ab" * 20)] == [200, 404]
    assert reading.call_count == 1
    site.project.commit()
    run = (await site.engine.journal.record(await site.trigger())).run
    await site.engine.dispatcher.wait(run.id)
    assert await status(build_id_of(library_of(run, site.project.root))) == 200
    await site.engine.repository.prune(1, None, None)
    assert await status(site.build_id) == 404
    assert reading.call_count == 3


@pytest.mark.heavy
async def test_real_clients(site, tmp_path):
    crashed = crash(site.run, tmp_path / "phone")
    url = site.url.replace("//", f"//reader:{TOKEN}@")

    async def client(program, *args):
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(tmp_path / program)}
        env |= {"no_proxy": "127.0.0.1"}
        return await asyncio.to_thread(sh, need(program), *args, env=os.environ | env)

    fetched = await client("debuginfod-find", "debuginfo", crashed.library)
    assert "tiny.c:2" in sh("llvm-symbolizer", f"--obj={fetched}", hex(crashed.pcs[0]))
    enable, ask = "set debuginfod enabled on", f"info line *{crashed.pcs[1]}"
    said = await client("gdb", "-nx", "-batch", "-iex", enable, "-ex", ask, crashed.library)
    assert 'Line 8 of "tiny.c"' in said.replace("./", "")
