"""The debug files of published libraries, by build id, as debuginfod clients ask for them."""

import asyncio
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from agent.files import BAD_ZIP
from agent.logs import log
from agent.publish.folder import FolderRepository
from agent.tasks import lock_for
from agent.trace.catalogue import BUILD_ID, Catalogue, Match
from agent.trace.debug_files import DebugFile, open_debug_file
from agent.web.control import Refusal, engine_of

routes = web.RouteTableDef()
_CHUNK = 1 << 20


@routes.get("/buildid/{build_id}/debuginfo")
async def debuginfo(request: web.Request) -> web.StreamResponse:
    if not BUILD_ID.fullmatch(build_id := request.match_info["build_id"].lower()):
        raise Refusal(400, "That is no build id. Give it in hex, as `readelf -n` prints it.")
    repository = engine_of(request).repository
    async with lock_for("catalogue", repository.root):  # a debugger asks for many at once
        matches = await asyncio.to_thread(_matches, repository, build_id)
    debug = await asyncio.to_thread(open_debug_file, matches)
    if debug is None:
        raise Refusal(404, "No published library with debug symbols has this build id.")
    with debug.stream:
        headers = {"X-Debuginfod-Size": str(debug.size), "X-Debuginfod-File": quote(debug.name)}
        response = web.StreamResponse(headers=headers)
        response.content_type, response.content_length = "application/octet-stream", debug.size
        await response.prepare(request)
        if request.method != "HEAD" and not await _send(debug, response):
            response.force_close()  # short of its length, so that no client keeps it
    return response


def _matches(repository: FolderRepository, build_id: str) -> list[Match]:
    return _catalogue(repository.root, repository.revision).with_build_id(build_id)


@lru_cache(maxsize=1)
def _catalogue(root: Path, _revision: object) -> Catalogue:
    return Catalogue(root)


async def _send(debug: DebugFile, response: web.StreamResponse) -> bool:
    """Whether it was whole. `zipfile` checks the CRC before it returns the last bytes."""
    try:
        while chunk := await asyncio.to_thread(debug.stream.read, _CHUNK):
            await response.write(chunk)
    except BAD_ZIP as error:
        log.warning("debug symbols are damaged", path=debug.match.published.symbols, error=error)
        return False
    return True
