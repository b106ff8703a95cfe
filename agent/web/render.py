"""Templates. Jinja2 is loaded by the first page, so that an unwatched daemon stays small."""

import asyncio
from functools import cache
from typing import TYPE_CHECKING

from aiohttp import web

from agent import __version__
from agent.model import now, seconds_between
from agent.process.diagnostics import INDENT
from agent.units import format_duration, format_size
from agent.web import progress
from agent.web.access import reading_is_open
from agent.web.control import engine_of, prefix_of

if TYPE_CHECKING:
    from jinja2 import Environment


async def page(
    request: web.Request, name: str, code: int = 200, /, **values: object
) -> web.Response:
    engine = engine_of(request)
    template = await asyncio.to_thread(lambda: _environment().get_template(f"{name}.html"))
    text = template.render(
        root=prefix_of(request),
        origin=(engine.config.server.public_url or f"http://{request.host}").rstrip("/"),
        open=reading_is_open(engine.config.server),
        paused=engine.dispatcher.paused,
        **values,
    )
    return web.Response(
        body=text.encode(errors="replace"), status=code, content_type="text/html", charset="utf-8"
    )


def _duration(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 0.1 else format_duration(seconds)


def _ago(moment: str) -> str:
    seconds = seconds_between(moment, now())
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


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
    environment.tests["quoted"] = lambda line: line.startswith(INDENT)
    environment.globals |= {"version": __version__, "progress_of": progress.of_abi}
    for name in environment.list_templates():  # compiled here, and not by a render on the loop
        environment.get_template(name)
    return environment
