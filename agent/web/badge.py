"""A variant's last outcome, as an image for a README."""

from html import escape

from aiohttp import web

from agent.model import Run, State
from agent.runs.engine import Engine
from agent.runs.standings import Standing
from agent.web.api import ref_candidates
from agent.web.control import Arguments, engine_of, query_of, variant_of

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
    outcome = await _outcome(engine_of(request), project, variant, ref)
    label = project if variant == "default" else f"{project}/{variant}"
    return web.Response(text=_draw(label, *_LOOKS[outcome]), content_type="image/svg+xml")


async def _outcome(engine: Engine, project: str, variant: str, ref: str | None) -> State | None:
    standings = engine.standings
    if not ref:
        lanes = standings.speaking_for(project, variant)
        verdict = standings.lanes[lanes[0]].verdict if lanes else None
        return verdict.state if verdict else None
    for each in filter(None, ref_candidates(ref)):
        if verdict := standings.lanes.get((project, variant, each), Standing()).verdict:
            return verdict.state
        # A commit has no standing, and neither has a ref that is gone.
        if state := await engine.journal.last_outcome(Run(2**62, project, variant, each, "", "")):
            return state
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
