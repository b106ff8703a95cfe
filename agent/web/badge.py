"""A variant's last outcome, as an image for a README."""

from html import escape
from sqlite3 import Connection

from aiohttp import web

from agent.model import State
from agent.web.api import ref_candidates
from agent.web.control import Arguments, engine_of, query_of, variant_of
from agent.web.status import main_ref, newest

routes = web.RouteTableDef()
_LOOKS = {
    State.SUCCEEDED: ("passing", "#1a7f37"),
    State.FAILED: ("failing", "#cf222e"),
    None: ("unknown", "#6e7781"),
}


class BadgeQuery(Arguments, extra="ignore"):  # image proxies add parameters of their own
    ref: str | None = None
    """Default: the main branch."""


@routes.get("/badge/{project}/{variant}.svg")
async def badge(request: web.Request) -> web.Response:
    project, variant = variant_of(request)
    ref = query_of(request, BadgeQuery).ref
    outcome = await engine_of(request).database.call(_outcome, project, variant, ref)
    label = project if variant == "default" else f"{project}/{variant}"
    return web.Response(text=_draw(label, *_LOOKS[outcome]), content_type="image/svg+xml")


def _outcome(db: Connection, project: str, variant: str, ref: str | None) -> State | None:
    for each in ref_candidates(ref or main_ref(db, project, variant)):
        for run in newest(db, project, variant, (State.SUCCEEDED, State.FAILED), each):
            return run.state
    return None


def _draw(label: str, word: str, colour: str) -> str:
    left, right = (round(6.6 * len(text)) + 14 for text in (label, word))
    label = escape(label)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>{label}: {word}</title>"
        f'<clipPath id="round"><rect width="{left + right}" height="20" rx="3"/></clipPath>'
        f'<g clip-path="url(#round)"><rect width="{left}" height="20" fill="#444d56"/>'
        f'<rect x="{left}" width="{right}" height="20" fill="{colour}"/></g>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<text x="7" y="14" textLength="{left - 14}">{label}</text>'
        f'<text x="{left + 7}" y="14" textLength="{right - 14}">{word}</text></g></svg>'
    )
