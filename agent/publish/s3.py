"""A bucket as a repository.

obstore finds the credentials and signs the URLs. We send the requests ourselves, because
obstore's conditional put would hold a whole AAR in memory.
"""

import base64
from datetime import timedelta
from typing import Any, Literal

from yarl import URL

from agent import redact
from agent.errors import PublishError
from agent.publish.checksums import Checksums
from agent.publish.client import Client, Reply, TransientError
from agent.publish.http import HttpStore

_REGION = "Check `region` and `endpoint`."
_ADVICE = {
    301: _REGION,
    307: _REGION,
    400: _REGION,
    403: "Check the keys, and that they allow s3:GetObject, s3:PutObject and s3:ListBucket.",
    404: "Create the bucket, or correct `url`.",
    501: "Use a server that has conditional writes.",
}


class S3Store(HttpStore):
    advice = _ADVICE

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        try:
            import obstore
        except ImportError:
            raise PublishError(
                f"{self.target.label} needs the s3 extra. Run: pip install 'aar-agent[s3]'"
            ) from None
        self._obstore = obstore
        bucket, _, self._prefix = self.target.url.removeprefix("s3://").partition("/")
        try:
            self._bucket = obstore.store.S3Store(bucket, **self._options())
        except obstore.exceptions.BaseError as error:
            raise PublishError(f"{self.target.label}: {_summary(error)}. {_REGION}") from None

    def _options(self) -> dict[str, Any]:
        target = self.target
        options: dict[str, Any] = {"endpoint": target.endpoint, "region": target.region}
        options["retry_config"] = {"max_retries": 0}
        if target.secret_access_key:
            # A provider, so that no session token from the environment joins these keys.
            keys = {
                "access_key_id": target.access_key_id,
                "secret_access_key": target.secret_access_key.get_secret_value(),
                "token": None,
                "expires_at": None,
            }
            options["credential_provider"] = lambda: keys
        return {name: value for name, value in options.items() if value}

    async def address(self, method: Literal["GET", "PUT"], path: str) -> URL:
        key = f"{self._prefix}/{path}".lstrip("/")
        try:
            url = await self._obstore.sign_async(self._bucket, method, key, timedelta(minutes=15))
        except ValueError as error:
            raise PublishError(f"{self.target.label}: {_summary(error)}. Correct `url`.") from None
        except (self._obstore.exceptions.BaseError, OSError) as error:
            raise TransientError(
                f"finding credentials ({_summary(error)}); set `access_key_id` and "
                "`secret_access_key`"
            ) from None
        return URL(url, encoded=True)

    def safeguards(self, sums: Checksums, replaces: Reply | None) -> dict[str, str]:
        headers = {"Content-MD5": base64.b64encode(bytes.fromhex(sums["md5"])).decode()}
        if replaces is None:
            headers["If-None-Match"] = "*"
        elif "ETag" in replaces.headers:
            headers["If-Match"] = replaces.headers["ETag"]
        return headers

    def is_absent(self, reply: Reply) -> bool:
        return reply.status == 404 and b"NoSuchBucket" not in reply.body


def _summary(error: Exception) -> str:
    return redact.mask(str(error).partition("\n")[0])[:200]
