"""Requests to a repository: streamed both ways, timed out only when stalled, and retried."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from agent import net, redact
from agent.backoff import Backoff
from agent.config.publish import Target
from agent.errors import PublishError
from agent.logs import log

T = TypeVar("T")

LONGEST_REQUEST = 6 * 3600
_LONGEST_PAUSE = 120
_KEPT = 4 << 20  # bytes of an answer; metadata that lists 50,000 versions is half of this
_CHUNK = 1 << 20
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))


class TransientError(PublishError):
    """Another attempt may succeed. `advice` is given once the last one has failed too."""

    def __init__(
        self,
        message: str,
        pause: float | None = None,
        advice: str = "Check `url`, the server and the network, and try again.",
    ) -> None:
        super().__init__(message)
        self.pause = pause or 0
        self.advice = advice


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes  # its beginning
    size: int
    sha256: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_page(self) -> bool:
        return self.body.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html"))

    def __str__(self) -> str:
        """Nexus explains itself in the status line, the others in the body."""
        text = "" if self.is_page else redact.mask(self.body[:8192].decode(errors="replace"))
        if "<Error" in text:  # the rest of S3's answer repeats the signed request
            text = ": ".join(re.findall(r"<(?:Code|Message)>([^<]*)", text))
        text = " ".join(text.split())[:300].rstrip(".")
        line = redact.mask(f"{self.status} {self.reason}".strip()) + (f" ({text})" if text else "")
        return "".join(filter(str.isprintable, line))


class _Upload(aiohttp.payload.Payload):
    """Opens the file for each sending, since aiohttp may silently send a PUT twice."""

    _autoclose = True

    def __init__(self, path: Path, progress: Callable[[], None]) -> None:
        super().__init__(path, content_type="application/octet-stream")
        self._size = path.stat().st_size
        self._progress = progress

    async def write(self, writer: AbstractStreamWriter) -> None:
        with self._value.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, _CHUNK):
                await writer.write(chunk)
                self._progress()

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("an upload is no text")


class Client:
    def __init__(self, target: Target, session: aiohttp.ClientSession) -> None:
        self.target = target
        self._session = session

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | Path | None = None,
        *,
        what: str,
        field: str | None = None,
        limit: int = 0,
        copy_to: Path | None = None,
    ) -> Reply:
        """One attempt, which follows no redirect. `field` sends the file as part of a form.

        Reading stops once the answer is longer than both `limit` and `_KEPT` bytes.
        `copy_to` gets all that was read.
        """
        try:
            async with asyncio.timeout(self.target.timeout) as deadline:

                def progress() -> None:
                    with suppress(RuntimeError):  # it has just expired
                        deadline.reschedule(asyncio.get_running_loop().time() + self.target.timeout)

                data = _payload(body, field, progress) if isinstance(body, Path) else body
                async with self._session.request(
                    method, url, headers=headers, data=data, allow_redirects=False
                ) as response:
                    reply = await _read(response, max(limit, _KEPT), progress, copy_to)
        except (aiohttp.ClientSSLError, aiohttp.InvalidURL) as error:
            raise PublishError(f"{self.target.label}: {net.describe(error)}.") from None
        except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
            raise TransientError(f"{what}: {net.describe(error)}") from None
        if reply.status in _TRANSIENT:
            raise TransientError(f"{what}: {reply}", net.retry_after(reply.headers))
        return reply

    async def retry(self, step: Callable[[], Awaitable[T]]) -> T:
        """Repeat a step. It must read before it writes: a write may succeed and lose its reply."""
        target = self.target
        backoff = Backoff(target.delay, _LONGEST_PAUSE, jitter=0.5, attempts=target.attempts)

        def tell(error: TransientError, _seconds: float) -> None:
            log.warning("publishing will be retried", target=target.label, error=str(error))

        try:
            return await backoff.retry(step, TransientError, tell)
        except TransientError as error:
            times = f" {target.attempts} times" if target.attempts > 1 else ""
            raise PublishError(f"{target.label} failed{times} at {error}. {error.advice}") from None


def _payload(path: Path, field: str | None, progress: Callable[[], None]) -> aiohttp.Payload:
    upload = _Upload(path, progress)
    if field is None:
        return upload
    upload.set_content_disposition("form-data", name=field, filename=path.name)
    form = aiohttp.MultipartWriter("form-data")
    form.append_payload(upload)
    return form


async def _read(
    response: aiohttp.ClientResponse, limit: int, progress: Callable[[], None], copy: Path | None
) -> Reply:
    body, size, digest = bytearray(), 0, hashlib.sha256()
    with copy.open("wb") if copy else nullcontext() as out:
        while size <= limit and (chunk := await response.content.read(_CHUNK)):
            body += chunk[: _KEPT - len(body)]
            size += len(chunk)
            digest.update(chunk)
            if out:
                await asyncio.to_thread(out.write, chunk)
            progress()
    reason = response.reason or ""
    return Reply(response.status, reason, response.headers, bytes(body), size, digest.hexdigest())
