"""Server-sent events. Nobody waits for a client: one that falls behind is dropped."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from agent.model import Event
from agent.runs.journal import UPDATED
from agent.store.documents import dumps
from agent.tasks import wait_at_most
from agent.web.control import CLOSING, Arguments, query_of

routes = web.RouteTableDef()
_BACKLOG = 1000  # frames, which all clients share
_HEARTBEAT = 15
_UPDATE_GAP = 0.1


class EventQuery(Arguments):
    project: str | None = None
    run: int | None = None
    updates: bool = False
    """Also send `run.updated`, for every step and for progress."""


@dataclass(eq=False)
class _Client:
    query: EventQuery
    transport: asyncio.Transport
    frames: deque[bytes] = field(default_factory=deque)
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def wants(self, event: Event) -> bool:
        return (
            (self.query.updates or event.type != UPDATED)
            and self.query.project in (None, event.project)
            and self.query.run in (None, event.run and event.run.id)
        )


class Broadcast:
    def __init__(self) -> None:
        self.clients: set[_Client] = set()
        self._updated: set[int] = set()

    def on_event(self, event: Event) -> None:
        if event.type != UPDATED:
            self._send(event)
        elif self.clients and event.run and event.run.id not in self._updated:
            # The event refers to the live run, so sending it later also covers later updates.
            self._updated.add(event.run.id)
            asyncio.get_running_loop().call_later(_UPDATE_GAP, self._send, event)

    def wake_all(self) -> None:
        for client in self.clients:
            client.woken.set()

    def _send(self, event: Event) -> None:
        if event.type == UPDATED and event.run:
            self._updated.discard(event.run.id)
        if not (clients := [client for client in self.clients if client.wants(event)]):
            return
        data = dumps({"type": event.type, "timestamp": event.timestamp, "data": event.data})
        frame = f"event: {event.type}\ndata: {data}\n\n".encode()
        for client in clients:
            client.frames.append(frame)
            client.woken.set()
            if len(client.frames) > _BACKLOG:
                self.clients.discard(client)
                client.transport.abort()


BROADCAST = web.AppKey("broadcast", Broadcast)


@routes.get("/api/events", allow_head=False)
async def events(request: web.Request) -> web.StreamResponse:
    query, broadcast = query_of(request, EventQuery), request.app[BROADCAST]
    response = web.StreamResponse(
        headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    )
    if request.transport is None:
        return response
    broadcast.clients.add(client := _Client(query, request.transport))
    try:
        await response.prepare(request)
        await response.write(b"retry: 1000\n\n")
        while not request.app[CLOSING].is_set():
            if not await wait_at_most(client.woken, _HEARTBEAT):
                await response.write(b": still here\n\n")
            while client.frames:
                await response.write(client.frames.popleft())
    finally:
        broadcast.clients.discard(client)
    return response
