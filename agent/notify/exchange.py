"""What is sent to a service, what comes back, and what that means for the delivery."""

import json
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from agent import redact
from agent.config.notify import Notifier
from agent.model import Event

TIMEOUT = 20  # seconds for one attempt


@dataclass(frozen=True)
class Notice:
    """One event on its way to one notifier."""

    notifier: Notifier
    event: Event
    id: str  # the same on every attempt
    base_url: str | None = None

    @property
    def link(self) -> str | None:
        if self.base_url is None:
            return None
        page = f"runs/{self.event.run.id}" if self.event.run else ""
        return f"{redact.without_credentials(self.base_url).rstrip('/')}/{page}"


@dataclass(frozen=True, repr=False)
class Request:
    url: str
    body: bytes | None = None  # none: a GET
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    status: int
    text: str = ""
    retry_after: float | None = None


class Verdict(Enum):
    DELIVERED = auto()
    RETRY = auto()  # the same request may succeed later
    REFUSED = auto()  # this message will never be taken, though the next may be
    GONE = auto()  # the endpoint has asked to be left alone


@dataclass(frozen=True)
class SendResult:
    verdict: Verdict
    detail: str  # the reply or the error, on one line and free of secrets
    pause: float = 0  # how long the service wants to be left alone
    throttled: bool = False  # it says that it gets too many requests


def encode(document: Any) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def judge(reply: Reply) -> Verdict:
    """What a status code means where a service says nothing else."""
    if 200 <= reply.status < 300:
        return Verdict.DELIVERED
    if reply.status == 410:
        return Verdict.GONE
    if reply.status in (408, 425, 429) or (reply.status >= 500 and reply.status != 501):
        return Verdict.RETRY
    return Verdict.REFUSED
