"""The page. The server renders every view; its script only fetches one again when told to."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from agent.model import Run, State
from agent.pipeline.findings import in_full
from agent.publish.layout import CHECKSUMS
from agent.store import outbox
from agent.store.folder import StateFolder
from agent.web import progress
from agent.web.access import ACCESS
from agent.web.api import RunQuery, page_of_runs
from agent.web.control import (
    CONTROL,
    RUN_ID,
    Refusal,
    checked,
    engine_of,
    prefix_of,
    reply,
    run_of,
    variant_of,
)
from agent.web.logs import failed_logs, log_to_show, logs_of
from agent.web.plots import plots_of
from agent.web.render import page
from agent.web.status import main_ref, status_of

routes = web.RouteTableDef()
_HERE = Path(__file__).parent
_RECENT, _PAGE, _PLOTTED = 8, 50, 60


@dataclass(frozen=True)
class Download:
    name: str
    path: str  # on this server
    size: int


@routes.get("/")
async def overview(request: web.Request) -> web.Response:
    status = await status_of(request.app[CONTROL])
    listing, states = engine_of(request).journal.listing, [s for s in State if s.final]
    recent = [run for state in states for run in await listing(state=state, limit=_RECENT)]
    ended = sorted(recent, key=lambda run: -run.id)[:_RECENT]
    running = [run for run in status.queue if run.state is State.RUNNING]
    queued = [run for run in status.queue if run.state is State.QUEUED]
    waiting = {(run.project, run.variant) for run in queued}
    runs = {"running": running, "queued": queued, "waiting_variants": waiting, "recent": ended}
    return await page(request, "overview", status=status, **runs)


@routes.get("/runs")
async def history(request: web.Request) -> web.Response:
    # A form sends its empty fields too.
    given = {k: v for k, v in request.query.items() if v and k in RunQuery.model_fields}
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
        expected=expected or {},
        timeline=progress.timeline(run),
        logs=logs,
        asked=(asked := request.query.get("log", "")),
        shown=log_to_show(run, logs, asked),
        failed_logs=failed_logs(run, logs),
        findings=await asyncio.to_thread(in_full, run, engine.state.run(run.id)),
        downloads=await asyncio.to_thread(lambda: list(_downloads(engine.state, run))),
        deliveries=await engine.database.call(outbox.listing, run_id=run.id),
    )


@routes.get("/trends")
async def first_trends(request: web.Request) -> web.Response:
    for project, variant in _variants(request):
        raise web.HTTPFound(f"{prefix_of(request)}/trends/{project}/{variant}")
    raise Refusal(404, "There is no usable variant yet. The overview says what is wrong.")


@routes.get("/trends/{project}/{variant}")
async def trends(request: web.Request) -> web.Response:
    engine, (project, variant) = engine_of(request), variant_of(request)
    main = await engine.database.call(main_ref, project, variant)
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
        plots=plots_of(runs[::-1]),
    )


@routes.get("/static/{name:[a-z]+[.](?:css|js|svg)}")
async def asset(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_HERE / "static" / request.match_info["name"])


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    request.app[ACCESS].sign_in(request, response := reply({"ok": True}))
    return response


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    request.app[ACCESS].sign_out(response := reply({"ok": True}))
    return response


def _variants(request: web.Request) -> list[tuple[str, str]]:
    projects = engine_of(request).catalog.projects
    return [(project, name) for project, found in projects.items() for name in sorted(found.valid)]


def _downloads(state: StateFolder, run: Run) -> Iterator[Download]:
    """What retention has left of the run's files."""
    for artifact in run.artifacts:
        main = Path(artifact.path)
        with suppress(OSError, ValueError):
            for path in sorted(main.parent.iterdir(), key=lambda path: (path != main, path)):
                ending = path.name.removeprefix(main.stem)
                if ending != path.name and ending[:1] in "-." and path.suffix[1:] not in CHECKSUMS:
                    address = quote(f"/maven/{path.relative_to(state.maven)}")
                    yield Download(path.name, address, path.stat().st_size)
    if run.refused:
        with suppress(OSError):
            size = Path(run.refused).stat().st_size
            yield Download("refused.aar", f"/api/runs/{run.id}/refused.aar", size)
