"""The HTTP server's life."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web

from agent.errors import UsageError
from agent.pipeline.engine import Engine


class Control(Protocol):
    """The daemon, as the routes see it."""

    engine: Engine

    def wake(self, project: str) -> None:
        """Have the project's source looked at now."""

    def dead(self) -> list[str]:
        """The parts that should be running and are not."""


@asynccontextmanager
async def serving(control: Control) -> AsyncIterator[str]:
    """Listen, and yield the URL at which this machine reaches the server."""
    engine, server = control.engine, control.engine.config.server

    async def health(_: web.Request) -> web.Response:
        dead = control.dead()
        return web.json_response({"ok": not dead, "dead": dead}, status=503 if dead else 200)

    async def runs(_: web.Request) -> web.Response:
        return web.json_response([run.to_json() for run in await engine.journal.listing()])

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/api/runs", runs)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, server.host, server.port).start()
        except OSError as error:
            raise UsageError(
                f"Cannot listen on {server.listen}: {error.strerror}. Change server.listen."
            ) from error
        yield f"http://{server.host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
