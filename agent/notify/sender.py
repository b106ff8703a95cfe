"""One attempt at one delivery. A new service is a formatter and a row in `SERVICES`."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from agent import net, redact
from agent.config.notify import FORGE_KINDS, STATUS_KINDS, Notifier
from agent.errors import AgentError
from agent.notify import chat, exchange, forge, via_apprise, webhook
from agent.notify.exchange import TIMEOUT, Notice, Reply, Request, SendResult, Verdict
from agent.notify.text import clip, one_line

_LONGEST_REPLY = 256 * 1024
_NO_REPLY = Reply(0)


@dataclass(frozen=True)
class Service:
    request: Callable[[Notice], Request]
    judge: Callable[[Reply], Verdict] = exchange.judge
    gap: float = 0  # seconds between two messages, from the service's rate limit


SERVICES = {
    "webhook": Service(webhook.request, webhook.judge),
    "slack": Service(chat.slack, gap=1),
    "discord": Service(chat.discord, chat.judge_discord, gap=0.5),
    "teams": Service(chat.teams, gap=0.25),
    "google-chat": Service(chat.google_chat, gap=1),
    "mattermost": Service(chat.mattermost),
    "github": Service(forge.status, forge.judge_github, gap=0.75),
    "github-dispatch": Service(forge.dispatch, forge.judge_github, gap=0.75),
    "gitlab": Service(forge.status, forge.judge_gitlab),
    "gitea": Service(forge.status),
}


class Sender:
    def __init__(self) -> None:
        self._sessions: dict[Path | None, aiohttp.ClientSession] = {}

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def send(self, notice: Notice) -> SendResult:
        notifier = notice.notifier
        if notifier.kind == "apprise":
            return await asyncio.to_thread(via_apprise.send, notice)
        result, reply = await self._attempt(notifier, SERVICES[notifier.kind].request(notice))
        # Gitea answers a bare 500 for a commit that it lacks. Retries would hold up the others.
        if notifier.kind == "gitea" and reply.status == 500 and (run := notice.event.run):
            _, reply = await self._attempt(notifier, forge.gitea_commit(notifier, run.commit))
            if reply.status == 404:
                advice = f"Gitea has no commit {run.commit[:10]}; push it, then replay this"
                return SendResult(Verdict.REFUSED, advice)
        return result

    async def send_test(self, notice: Notice) -> SendResult:
        """A commit status needs a commit, so a forge is first asked for its newest one."""
        notifier = notice.notifier
        if notifier.kind not in STATUS_KINDS:
            return await self.send(notice)
        result, reply = await self._attempt(notifier, forge.newest_commit(notifier))
        if result.verdict is not Verdict.DELIVERED:
            return result
        if not (commit := re.search(r'"(?:sha|id)"\s*:\s*"([0-9a-f]{40,64})"', reply.text)):
            advice = "found no commit to mark; check that `url` is a repository that has one"
            return SendResult(Verdict.REFUSED, advice)
        result, _ = await self._attempt(notifier, forge.trial_status(notifier, commit[1]))
        return result

    async def _attempt(self, notifier: Notifier, request: Request) -> tuple[SendResult, Reply]:
        try:
            reply = await self._exchange(notifier.ca_file, request)
        except (aiohttp.ClientError, OSError) as error:
            return SendResult(Verdict.RETRY, net.describe(error)), _NO_REPLY
        except AgentError as error:  # a bad `ca_file`
            return SendResult(Verdict.RETRY, str(error)), _NO_REPLY
        service = SERVICES[notifier.kind]
        said = reply.text
        if 300 <= reply.status < 400:
            said = "a redirect, which is never followed; set `url` to the final address"
        detail = f"HTTP {reply.status} {_printable(said, notifier)}".strip()
        pause = max(reply.retry_after or 0, service.gap)
        throttled = reply.status == 429 or (reply.status == 403 and notifier.kind in FORGE_KINDS)
        return SendResult(service.judge(reply), detail, pause, throttled), reply

    async def _exchange(self, ca_file: Path | None, request: Request) -> Reply:
        if ca_file not in self._sessions:
            self._sessions[ca_file] = net.session(ca_file=ca_file, timeout=TIMEOUT)
        async with self._sessions[ca_file].request(
            "GET" if request.body is None else "POST",
            request.url,
            data=request.body,
            headers={"Content-Type": "application/json", **request.headers},
            # A redirected POST becomes a GET without the body, and that is answered with 200.
            allow_redirects=False,
        ) as response:
            body = b""
            # The status is the answer: a body that breaks off must not cause a second delivery.
            with suppress(aiohttp.ClientError, OSError):
                while chunk := await response.content.read(_LONGEST_REPLY - len(body)):
                    body += chunk
            text = body.decode(errors="replace")
            return Reply(response.status, text, _asked_to_wait(response.headers, text))


def _asked_to_wait(headers: Mapping[str, str], text: str) -> float | None:
    if (seconds := net.retry_after(headers)) is not None:
        return seconds
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0" and "x-ratelimit-reset" in headers:
            return max(0, int(headers["x-ratelimit-reset"]) - time.time())  # GitHub
    if found := re.search(r'"retry_after"\s*:\s*(\d+(?:\.\d+)?)', text):
        return float(found[1])  # Discord
    return None


def _printable(text: str, notifier: Notifier) -> str:
    """Mask the URL's path and query: error pages repeat them, and they are the credential."""
    text = redact.mask(text)
    if notifier.kind not in FORGE_KINDS:
        url = urlsplit(notifier.address)
        for part in (*url.path.split("/"), *re.split("[&=]", url.query)):
            if len(part) >= 12:
                text = text.replace(part, redact.MASK)
        if len(url.path) > 1:
            text = text.replace(url.path, f"/{redact.MASK}")
    return clip(one_line(text[:2000]), 300)
