"""The embedded repository, read-only."""

import asyncio
from html import escape
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from agent.publish.layout import CHECKSUMS
from agent.web.control import Refusal, engine_of, prefix_of
from agent.web.render import page, wants_page

routes = web.RouteTableDef()
_TYPES = {"xml": "text/xml", "pom": "text/xml"} | dict.fromkeys((*CHECKSUMS, "asc"), "text/plain")


@routes.get("/maven")
async def root(request: web.Request) -> web.Response:
    raise web.HTTPFound(f"{prefix_of(request)}/maven/")


@routes.get("/maven/{path:.*}")
async def file(request: web.Request) -> web.StreamResponse:
    name = request.match_info["path"]
    found = await asyncio.to_thread(_look_up, engine_of(request).state.maven, name)
    if found is None:
        raise Refusal(404, "The repository has no such file.")
    if isinstance(found, Path):
        kind = _TYPES.get(found.suffix[1:], "application/octet-stream")
        return web.FileResponse(found, headers={"Content-Type": kind})
    if not request.path.endswith("/"):
        raise web.HTTPFound(f"{prefix_of(request)}{request.rel_url.raw_path}/")
    if wants_page(request):
        folders = ["maven", *filter(None, name.split("/"))]
        return await page(request, "repository", folders=folders, entries=_with_checksums(found))
    # Bare links: Gradle and Ivy read these to find versions, and would take the page's for some.
    links = "".join(f'<a href="{quote(entry)}">{escape(entry)}</a>\n' for entry in found)
    title = f"<title>/maven/{escape(name)}</title>"
    return web.Response(text=f"<!doctype html>{title}<pre>{links}</pre>", content_type="text/html")


def _with_checksums(entries: list[str]) -> dict[str, list[str]]:
    """Each entry with its kinds of checksum, which would otherwise take four rows in five."""
    grouped: dict[str, list[str]] = {}
    for entry in entries:  # sorted, so a file comes before its checksums
        file, _, kind = entry.rpartition(".")
        if kind in CHECKSUMS and file in grouped:
            grouped[file].append(kind)
        else:
            grouped[entry] = []
    return grouped


def _look_up(root: Path, name: str) -> Path | list[str] | None:
    """A file, or a folder's entries. Hidden names are locks and unfinished writes."""
    if any(part.startswith(".") for part in name.split("/")):
        return None
    try:
        path = (root / name).resolve(strict=True)
        if not path.is_relative_to(root.resolve()):
            return None
        if path.is_dir():
            shown = (entry for entry in path.iterdir() if not entry.name.startswith("."))
            return sorted(entry.name + "/" * entry.is_dir() for entry in shown)
        return path if path.is_file() else None
    except (OSError, ValueError, RuntimeError):  # the last two: a NUL, and a loop of links
        return None if name else []
