"""The OpenAPI description. Its parameters and schemas come from the models that routes use."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter

from agent import __version__
from agent.model import Finding, Run
from agent.process.marks import Errors
from agent.runs.releases import Release
from agent.store.outbox import Delivery
from agent.web.api import Dismissal, Health, Paused, RunQuery, Trigger
from agent.web.badge import BadgeQuery
from agent.web.control import Arguments, Failure, reply
from agent.web.deliveries import DeliveryQuery, Discard, Discarded, Replay, Replayed, Tried
from agent.web.events import EventQuery
from agent.web.logs import AttemptQuery, FirstError, Log, LogQuery, SearchQuery
from agent.web.releases import ReleaseQuery
from agent.web.search import Matches
from agent.web.status import Status

routes = web.RouteTableDef()
Json = dict[str, Any]
_BYTES = "application/octet-stream"
_NO_TOKEN = ("/healthz", "/hooks/{project}")


@dataclass(frozen=True)
class _Operation:
    summary: str
    answer: Any  # a type that goes as JSON, or a media type
    arguments: type[Arguments] | None = None  # the query of a GET, the body of a POST
    statuses: dict[int, str] = field(default_factory=lambda: {200: "OK"})


_OPERATIONS = {
    "GET /healthz": _Operation(
        "Whether the scheduler and every watcher are alive",
        Health,
        statuses={200: "All are", 503: "`dead` names those that are not"},
    ),
    "GET /metrics": _Operation("Prometheus metrics", "text/plain"),
    "GET /maven/{path}": _Operation("A file of the embedded repository, or a listing", _BYTES),
    "GET /buildid/{build_id}/debuginfo": _Operation(
        "The debug file of a published library, for debuginfod clients", _BYTES
    ),
    "GET /badge/{project}/{variant}.svg": _Operation(
        "The last outcome of a branch", "image/svg+xml", BadgeQuery
    ),
    "GET /api/openapi.json": _Operation("This description", dict),
    "GET /api/status": _Operation("Variants, the queue and anything unhealthy", Status),
    "GET /api/events": _Operation("Events as they happen", "text/event-stream", EventQuery),
    "GET /api/runs": _Operation("Runs, newest first; `Link` leads to more", list[Run], RunQuery),
    "GET /api/runs/{id}": _Operation("One run", Run),
    "GET /api/runs/{id}/logs": _Operation("A run's logs", list[Log]),
    "GET /api/runs/{id}/logs/{abi}": _Operation("The text of one log", "text/plain", LogQuery),
    "GET /api/runs/{id}/logs/{abi}/first-error": _Operation(
        "Where a log first reports an error", FirstError, AttemptQuery
    ),
    "GET /api/runs/{id}/logs/{abi}/errors": _Operation(
        "The lines of a log that report errors", Errors, AttemptQuery
    ),
    "GET /api/runs/{id}/logs/{abi}/search": _Operation(
        "The lines of a log that have a text", Matches, SearchQuery
    ),
    "GET /api/runs/{id}/findings": _Operation("The gate's findings, in full", list[Finding]),
    "GET /api/runs/{id}/refused.aar": _Operation("The AAR that the gate refused", _BYTES),
    "GET /api/releases": _Operation("Releases, newest first", list[Release], ReleaseQuery),
    "GET /api/deliveries": _Operation("Notifications, newest first", list[Delivery], DeliveryQuery),
    "POST /api/projects/{project}/trigger": _Operation(
        "Build, whether or not anything changed", list[Run], Trigger, {202: "One run per variant"}
    ),
    "POST /api/projects/{project}/dismiss": _Operation(
        "Take a failed release or a pull request off the overview", Dismissal, Dismissal
    ),
    "POST /api/runs/{id}/cancel": _Operation(
        "Stop a run; 409 if it has succeeded or failed",
        Run,
        statuses={200: "It has stopped", 202: "Its builds are being stopped"},
    ),
    "POST /api/runs/{id}/republish": _Operation(
        "Send a run's files to the targets that lack them", Run, statuses={200: "See its `state`"}
    ),
    "POST /api/pause": _Operation("Start no more runs", Paused),
    "POST /api/resume": _Operation("Start runs again", Paused),
    "POST /api/deliveries/replay": _Operation("Send failed notifications again", Replayed, Replay),
    "POST /api/deliveries/send-now": _Operation("Retry waiting notifications now", Tried, Replay),
    "POST /api/deliveries/discard": _Operation("Give up undelivered ones", Discarded, Discard),
    "POST /hooks/{project}": _Operation(
        "A forge's push hook, signed with `hook_secret`", dict, statuses={202: "It will be fetched"}
    ),
}


@routes.get("/api/openapi.json")
async def description(_: web.Request) -> web.Response:
    return reply(await asyncio.to_thread(document))


@cache
def document() -> Json:
    schemas: Json = {}
    paths: dict[str, Json] = {}
    for name, operation in _OPERATIONS.items():
        method, path = name.split()
        paths.setdefault(path, {})[method.lower()] = _describe(method, path, operation, schemas)
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "aar-agent",
            "version": __version__,
            "description": "Reading needs no token where `server.public` is set, or on loopback "
            "without a `server.public_url` or a `server.read_token`. That token can only read. "
            "For Basic, the token is the password.",
        },
        "security": [{"bearer": []}, {"basic": []}, {}],
        "paths": paths,
        "components": {"securitySchemes": schemes, "schemas": dict(sorted(schemas.items()))},
    }


def _describe(method: str, path: str, operation: _Operation, schemas: Json) -> Json:
    def content(kind: Any) -> Json:
        if isinstance(kind, str):
            return {kind: {}}
        return {"application/json": {"schema": _schema(kind, schemas)}}

    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": kind}}
        for name in re.findall(r"{(\w+)}", path)
        for kind in ["integer" if name == "id" else "string"]
    ]
    described: Json = {"summary": operation.summary, "parameters": parameters}
    if operation.arguments and method == "POST":
        described["requestBody"] = {"content": content(operation.arguments)}
    elif operation.arguments:
        query = _schema(operation.arguments, schemas, inline=True)
        for name, schema in query["properties"].items():
            parameters.append({"name": name, "in": "query", "schema": schema})
    if path in _NO_TOKEN or method == "POST":
        described["security"] = [] if path in _NO_TOKEN else [{"bearer": []}]
    described["responses"] = {
        str(status): {"description": meaning, "content": content(operation.answer)}
        for status, meaning in operation.statuses.items()
    } | {"default": {"description": "Refused", "content": content(Failure)}}
    return described


def _schema(kind: Any, schemas: Json, *, inline: bool = False) -> Json:
    """Named types are added to `schemas`, and referred to."""
    # Inside a list, the outermost type gets a name too.
    adapter = TypeAdapter(kind if inline else list[kind])
    schema = adapter.json_schema(ref_template="#/components/schemas/{model}")
    schemas |= schema.pop("$defs", {})
    return schema if inline else dict(schema["items"])
