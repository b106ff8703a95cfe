"""Reading and writing single files on a server that takes PUT."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from yarl import URL

from agent import redact
from agent.errors import PublishError
from agent.publish.checksums import Checksums
from agent.publish.client import Client, Reply

_REDIRECTS = (301, 302, 303, 307, 308)
_POLICY = (
    "Check that it takes this kind of version (`snapshots`, `releases`) and these coordinates."
)
_ADVICE = {
    400: _POLICY,
    401: "Check `username` and `password`, or `token`.",
    403: "Check that the account may read and deploy there, and its quota.",
    404: "Check `url`, and that the account may deploy there.",
    405: "Check that `url` is a hosted repository that takes PUT, not a group or a proxy.",
    407: "Check the credentials in the proxy's URL.",
    409: _POLICY,
    413: "Raise the upload limit of the server, or of the proxy in front of it.",
    422: "Check the coordinates: GitHub takes only lower-case artifact ids.",
    507: "Free some space there, or raise the quota.",
}


class HttpStore:
    advice: Mapping[int, str] = _ADVICE

    def __init__(self, client: Client) -> None:
        self.client = client
        self.target = client.target

    async def address(
        self, method: Literal["GET", "PUT"], path: str, headers: Mapping[str, str]
    ) -> URL:
        """The URL for a request that will carry `headers`."""
        return URL(self.target.label) / path

    def credentials(self) -> dict[str, str]:
        return self.target.credentials()

    def safeguards(self, sums: Checksums, replaces: Reply | None) -> dict[str, str]:
        """Headers with which the server refuses a damaged upload. These are Artifactory's."""
        return {"X-Checksum-Sha1": sums["sha1"], "X-Checksum-Sha256": sums["sha256"]}

    def is_absent(self, reply: Reply) -> bool:
        """Only a 404 counts. If metadata were wrongly taken as absent, we would overwrite it."""
        return reply.status == 404

    async def get(self, path: str, limit: int = 0, copy_to: Path | None = None) -> Reply | None:
        url = first = await self.address("GET", path, {})
        what = f"reading {_name(path)}"
        for _ in range(6):
            # aiohttp would carry a header such as Private-Token along to object storage.
            headers = self.credentials() if url.origin() == first.origin() else {}
            headers |= {"Cache-Control": "no-cache", "Accept-Encoding": "identity"}
            reply = await self.client.send(
                "GET", url, headers, what=what, limit=limit, copy_to=copy_to
            )
            if not (elsewhere := _location(url, reply)):
                break
            url = elsewhere
        if self.is_absent(reply):
            return None
        if not reply.ok:
            raise self.refusal(what, reply)
        if reply.is_page and not path.endswith(".txt"):  # a licence may be written in HTML
            raise PublishError(
                f"{self.target.label} answered with a web page when {what}. "
                "Check that `url` is the repository itself, and that no login page is in the way."
            )
        return reply

    async def put(
        self, path: str, body: bytes | Path, headers: Mapping[str, str] | None = None
    ) -> Reply:
        headers = {**self.credentials(), **(headers or {})}
        url, what = await self.address("PUT", path, headers), f"writing {_name(path)}"
        return await self.client.send("PUT", url, headers, body, what=what)

    def refusal(self, what: str, reply: Reply) -> PublishError:
        advice = self.advice.get(reply.status, "See the server's log.")
        if reply.status in _REDIRECTS and reply.status not in self.advice:
            place = redact.mask(reply.headers.get("Location", "nowhere").partition("?")[0])
            advice = f"It redirects to {place}; set `url` to the repository's own address."
        return PublishError(f"{self.target.label} answered {reply} when {what}. {advice}")

    def write_refusal(self, path: str, reply: Reply) -> PublishError:
        return self.refusal(f"writing {_name(path)}", reply)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _location(url: URL, reply: Reply) -> URL | None:
    if reply.status not in _REDIRECTS or "Location" not in reply.headers:
        return None
    try:
        location = url.join(URL(reply.headers["Location"], encoded=True))
        return location.with_user(None) if location.scheme in ("https", url.scheme) else None
    except ValueError:
        return None
