"""What the routes share: the daemon, reading a request, and answering in JSON."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Protocol, TypeVar
from urllib.parse import urlsplit

from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from agent.config.project import Project
from agent.model import Run
from agent.runs.engine import Engine
from agent.store import runs
from agent.store.documents import dumps

_BODY_PATIENCE = 60
_JSON_BYTES = 64 * 1024
RUN_ID = "{id:[0-9]{1,18}}"


class Control(Protocol):
    """The daemon, as the routes see it."""

    engine: Engine

    def wake(self, project: str) -> None:
        """Have the project's source looked at now."""

    def dead(self) -> list[str]:
        """The parts that should be running and are not."""


CONTROL = web.AppKey("control", Control)
CLOSING = web.AppKey("closing", asyncio.Event)  # set when endless replies should end


class Refusal(Exception):
    """A request that is not served, with the cause and the next step."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Failure:
    """The body of every refusal."""

    error: str


class Arguments(BaseModel):
    """A query or a body. A misspelt name is refused, since ignoring it would do something else."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True
    )


A = TypeVar("A", bound=Arguments)


def reply(document: object, status: int = 200) -> web.Response:
    return web.json_response(document, status=status, dumps=dumps)


def engine_of(request: web.Request) -> Engine:
    return request.app[CONTROL].engine


async def run_of(request: web.Request) -> Run:
    run_id = int(request.match_info["id"])
    if record := await engine_of(request).journal.record(run_id):
        return record.run
    if 0 < run_id < await engine_of(request).database.call(runs.next_id):
        raise Refusal(404, f"There is no run {run_id} any more: retention has removed it.")
    raise Refusal(404, f"There is no run {run_id}. It has not begun.")


def project_of(request: web.Request) -> Project:
    config, name = engine_of(request).config, request.match_info["project"]
    if project := config.project(name):
        return project
    known = ", ".join(project.name for project in config.projects)
    raise Refusal(404, f"There is no project {name!r}. Choose from: {known}.")


def variant_of(request: web.Request) -> tuple[str, str]:
    project, name = project_of(request).name, request.match_info["variant"]
    found = engine_of(request).catalog.projects[project]
    if name not in (known := [*found.valid, *found.broken]):
        raise Refusal(404, f"There is no variant {name!r}. Choose from: {', '.join(known)}.")
    return project, name


def prefix_of(request: web.Request) -> str:
    """The path under which a proxy shows the daemon; mostly empty."""
    return urlsplit(engine_of(request).config.server.public_url or "").path.rstrip("/")


def query_of(request: web.Request, model: type[A]) -> A:
    return checked(model, dict(request.query))


async def body_of(request: web.Request, model: type[A]) -> A:
    """A JSON object, which may be left out. Its keys may stand in the query instead."""
    raw = b"".join([chunk async for chunk in chunks_of(request, _JSON_BYTES)])
    try:
        document = json.loads(raw.strip() or b"{}")
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise Refusal(400, "The body must be a JSON object, or empty.")
    return checked(model, dict(request.query) | document)


async def chunks_of(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    """The body, within a size and a time."""
    deadline, size = asyncio.get_running_loop().time() + _BODY_PATIENCE, 0
    while max(size, request.content_length or 0) <= limit:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await request.content.readany()
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {_BODY_PATIENCE} s.") from None
        except web.RequestPayloadError:
            raise Refusal(400, "The body is not encoded as its headers say.") from None
        if not chunk:
            return
        size += len(chunk)
        yield chunk
    raise Refusal(413, f"The body is too large; the limit is {limit} bytes.")


def checked(model: type[A], given: dict[str, object] | dict[str, str]) -> A:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            known = ", ".join(model.model_fields) or "none"
            raise Refusal(400, f"There is no parameter {name!r}. Known here: {known}.") from None
        raise Refusal(400, f"{name}: {problem['msg']}.") from None
