"""Reading runs, and controlling the daemon."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from aiohttp import web
from pydantic import Field
from pydantic_core import PydanticSerializationError

from agent.model import Run, State, pull_request_refs
from agent.pipeline.findings import in_full
from agent.runs import republishing
from agent.store import runs
from agent.store.documents import adapter
from agent.web.branches import branches_of
from agent.web.control import (
    CONTROL,
    RUN_ID,
    Arguments,
    Refusal,
    body_of,
    engine_of,
    prefix_of,
    project_of,
    query_of,
    reply,
    run_of,
)
from agent.web.status import Status, status_of

routes = web.RouteTableDef()
Id = Annotated[int, Field(ge=1, lt=2**63)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Name = Annotated[str, Field(min_length=1)]


class RunQuery(Arguments):
    project: Name | None = None
    variant: Name | None = None
    ref: Name | None = None
    """A branch or a tag, with or without `refs/...`."""
    search: Name | None = None
    """A ref, a version or the start of a commit's id, in any case. If no run has that, any part
    of a ref, of coordinates or of a commit's subject."""
    state: State | None = None
    before: Id | None = None
    """Only runs with a lower id."""
    limit: Limit = runs.PAGE


class Trigger(Arguments):
    variant: Name | None = None
    variants: tuple[Name, ...] = ()
    """With neither this nor `variant`, all are built."""
    ref: Name | None = None
    """A branch, tag or commit. Default: the main branch."""
    clean: bool = False
    """Build from nothing, and from no cache."""


class Dismissal(Arguments):
    ref: Name
    """A tag, or a pull request as `pr-N`."""


@dataclass(frozen=True)
class Health:
    ok: bool
    dead: list[str]


@dataclass(frozen=True)
class Paused:
    paused: bool


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    dead = request.app[CONTROL].dead()
    return reply(Health(not dead, dead), 503 if dead else 200)


@routes.get("/api/status")
async def status(request: web.Request) -> web.Response:
    found = await status_of(request.app[CONTROL])
    try:  # three times as fast, which counts when the queue is long
        body = adapter(Status).dump_json(found, warnings=False)
    except PydanticSerializationError:  # for a file name that is not UTF-8
        return reply(found)
    return web.Response(body=body, content_type="application/json", charset="utf-8")


async def page_of_runs(request: web.Request, query: RunQuery) -> tuple[list[Run], int | None]:
    """The runs, and the `before` of the next page if there is one."""
    found: list[Run] = []
    for ref in ref_candidates(query.ref):
        filters = query.model_dump() | {"ref": ref, "limit": query.limit + 1}
        found += await engine_of(request).journal.listing(**filters)
    page = sorted(found, key=lambda run: -run.id)[: query.limit]
    return page, page[-1].id if len(found) > len(page) else None


def ref_candidates(ref: str | None) -> list[str | None]:
    if ref is None or ref.startswith("refs/"):
        return [ref]
    return [f"refs/heads/{ref}", f"refs/tags/{ref}", ref, *pull_request_refs(ref)]


@routes.get("/api/runs")
async def listing(request: web.Request) -> web.Response:
    page, before = await page_of_runs(request, query_of(request, RunQuery))
    response = reply(page)
    if before:
        following = request.rel_url.update_query(before=before)
        response.headers["Link"] = f'<{prefix_of(request)}{following}>; rel="next"'
    return response


@routes.get(f"/api/runs/{RUN_ID}")
async def one(request: web.Request) -> web.Response:
    return reply(await run_of(request))


@routes.get(f"/api/runs/{RUN_ID}/findings")
async def all_findings(request: web.Request) -> web.Response:
    run = await run_of(request)
    return reply(await asyncio.to_thread(in_full, run, engine_of(request).state.run(run.id)))


@routes.get(f"/api/runs/{RUN_ID}/refused.aar")
async def refused(request: web.Request) -> web.FileResponse:
    run = await run_of(request)
    if not (run.refused and Path(run.refused).is_file()):
        raise Refusal(404, f"No refused AAR is kept for run {run.id}.")
    return web.FileResponse(run.refused, headers={"Content-Type": "application/octet-stream"})


@routes.post("/api/projects/{project}/trigger")
async def trigger(request: web.Request) -> web.Response:
    project, asked = project_of(request), await body_of(request, Trigger)
    variants = [*filter(None, [asked.variant]), *asked.variants]
    queued = await engine_of(request).trigger(project.name, variants, asked.ref, asked.clean)
    return reply(queued, 202)


@routes.post(f"/api/runs/{RUN_ID}/cancel")
async def cancel(request: web.Request) -> web.Response:
    run = await run_of(request)
    if run.state in (State.SUCCEEDED, State.FAILED):
        raise Refusal(409, f"Run {run.id} has already {run.state}, so there is nothing to cancel.")
    engine_of(request).dispatcher.cancel(run.id)
    return reply(run, 200 if run.state.final else 202)


@routes.post(f"/api/runs/{RUN_ID}/republish")
async def republish(request: web.Request) -> web.Response:
    return reply(await republishing.republish(engine_of(request), (await run_of(request)).id))


@routes.post("/api/projects/{project}/dismiss")
async def dismiss(request: web.Request) -> web.Response:
    engine, project = engine_of(request), project_of(request).name
    refs = ref_candidates((await body_of(request, Dismissal)).ref)
    shown = [b for b in branches_of(engine) if b.project == project and b.can_be_dismissed]
    if not (branch := next((each for each in shown if each.ref in refs), None)):
        known = ", ".join(each.name for each in shown) or "none"
        raise Refusal(404, f"That is no failed release or pull request. {project} has: {known}.")
    engine.standings.dismiss(project, branch.ref)
    return reply(Dismissal(ref=branch.ref).model_dump())


@routes.post("/api/pause")
@routes.post("/api/resume")
async def pause_or_resume(request: web.Request) -> web.Response:
    paused = request.path == "/api/pause"
    engine_of(request).dispatcher.set_paused(paused)
    return reply(Paused(paused))
