"""Templates. Jinja2 is loaded by the first page, so that an unwatched daemon stays small."""

import asyncio
import math
from functools import cache
from typing import TYPE_CHECKING

from aiohttp import web

from agent import __version__, redact
from agent.model import now, seconds_between
from agent.process.diagnostics import INDENT
from agent.units import format_duration, format_size
from agent.web import progress
from agent.web.access import ACCESS, reading_is_open
from agent.web.control import engine_of, prefix_of

if TYPE_CHECKING:
    from jinja2 import Environment


def is_browser(request: web.Request) -> bool:
    return request.headers.get("User-Agent", "").startswith("Mozilla/")


def wants_page(request: web.Request) -> bool:
    """Java's HTTP client accepts HTML too, so that alone does not tell a person from a tool."""
    return is_browser(request) and "text/html" in request.headers.get("Accept", "")


async def page(
    request: web.Request, name: str, code: int = 200, /, **values: object
) -> web.Response:
    engine, access = engine_of(request), request.app[ACCESS]
    public_url = redact.without_credentials(engine.config.server.public_url or "")
    text = await asyncio.to_thread(
        _render,
        name,
        root=prefix_of(request),
        origin=(public_url or f"http://{request.host}").rstrip("/"),
        open=reading_is_open(engine.config.server),
        signed_in=access.session_of(request) is not None,
        sign_out_mark=access.sign_out_mark,
        paused=engine.dispatcher.paused,
        **values,
    )
    return web.Response(
        body=text.encode(errors="replace"), status=code, content_type="text/html", charset="utf-8"
    )


def _render(name: str, /, **values: object) -> str:
    """Blocks: an overview of hundreds of branches takes a tenth of a second."""
    return _environment().get_template(f"{name}.html").render(**values)


def _duration(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 0.1 else format_duration(seconds)


def _ago(moment: str) -> str:
    seconds = seconds_between(moment, now())
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def _until(moment: str) -> str:
    seconds = math.ceil(seconds_between(now(), moment))
    if seconds <= 0:
        return "being made now"
    return f"in {seconds} s" if seconds < 60 else f"in {format_duration(seconds)}"


@cache
def _environment() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agent.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"size": format_size, "duration": _duration, "ago": _ago}
    environment.filters["until"] = _until
    environment.tests["quoted"] = lambda line: line.startswith(INDENT)
    environment.globals |= {"version": __version__, "progress_of": progress.of_abi}
    return environment
