"""The HTTP server's life, and what holds for every request."""

import asyncio
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import unquote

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
    overview,
    pages,
    releases,
)
from agent.web.access import ACCESS, Access, reading_is_open
from agent.web.control import CLOSING, CONTROL, Control, Failure, Refusal, prefix_of, reply
from agent.web.render import is_browser, page, wants_page

_API = (api, deliveries, logs, events, hooks, maven, debuginfod, badge, metrics, openapi)
_VIEWS = (account, overview, pages, releases)
ROUTES = [route for part in (*_API, *_VIEWS) for route in part.routes]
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
    await app[ACCESS].sessions.load()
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
        _redirect_from_prefix(request)
        access = request.app[ACCESS]
        access.check(request)
        reader = access.session_of(request) if request.method == "GET" else None
        with access.sessions.replying(reader, request.transport):
            return await handler(request)
    except Refusal as refusal:
        return await _refuse(request, refusal.status, str(refusal))
    except web.HTTPNotFound:
        return await _refuse(request, 404, "There is nothing at this address.")
    except ConnectionError:  # the client left, so nobody reads this
        return web.Response(status=400)
    except (AgentError, OSError, sqlite3.Error) as error:
        return await _refuse(request, 400 if isinstance(error, UsageError) else 503, str(error))


def _redirect_from_prefix(request: web.Request) -> None:
    """Make the page's links, which have the path of `public_url`, work without the proxy too.

    Links cannot just leave that path out at the daemon's own address: by default, nginx forwards
    requests with no sign that they came through it.
    """
    prefix = prefix_of(request)
    if prefix and isinstance(request.match_info.http_exception, web.HTTPNotFound):
        segments, depth = request.rel_url.raw_path.split("/"), prefix.count("/") + 1
        if unquote("/".join(segments[:depth])) == unquote(prefix):
            rest = "/".join(segments[depth:]).lstrip("/\\")  # `//name` would be another host
            query = request.rel_url.raw_query_string
            raise web.HTTPTemporaryRedirect(f"/{rest}?{query}" if query else f"/{rest}")


async def _refuse(request: web.Request, status: int, message: str) -> web.Response:
    if status != 403 and wants_page(request):
        response = await page(request, "refusal", status, code=status, message=redact.mask(message))
    else:
        response = reply(Failure(redact.mask(message)), status)
    if status == 401:
        # Gradle and Maven wait to be asked for Basic; a browser would put a dialog over the page.
        is_tool = request.path.startswith("/maven") or not is_browser(request)
        basic = is_tool and request.method != "POST" and not wants_page(request)
        response.headers["WWW-Authenticate"] = f'{"Basic" if basic else "Bearer"} realm="aar-agent"'
    return response


def _limit_stalls(request: web.Request) -> None:
    """Have the kernel drop a client that takes no bytes, whichever route is writing to it."""
    connection = request.get_extra_info("socket")
    if connection:
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALL_MS)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    is_open = reading_is_open(request.config_dict[CONTROL].engine.config.server)
    if not (is_open or request.path.startswith("/static/")):
        # With `no-cache`, the Back button would still show the page after a sign-out.
        response.headers.setdefault("Cache-Control", "no-store")
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
