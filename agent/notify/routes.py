"""Which notifiers an event goes to, and how it is kept until then."""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from agent import redact
from agent.config.notify import STATUS_KINDS, Notifier
from agent.model import Event
from agent.notify import forge
from agent.store import notes, outbox
from agent.store.documents import adapter
from agent.store.outbox import OutboxEntry, Selection

_FREE_TEXT = ("subject", "error", "warnings", "detail")
_VERDICTS = ("run.succeeded", "run.failed")


@dataclass(frozen=True)
class Route:
    notifier: Notifier
    label: str  # unique in its project, and no secret
    endpoint: str  # a hash of the URL; notifiers that share one share its queue and rate limit


def routes(notifiers: Sequence[Notifier]) -> list[Route]:
    found, seen = [], Counter[str]()
    for notifier in notifiers:
        name = notifier.name or notifier.kind
        seen[name] += 1
        label = name if seen[name] == 1 else f"{name} {seen[name]}"
        endpoint = hashlib.sha256(f"{notifier.kind} {notifier.address}".encode()).hexdigest()
        found.append(Route(notifier, label, endpoint[:32]))
    return found


def settle_strays(db: sqlite3.Connection, current: Mapping[str, Sequence[Route]]) -> None:
    """Deal with undelivered rows whose notifier was removed, or was given another URL.

    The label alone does not tell these apart: when `webhook` is removed, `webhook 2` takes its
    label. So only a URL that the project did not have before inherits rows.
    """
    endpoints = {project: [route.endpoint for route in its] for project, its in current.items()}
    before = notes.get(db, "outbox", "endpoints") or {}
    for backlog in outbox.backlogs(db, Selection()):
        project, label = backlog.project, backlog.label
        if backlog.endpoint in endpoints.get(project, ()):
            continue
        strays = Selection(project=project, label=label, endpoint=backlog.endpoint)
        heir = next((r.endpoint for r in current.get(project, ()) if r.label == label), None)
        if heir and heir not in before.get(project, ()):
            outbox.readdress(db, strays, heir, "its notifier has another URL now")
        else:
            outbox.discard(db, strays, "its notifier was removed")
    if endpoints != before:
        notes.put(db, "outbox", "endpoints", endpoints)


def post(db: sqlite3.Connection, route: Route, event: Event, event_id: str, document: str) -> None:
    run_id = event.run.id if event.run else None
    entry = OutboxEntry(
        event_id, route.endpoint, route.label, event.project, run_id, event.type, None, document
    )
    if event.run is None or route.notifier.kind not in STATUS_KINDS:
        outbox.add(db, entry)
        return
    name = forge.context(route.notifier, event.run).lower()
    topic = f"{event.project} {route.label} {event.run.commit} {name}"
    if status := _status_to_show(replace(entry, topic=topic), outbox.of_topic(db, topic)):
        outbox.add(db, status)


def _status_to_show(new: OutboxEntry, earlier: list[OutboxEntry]) -> OutboxEntry | None:
    """Which status to send, if any, given that several runs of one commit share a status.

    Only a verdict replaces a newer run's status. A stopped run restores the last verdict.
    """
    if new.type in _VERDICTS:
        return new
    if any((entry.run_id or 0) > (new.run_id or 0) for entry in earlier):
        return None
    if new.type in ("run.cancelled", "run.superseded"):
        for entry in earlier:
            if entry.type in _VERDICTS:
                return replace(new, document=entry.document)
    return new


def dump(event: Event) -> str:
    if event.run is not None:
        event = replace(event, run=replace(event.run, steps=[], findings=[]))
    text = json.dumps(_masked(asdict(event)), ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()  # git's undecodable bytes are lone surrogates


def load(document: str) -> Event:
    return adapter(Event).validate_json(document)


def _masked(value: Any, free_text: bool = False) -> Any:
    """Only prose is masked: a password such as `demo` must not garble names and states."""
    if isinstance(value, dict):
        return {key: _masked(item, key in _FREE_TEXT) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, free_text) for item in value]
    return redact.mask(value) if free_text and isinstance(value, str) else value
