"""The list of releases, as a page and as JSON."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from aiohttp import web
from pydantic import Field

from agent.runs import releases
from agent.runs.releases import Release
from agent.web.control import Arguments, checked, engine_of, query_of, reply
from agent.web.downloads import Download, files_beside
from agent.web.render import page

routes = web.RouteTableDef()
_PAGE = 20  # versions


class ReleaseQuery(Arguments):
    project: str | None = None


class _PageQuery(ReleaseQuery, extra="ignore"):
    page: Annotated[int, Field(ge=1)] = 1


@dataclass(frozen=True)
class _Shown:
    release: Release
    downloads: list[Download]


@routes.get("/api/releases")
async def listing(request: web.Request) -> web.Response:
    project = query_of(request, ReleaseQuery).project
    return reply(await releases.listing(engine_of(request), project))


@routes.get("/releases")
async def view(request: web.Request) -> web.Response:
    engine, query = engine_of(request), checked(_PageQuery, dict(request.query))
    versions: dict[tuple[str | None, str], list[Release]] = {}
    for release in await releases.listing(engine, query.project or None):
        versions.setdefault((release.project, release.version), []).append(release)
    end = query.page * _PAGE

    def with_downloads(same: list[Release]) -> list[_Shown]:
        by_name = sorted(same, key=lambda release: release.coordinates.split(":"))
        return [_Shown(each, files_beside(engine.state, Path(each.path))) for each in by_name]

    chosen = list(versions.values())[end - _PAGE : end]
    older = request.rel_url.update_query(page=query.page + 1).raw_query_string
    return await page(
        request,
        "releases",
        versions=await asyncio.to_thread(lambda: list(map(with_downloads, chosen))),
        older=older if len(versions) > end else None,
        projects=list(engine.catalog.projects),
        chosen=query.project,
    )
