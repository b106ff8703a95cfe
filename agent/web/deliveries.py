"""Listing notifications, and dealing with those that have not arrived."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from aiohttp import web

from agent.errors import UsageError
from agent.model import Run
from agent.notify.routes import routes as routes_of
from agent.runs.engine import Engine
from agent.store import outbox
from agent.store.outbox import Delivery, Selection
from agent.web.api import Id, Limit, Name
from agent.web.control import Arguments, body_of, engine_of, query_of, reply
from agent.web.problems import Problem, waiting_deliveries

routes = web.RouteTableDef()


class DeliveryQuery(Arguments):
    run: Id | None = None
    project: Name | None = None
    notifier: Name | None = None
    """A delivery's `label`."""
    state: Literal["pending", "delivered", "failed", "superseded", "discarded"] | None = None
    limit: Limit = 100


class Replay(Arguments):
    """Chooses the deliveries that match all that is given."""

    id: Id | None = None
    project: Name | None = None
    notifier: Name | None = None
    """A delivery's `label`."""

    @property
    def selection(self) -> Selection:
        return Selection(id=self.id, project=self.project, label=self.notifier)


class Discard(Replay):
    """Chooses the deliveries that match all that is given."""

    state: Literal["pending", "failed"] | None = None
    """Default: both."""


Chosen = TypeVar("Chosen", bound=Replay)


@dataclass(frozen=True)
class Replayed:
    replayed: int


@dataclass(frozen=True)
class Tried:
    """How many deliveries were held up, and whether their receivers took the first in line."""

    waiting: int
    state: Literal["succeeded", "failed"]
    error: str | None


@dataclass(frozen=True)
class Discarded:
    discarded: int


@dataclass(frozen=True)
class RunDeliveries:
    """What a run's page says of its notifications."""

    rows: list[Delivery]
    notices: list[Problem]
    lacks_notifiers: bool


@routes.get("/api/deliveries")
async def listing(request: web.Request) -> web.Response:
    query, engine = query_of(request, DeliveryQuery), engine_of(request)
    rows = await engine.database.call(
        outbox.listing,
        run_id=query.run,
        project=query.project,
        label=query.notifier,
        state=query.state,
        limit=query.limit,
    )
    # Only the first in line is tried, but its cause and its next try hold for those behind it.
    notices = {(n.project, n.notifier): n for n in await waiting_deliveries(engine)}
    for index, row in enumerate(rows):
        if row.state == "pending" and (notice := notices.get((row.project, row.label))):
            rows[index] = replace(row, error=notice.cause, due=notice.next_try)
    return reply(rows)


@routes.post("/api/deliveries/replay")
async def replay(request: web.Request) -> web.Response:
    asked = await _known(request, await body_of(request, Replay))
    return reply(Replayed(await engine_of(request).outbox.replay(asked.selection)))


@routes.post("/api/deliveries/send-now")
async def send_now(request: web.Request) -> web.Response:
    asked = await _known(request, await body_of(request, Replay))
    waiting, errors = await engine_of(request).outbox.send_now(asked.selection)
    if errors:
        return reply(Tried(waiting, "failed", "\n".join(f"Not delivered: {e}" for e in errors)))
    return reply(Tried(waiting, "succeeded", None))


@routes.post("/api/deliveries/discard")
async def discard(request: web.Request) -> web.Response:
    asked = await _known(request, await body_of(request, Discard))
    chosen = replace(asked.selection, state=asked.state)
    return reply(Discarded(await engine_of(request).outbox.discard(chosen)))


async def _known(request: web.Request, asked: Chosen) -> Chosen:
    """A misspelt name would choose nothing, and that would pass for success."""
    engine = engine_of(request)
    projects = [engine.project(asked.project)] if asked.project else engine.config.projects
    labels = {route.label for project in projects for route in routes_of(project.notify)}
    if asked.notifier and asked.notifier not in labels:
        stored = await engine.database.call(outbox.listing, label=asked.notifier, limit=1)
        if not stored:
            known = ", ".join(sorted(labels)) or "none"
            raise UsageError(f"There is no notifier {asked.notifier!r}. Choose from: {known}.")
    return asked


async def deliveries_of(engine: Engine, run: Run) -> RunDeliveries:
    rows = await engine.database.call(outbox.listing, run_id=run.id)
    pending = {(row.project, row.label) for row in rows if row.state == "pending"}
    notices = [n for n in await waiting_deliveries(engine) if (n.project, n.notifier) in pending]
    project = engine.config.project(run.project)
    return RunDeliveries(rows, notices, project is not None and not project.notify)
