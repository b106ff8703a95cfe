"""Maven Central, through the Portal's publisher API.

A bundle is always uploaded as user-managed, and released by a second request if so configured.
So if we repeat an upload whose reply was lost, the duplicate deployment is never released.
"""

import asyncio
import json
import re
import uuid
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from yarl import URL

from agent import redact
from agent.backoff import Backoff
from agent.errors import PublishError
from agent.files import digest, write_atomically
from agent.publish.bundle import with_placeholders, write_bundle
from agent.publish.client import Client, Reply, TransientError
from agent.publish.layout import Publication
from agent.publish.signing import signed

_LARGEST_BUNDLE = 10**9
_LONGEST_POLL = 15
_ADVICE = {
    401: "Generate a user token in the Portal, and give it as `username` and `password`.",
    403: "Check that the account has verified the group's namespace, and its monthly quota.",
}


class Portal:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._target = client.target
        self._has_deployment = False  # then the Portal has accepted a token before

    async def publish(self, publications: Sequence[Publication], scratch: Path) -> str:
        # Uploads count against a monthly quota, so a deployment is noted beside the release in
        # the embedded repository, and publishing again picks it up.
        note = publications[0].files[0].path.with_name(f".central-{digest(self._target.label)[:8]}")
        deployment = await self._resumable(note)
        if deployment is None:
            bundle = await self._bundle(publications, scratch)
            name = str(publications[0].coordinates)
            deployment = await self._client.retry(partial(self._upload, name, bundle))
            await asyncio.to_thread(write_atomically, note, deployment.encode())
        self._has_deployment = True
        try:
            async with asyncio.timeout(self._target.validation_timeout):
                return await self._follow(deployment)
        except TimeoutError:
            raise PublishError(
                f"{self._target.label} has not finished validating deployment {deployment}. "
                "Publish again to keep waiting; nothing is uploaded twice."
            ) from None

    async def probe(self) -> None:
        """Test the token by asking for a deployment that cannot exist."""
        await self._client.retry(partial(self._status, str(uuid.UUID(int=0))))

    async def _resumable(self, note: Path) -> str | None:
        deployment = await asyncio.to_thread(lambda: note.read_text() if note.exists() else "")
        if not deployment:
            return None
        self._has_deployment = True
        status = await self._client.retry(partial(self._status, deployment))
        return deployment if status and status["deploymentState"] != "FAILED" else None

    async def _bundle(self, publications: Sequence[Publication], scratch: Path) -> Path:
        complete = []
        for publication in publications:
            filled = await asyncio.to_thread(with_placeholders, publication, scratch)
            complete.append(await signed(self._target, filled, scratch))
        bundle = scratch / "bundle.zip"
        await asyncio.to_thread(write_bundle, complete, bundle)
        if bundle.stat().st_size > _LARGEST_BUNDLE:
            raise PublishError("Maven Central takes bundles of up to 1 GB. Ship fewer symbols.")
        return bundle

    async def _upload(self, name: str, bundle: Path) -> str:
        query = {"name": name, "publishingType": "USER_MANAGED"}
        reply = await self._post("upload", query, "uploading the bundle", bundle)
        deployment = reply.body.decode(errors="replace").strip()
        if not reply.ok or not re.fullmatch(r"[\w-]{1,100}", deployment):
            raise self._refusal("uploading the bundle", reply)
        return deployment

    async def _follow(self, deployment: str) -> str:
        backoff, polls = Backoff(max(self._target.delay, 0.05), _LONGEST_POLL, factor=1.5), count(1)
        while not (outcome := await self._client.retry(partial(self._advance, deployment))):
            await asyncio.sleep(backoff.pause(next(polls)))
        return outcome

    async def _advance(self, deployment: str) -> str | None:
        """The outcome, or None while Central is still at work."""
        status = await self._status(deployment) or {}  # a new one may be unknown for a moment
        match status.get("deploymentState"):
            case "FAILED":
                reasons = redact.mask("; ".join(_sentences(status.get("errors"))))[:1500]
                raise PublishError(
                    f"{self._target.label} refused deployment {deployment}: "
                    f"{reasons or 'it gave no reason'}. Correct that, and publish again."
                )
            case "PUBLISHING" | "PUBLISHED":
                return f"released as deployment {deployment}"
            case "VALIDATED" if not self._target.auto_release:
                return f"validated; release deployment {deployment} in the Portal"
            case "VALIDATED":
                reply = await self._post(f"deployment/{deployment}", {}, "releasing")
                if not reply.ok:
                    raise self._refusal("releasing", reply)
                return f"released as deployment {deployment}"
        return None

    async def _status(self, deployment: str) -> dict[str, Any] | None:
        what = "asking for a deployment's state"
        reply = await self._post("status", {"id": deployment}, what)
        if reply.status == 404:
            return None
        if not reply.ok:
            raise self._refusal(what, reply)
        try:
            status = json.loads(reply.body)
        except ValueError:
            status = None
        if not isinstance(status, dict) or "deploymentState" not in status:
            raise TransientError(f"{what}: the answer names none")
        return status

    async def _post(
        self, path: str, query: dict[str, str], what: str, bundle: Path | None = None
    ) -> Reply:
        url = (URL(self._target.label) / "api/v1/publisher" / path).with_query(query)
        headers = {"Authorization": f"Bearer {self._target.encoded_login()}"}
        return await self._client.send("POST", url, headers, bundle, what=what, field="bundle")

    def _refusal(self, what: str, reply: Reply) -> PublishError:
        # The Portal now and then answers 401 to a good token while a deployment is followed.
        if reply.status == 401 and self._has_deployment:
            advice = f"Publish again. If that fails too, the token was revoked. {_ADVICE[401]}"
            return TransientError(f"{what}: {reply}", advice=advice)
        advice = _ADVICE.get(reply.status, "Check `url`, and the deployments in the Portal.")
        return PublishError(f"{self._target.label} answered {reply} when {what}. {advice}")


def _sentences(errors: object) -> list[str]:
    """The Portal's errors are lists of messages, by component."""
    if isinstance(errors, dict):
        return [f"{name}: {text}" for name, value in errors.items() for text in _sentences(value)]
    if isinstance(errors, list):
        return [text for value in errors for text in _sentences(value)]
    return [" ".join(str(errors).split())] if errors else []
