"""Listing notifications, and sending them again."""

from dataclasses import dataclass
from typing import Literal

from aiohttp import web

from agent.store import outbox
from agent.web.api import Id, Limit
from agent.web.control import Arguments, body_of, engine_of, query_of, reply

routes = web.RouteTableDef()


class DeliveryQuery(Arguments):
    run: Id | None = None
    state: Literal["pending", "delivered", "failed", "superseded"] | None = None
    limit: Limit = 100


class Replay(Arguments):
    id: Id | None = None
    """Default: all that have failed."""


@dataclass(frozen=True)
class Replayed:
    replayed: int


@routes.get("/api/deliveries")
async def deliveries(request: web.Request) -> web.Response:
    query, database = query_of(request, DeliveryQuery), engine_of(request).database
    return reply(
        await database.call(outbox.listing, run_id=query.run, state=query.state, limit=query.limit)
    )


@routes.post("/api/deliveries/replay")
async def replay(request: web.Request) -> web.Response:
    asked = await body_of(request, Replay)
    return reply(Replayed(await engine_of(request).outbox.replay(asked.id)))
