"""The real server around a real engine, in the test's own event loop. No watcher runs."""

import os
from contextlib import AsyncExitStack

import aiohttp
import pytest

from agent.model import AbiStatus, Run, State
from agent.pipeline.recorder import Checkpoint, Record
from agent.plan.configuration import load_config
from agent.process.environment import OWNER
from agent.runs.engine import Engine
from agent.web.server import serving
from tests.support.project import Project

TOKEN = "a-token-for-tests"
READ_TOKEN = "one-that-only-reads"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Site:
    def __init__(self, project, engine):
        self.project, self.engine = project, engine
        self.woken, self.casualties = [], []
        self.url = self.http = None

    def wake(self, project):
        self.woken.append(project)

    def dead(self):
        return self.casualties

    async def ask(self, method, path, **options):
        """The response, with its `body` read."""
        async with self.http.request(method, path, allow_redirects=False, **options) as response:
            response.body = await response.read()
        return response

    async def status(self, method, path, **options):
        return (await self.ask(method, path, **options)).status

    async def get(self, path):
        response = await self.ask("GET", path, headers=BEARER)
        assert response.ok, response.body
        return await response.json() if "json" in response.content_type else response.body.decode()

    async def post(self, path, **body):
        response = await self.ask("POST", path, headers=BEARER, json=body)
        assert response.ok, response.body
        return await response.json()

    async def trigger(self, **body):
        return (await self.post("/api/projects/tiny/trigger", **body))[0]["id"]

    async def ended(self, run_id):
        await self.engine.dispatcher.wait(run_id)
        return await self.get(f"/api/runs/{run_id}")

    def remember(self, run_id, ref="refs/heads/main", state=State.SUCCEEDED, **fields):
        """Put a run into the history without building it."""
        run = Run(run_id, "tiny", "default", ref, "c" * 40, fields.pop("subject", ""), state)
        vars(run).update({"abis": {"x86_64": AbiStatus(state)}} | fields)
        self.engine.journal.save(Record(run, Checkpoint("key", main=ref == "refs/heads/main")))
        return run


@pytest.fixture
async def serve(tmp_path, monkeypatch):
    monkeypatch.setenv(OWNER, os.environ.get(OWNER, ""))  # an engine sets it
    async with AsyncExitStack() as stack:

        async def start(server="", workers=None, **config):
            project = Project(tmp_path, server=f'token = "{TOKEN}"\n{server}', **config)
            opening = Engine.open(load_config(project.config), "run")
            site = Site(project, await stack.enter_async_context(opening))
            site.url = await stack.enter_async_context(serving(site, workers))
            site.http = await stack.enter_async_context(aiohttp.ClientSession(site.url))
            return site

        yield start


@pytest.fixture
async def site(serve):
    return await serve()
