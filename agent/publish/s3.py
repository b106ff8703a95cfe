"""A bucket as a repository.

botocore finds the credentials and signs the URLs. We send the requests ourselves, so that they are
streamed, timed out and retried like those to any other server.
"""

import asyncio
import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from yarl import URL

from agent import redact
from agent.config.publish import Target
from agent.errors import PublishError
from agent.publish import checksums
from agent.publish.checksums import Checksums
from agent.publish.client import Client, Reply, TransientError
from agent.publish.http import HttpStore

_VALID_SECONDS = 900
_REGION = "Check `region` and `endpoint`."
_ADVICE = {
    301: _REGION,
    307: _REGION,
    400: _REGION,
    403: "Check the keys, and that they allow s3:GetObject, s3:PutObject and s3:ListBucket.",
    404: "Create the bucket, or correct `url`.",
    501: "Use a server that has conditional writes.",
}
# botocore's settings that would let a profile in ~/.aws take the place of the machine's role.
_NO_PROFILES = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}


class S3Store(HttpStore):
    advice = _ADVICE

    def __init__(self, client: Client) -> None:
        """Blocks."""
        super().__init__(client)
        target = self.target
        try:
            from botocore.session import Session
        except ImportError:
            raise PublishError(
                f"{target.label} needs the s3 extra. Run: pip install 'aar-agent[s3]'"
            ) from None
        bucket, _, prefix = target.url.removeprefix("s3://").partition("/")
        folders = prefix.strip("/").split("/") if prefix.strip("/") else []
        if {"", ".", ".."} & {bucket, *folders}:
            raise PublishError(f"{target.label} has an empty, `.` or `..` part. Correct `url`.")
        self._region = target.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        self._root = "/".join([_bucket_url(target, bucket, self._region), *map(quote, folders)])
        self._session = Session(_NO_PROFILES)
        if target.secret_access_key:  # no session token from the environment joins these keys
            secret = target.secret_access_key.get_secret_value()
            self._session.set_credentials(target.access_key_id, secret)

    async def address(
        self, method: Literal["GET", "PUT"], path: str, headers: Mapping[str, str]
    ) -> URL:
        """Amazon refuses a Content-MD5 or an x-amz- header that is not signed, so all are."""
        from botocore.auth import S3SigV4QueryAuth
        from botocore.awsrequest import AWSRequest

        keys = await asyncio.to_thread(self._keys)
        request = AWSRequest(method, f"{self._root}/{quote(path)}", dict(headers))
        S3SigV4QueryAuth(keys, "s3", self._region, _VALID_SECONDS).add_auth(request)
        return URL(request.url, encoded=True)

    def _keys(self) -> Any:
        """Blocks: a role's keys are fetched, and fetched again before they expire."""
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        try:
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            keys = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, OSError, ValueError, RuntimeError) as error:
            summary = redact.mask(str(error).partition("\n")[0])[:200]
            raise TransientError(
                f"finding credentials ({summary})",
                advice="Set `access_key_id` and `secret_access_key`, or give the machine a role.",
            ) from None
        for secret in filter(None, (keys.secret_key, keys.token)):
            redact.register(secret)
        return keys

    async def put(
        self, path: str, body: bytes | Path, headers: Mapping[str, str] | None = None
    ) -> Reply:
        # aiohttp would add a Content-Type after the signing. A bucket with Object Lock takes no
        # file without a Content-MD5, not even a checksum file.
        usual = {"Content-Type": "application/octet-stream"}
        if isinstance(body, bytes):
            usual |= _content_md5(checksums.of_bytes(body))
        return await super().put(path, body, {**usual, **(headers or {})})

    def safeguards(self, sums: Checksums, replaces: Reply | None) -> dict[str, str]:
        headers = _content_md5(sums)
        if replaces is None:
            headers["If-None-Match"] = "*"
        elif "ETag" in replaces.headers:
            headers["If-Match"] = replaces.headers["ETag"]
        return headers

    def is_absent(self, reply: Reply) -> bool:
        return reply.status == 404 and b"NoSuchBucket" not in reply.body


def _content_md5(sums: Checksums) -> dict[str, str]:
    return {"Content-MD5": base64.b64encode(bytes.fromhex(sums["md5"])).decode()}


def _bucket_url(target: Target, bucket: str, region: str) -> str:
    named = target.endpoint or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    style = _variable("AWS_VIRTUAL_HOSTED_STYLE_REQUEST").lower()
    if style in ("1", "true", "on", "yes", "y"):  # an endpoint then names the bucket itself
        url = named or f"https://{bucket}.s3.{region}.amazonaws.com"
    else:
        url = f"{named.rstrip('/') or f'https://s3.{region}.amazonaws.com'}/{bucket}"
    try:
        return str(URL(url)).rstrip("/")
    except ValueError:
        raise PublishError(f"{target.label}: the server's address is no URL. {_REGION}") from None


def _variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")
