"""A worker's requests to the daemon about one job. They outlast a restart of the daemon."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

from agent import files, net
from agent.cluster import transfer
from agent.cluster.messages import Order, Report, StatusUpdate
from agent.errors import AgentError
from agent.model import AbiResult, Blob
from agent.store.cache import Cache

T = TypeVar("T")
Reader = Callable[[aiohttp.ClientResponse], Awaitable[T]]
_FIRST_PATIENCE = 30  # an address that never answered is more likely wrong than down
_PATIENCE = 3600
_JSON = aiohttp.ClientResponse.json
_TIMEOUT = aiohttp.ClientTimeout(total=3600, sock_connect=10, sock_read=60)


class LinkError(AgentError):
    """The message follows "The worker". Temporal stores it, so it holds no build output."""


class Unreachable(LinkError):
    """The daemon stayed away for too long."""


class JobWithdrawn(LinkError):
    """The daemon no longer wants this job."""


class _NotReady(Exception):
    """The daemon is starting, or has started again since our last request."""


@dataclass(frozen=True)
class Access:
    """What a worker was told about reaching the daemon."""

    token: str
    url: str | None = None  # in place of the one that comes with each job
    ca_file: Path | None = None


@dataclass(frozen=True)
class Link:
    session: aiohttp.ClientSession
    daemon: str
    job: str
    access: Access

    @property
    def url(self) -> str:
        return f"{self.daemon}/worker/jobs/{self.job}"

    async def order(self, *, first: bool = False) -> Order:
        ask = partial(self._request, "GET", "", aiohttp.ClientResponse.read)
        return Order.model_validate_json(await self._retry(ask, first=first))

    async def cached_result(self, fingerprint: str) -> AbiResult | None:
        ask = partial(self._request, "GET", f"/results/{fingerprint}", aiohttp.ClientResponse.read)
        return Report.model_validate_json(await self._retry(ask)).result

    async def download(self, kind: str, blob: Blob, target: Path) -> None:
        async def save(response: aiohttp.ClientResponse) -> None:
            with files.replacing(target) as part:
                if not await transfer.receive(response.content, part, blob):
                    raise LinkError(f"got a damaged {blob.sha256} from {self.daemon}.")

        await self._retry(partial(self._request, "GET", f"/{kind}/{blob.sha256}", save))

    async def progress(self, progress: StatusUpdate, piece: bytes) -> bool:
        """Says whether the daemon wants the build stopped."""
        query = {key: str(value) for key, value in progress}
        tell = partial(self._request, "POST", "/progress", _JSON, params=query, data=piece)
        return bool((await self._retry(tell))["stop"])

    async def report(self, report: Report, cache: Cache) -> None:
        """Send the report, and those files of its result that the daemon lacks."""
        blobs = {blob.sha256: blob for blob in report.result.blobs()} if report.result else {}
        tell = partial(self._request, "POST", "/report", _JSON, data=report.model_dump_json())

        async def deliver() -> None:
            for sha256 in (missing := (await tell())["missing"]):
                if not await asyncio.to_thread(cache.has_blob, blobs[sha256]):
                    raise LinkError(f"no longer has {sha256}, which the daemon lacks too.")
                with cache.blob_path(blobs[sha256]).open("rb") as content:
                    await self._request("PUT", f"/blobs/{sha256}", _JSON, data=content)
            if missing and (await tell())["missing"]:
                raise _NotReady("it loses the files that it is sent")

        await self._retry(deliver)

    def git_environment(self) -> dict[str, str]:
        """Keeps the token out of command lines."""
        settings = {
            "http.extraHeader": f"Authorization: Bearer {self.access.token}",
            "http.followRedirects": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "1800",  # the daemon packs before it sends
            "protocol.version": "2",
        }
        env = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | ({"GIT_SSL_CAINFO": str(ca)} if (ca := self.access.ca_file) else {})

    async def _retry(self, request: Callable[[], Awaitable[T]], *, first: bool = False) -> T:
        deadline = None
        while True:
            try:
                return await request()
            except (aiohttp.ClientError, ConnectionError, TimeoutError, _NotReady) as error:
                deadline = deadline or time.monotonic() + (_FIRST_PATIENCE if first else _PATIENCE)
                if time.monotonic() > deadline:
                    why = error if isinstance(error, _NotReady) else net.describe(error)
                    raise Unreachable(
                        f"cannot reach the daemon at {self.daemon}: {why}. Set server.public_url "
                        "to an address that workers reach, or give the worker --daemon."
                    ) from None
            await asyncio.sleep(0.5)

    async def _request(self, method: str, path: str, read: Reader[T], **options: Any) -> T:
        headers = {"Authorization": f"Bearer {self.access.token}"}
        options |= {"headers": headers, "timeout": _TIMEOUT, "allow_redirects": False}
        async with self.session.request(method, self.url + path, **options) as response:
            status = response.status
            if status == 200:
                return await read(response)
            if status == 410:
                raise JobWithdrawn("was told that the job is over.")
            if status in (408, 409, 429) or status >= 500:
                raise _NotReady(f"it answers {status}")
            if status in (401, 403):
                raise LinkError(
                    f"has a token that the daemon at {self.daemon} refuses. Set its "
                    "AAR_AGENT_TOKEN to the daemon's server.worker_token."
                )
            ours = response.content_type == "text/plain"
            said = (await response.content.read(300)).decode(errors="replace") if ours else ""
            raise LinkError(
                f"got {status} from {self.daemon}: "
                + (said or "check server.public_url, and the proxy's limit on request bodies.")
            )
