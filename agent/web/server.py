"""The HTTP server's life, and what holds for every request."""

import asyncio
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from agent import redact
from agent.errors import AgentError, UsageError
from agent.web import (
    account,
    api,
    badge,
    debuginfod,
    deliveries,
    events,
    hooks,
    logs,
    maven,
    metrics,
    openapi,
    pages,
)
from agent.web.access import ACCESS, Access
from agent.web.control import CLOSING, CONTROL, Control, Failure, Refusal, reply
from agent.web.render import page

_PARTS = (
    api,
    logs,
    events,
    hooks,
    maven,
    debuginfod,
    badge,
    metrics,
    openapi,
    pages,
    deliveries,
    account,
)
ROUTES = [route for part in _PARTS for route in part.routes]
_STALL_MS = 120_000
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_HEADERS = {
    "Cache-Control": "no-cache, private",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
}


@asynccontextmanager
async def serving(control: Control, workers: web.Application | None = None) -> AsyncIterator[str]:
    """Listen, and yield the URL at which this machine reaches the server.

    `workers` is mounted under /worker/, and has to authenticate its own requests.
    """
    server, listeners = control.engine.config.server, control.engine.journal.listeners
    app = _application(control)
    if workers is not None:
        app.add_subapp("/worker/", workers)
    ours = {app[events.BROADCAST].on_event, app[metrics.METRICS].on_event}
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=75)
    await runner.setup()
    listeners |= ours
    try:
        try:
            await web.TCPSite(runner, server.host, server.port).start()
        except OSError as error:
            raise UsageError(
                f"Cannot listen on {server.listen}: {error.strerror}. Change server.listen."
            ) from error
        host, port = runner.addresses[0][:2]
        host = _LOOPBACK.get(host, host)
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        listeners -= ours
        app[CLOSING].set()
        app[events.BROADCAST].wake_all()
        await runner.cleanup()


def _application(control: Control) -> web.Application:
    app = web.Application(middlewares=[_guard])
    app[CONTROL], app[ACCESS], app[CLOSING] = control, Access(control.engine), asyncio.Event()
    app[events.BROADCAST], app[metrics.METRICS] = events.Broadcast(), metrics.Metrics()
    redact.register(app[ACCESS].token)  # which also makes it, before any command looks for it
    app.on_response_prepare.append(_add_headers)
    app.add_routes(ROUTES)
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    _limit_stalls(request)
    if len(request.match_info.apps) > 1:  # the workers' application
        return await handler(request)
    try:
        request.app[ACCESS].check(request)
        return await handler(request)
    except Refusal as refusal:
        return await _refuse(request, refusal.status, str(refusal))
    except web.HTTPNotFound:
        return await _refuse(request, 404, "There is nothing at this address.")
    except ConnectionError:  # the client left, so nobody reads this
        return web.Response(status=400)
    except (AgentError, OSError, sqlite3.Error) as error:
        return await _refuse(request, 400 if isinstance(error, UsageError) else 503, str(error))


async def _refuse(request: web.Request, status: int, message: str) -> web.Response:
    browser = request.headers.get("User-Agent", "").startswith("Mozilla/")
    if browser and status != 403 and "text/html" in request.headers.get("Accept", ""):
        response = await page(request, "refusal", status, code=status, message=redact.mask(message))
    else:
        response = reply(Failure(redact.mask(message)), status)
    if status == 401:
        # Gradle and Maven wait to be asked for Basic; a browser would put a dialog over the page.
        basic = request.method != "POST" and (request.path.startswith("/maven") or not browser)
        response.headers["WWW-Authenticate"] = f'{"Basic" if basic else "Bearer"} realm="aar-agent"'
    return response


def _limit_stalls(request: web.Request) -> None:
    """Have the kernel drop a client that takes no bytes, whichever route is writing to it."""
    connection = request.get_extra_info("socket")
    if connection:
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALL_MS)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
