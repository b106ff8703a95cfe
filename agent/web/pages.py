"""The page. The server renders every view; its script only fetches one again when told to."""

import asyncio
from pathlib import Path

from aiohttp import web

from agent.model import State
from agent.pipeline.findings import in_full
from agent.runs.waiting import why_it_waits
from agent.web import progress
from agent.web.api import RunQuery, page_of_runs
from agent.web.control import (
    RUN_ID,
    Refusal,
    checked,
    engine_of,
    prefix_of,
    run_of,
    variant_of,
)
from agent.web.deliveries import deliveries_of
from agent.web.downloads import downloads_of
from agent.web.growth import growth_of
from agent.web.logs import failed_logs, log_to_show, logs_of
from agent.web.plots import plots_of
from agent.web.render import page

routes = web.RouteTableDef()
_HERE = Path(__file__).parent
_PAGE, _PLOTTED = 50, 60


@routes.get("/runs")
async def history(request: web.Request) -> web.Response:
    # A form sends its empty fields too.
    given = {k: v for k, v in request.query.items() if v and k in RunQuery.model_fields}
    if not given.get("ref", "refs/").startswith("refs/"):
        given.setdefault("search", given.pop("ref"))
    query = checked(RunQuery, {"limit": str(_PAGE)} | given)
    runs, before = await page_of_runs(request, query)
    catalog = engine_of(request).catalog.projects
    return await page(
        request,
        "runs",
        runs=runs,
        query=query,
        older=before and request.rel_url.update_query(before=before).raw_query_string,
        projects=list(catalog),
        variants=sorted({name for found in catalog.values() for name in found.valid}),
        states=list(State),
    )


@routes.get(f"/runs/{RUN_ID}")
async def one_run(request: web.Request) -> web.Response:
    engine, run = engine_of(request), await run_of(request)
    logs = logs_of(engine.state, run)
    expected = await engine.journal.recall("durations", f"{run.project}/{run.variant}")
    project = engine.config.project(run.project)
    return await page(
        request,
        "run",
        run=run,
        # Without the key, a pull request's ref would name a commit to be built as a trusted one.
        can_rebuild=project and (project.pull_requests or not run.pull_request),
        waiting=why_it_waits(engine, run) if run.state is State.QUEUED else None,
        expected=expected or {},
        timeline=progress.timeline(run),
        logs=logs,
        asked=(asked := request.query.get("log", "")),
        shown=log_to_show(run, logs, asked),
        failed_logs=failed_logs(run, logs),
        findings=await asyncio.to_thread(in_full, run, engine.state.run(run.id)),
        downloads=await asyncio.to_thread(downloads_of, engine.state, run),
        deliveries=await deliveries_of(engine, run),
    )


@routes.get("/trends")
async def first_trends(request: web.Request) -> web.Response:
    for project, variant in _variants(request):
        raise web.HTTPFound(f"{prefix_of(request)}/trends/{project}/{variant}")
    raise Refusal(404, "There is no usable variant yet. The overview says what is wrong.")


@routes.get("/trends/{project}/{variant}")
async def trends(request: web.Request) -> web.Response:
    engine, (project, variant) = engine_of(request), variant_of(request)
    main = next((lane[2] for lane in engine.standings.speaking_for(project, variant)), None)
    good = RunQuery(project=project, variant=variant, state=State.SUCCEEDED, limit=_PLOTTED)
    of_any_ref, _ = await page_of_runs(request, good)
    ref = request.query.get("ref") or main
    runs, _ = await page_of_runs(request, good.model_copy(update={"ref": ref}))
    branches = (run.ref for run in of_any_ref if run.ref.startswith("refs/heads/"))
    return await page(
        request,
        "trends",
        chosen=(project, variant),
        variants=_variants(request),
        ref=ref,
        refs=list(dict.fromkeys(filter(None, (main, *branches)))),
        runs=runs,
        growth=(growth := growth_of(runs[::-1])),
        plots=plots_of(growth),
    )


@routes.get("/static/{name:[a-z]+[.](?:css|js|svg)}")
async def asset(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_HERE / "static" / request.match_info["name"])


def _variants(request: web.Request) -> list[tuple[str, str]]:
    projects = engine_of(request).catalog.projects
    return [(project, name) for project, found in projects.items() for name in sorted(found.valid)]
