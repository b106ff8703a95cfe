"""A loopback stand-in for Amazon S3, which is stricter than SeaweedFS about what is signed.

It checks Signature Version 4 with code of its own, so that it shares no mistake with the signer.
"""

import base64
import hashlib
import hmac
from urllib.parse import quote

from aiohttp import web

KEYS = {"access_key_id": "STANDIN", "secret_access_key": "stand-in-secret"}


def error(status, code, message=""):
    text = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return web.Response(status=status, text=text)


def signature(request, secret):
    def digest(key, text):
        return hmac.digest(key, text.encode(), "sha256")

    query = {name: value for name, value in request.query.items() if name != "X-Amz-Signature"}
    names, scope = query["X-Amz-SignedHeaders"], query["X-Amz-Credential"].partition("/")[2]
    canonical = [
        request.method,
        quote(request.path),
        "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items())),
        "".join(f"{name}:{request.headers.get(name, '')}\n" for name in names.split(";")),
        names,
        "UNSIGNED-PAYLOAD",
    ]
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = digest(key, part)
    hashed = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    return digest(key, f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{hashed}").hex()


class Amazon:
    """One bucket, `maven`, with Object Lock: every write needs a Content-MD5."""

    def __init__(self):
        self.files, self.region, self.token = {}, "us-east-1", None
        self.damages = False  # whether uploads lose their last byte on the way

    async def handle(self, request):
        body = await request.read()
        if (refusal := self.refusal(request)) is not None:
            return refusal
        bucket, _, key = request.path[1:].partition("/")
        if bucket != "maven":
            return error(404, "NoSuchBucket")
        if request.method == "PUT":
            return self.put(key, body[:-1] if self.damages else body, request.headers)
        if key not in self.files:
            return error(404, "NoSuchKey")
        return web.Response(body=self.files[key], headers={"ETag": self.etag(key)})

    def refusal(self, request):
        key_id, _, region, *_ = request.query["X-Amz-Credential"].split("/")
        if key_id != KEYS["access_key_id"]:
            return error(403, "InvalidAccessKeyId")
        if region != self.region:
            return error(400, "AuthorizationQueryParametersError", "the region is wrong")
        if request.query.get("X-Amz-Security-Token") != self.token:
            return error(400, "InvalidToken")
        signed = request.query["X-Amz-SignedHeaders"].split(";")
        for name in map(str.lower, request.headers):
            needed = name in ("host", "content-md5", "content-type") or name.startswith("x-amz-")
            if needed and name not in signed:
                unsigned = "There were headers present in the request which were not signed"
                return error(403, "AccessDenied", unsigned)
        if request.query["X-Amz-Signature"] != signature(request, KEYS["secret_access_key"]):
            return error(403, "SignatureDoesNotMatch")
        return None

    def put(self, key, body, headers):
        if "Content-Length" not in headers:
            return error(411, "MissingContentLength")
        if "Content-MD5" not in headers:
            return error(400, "InvalidRequest", "Content-MD5 is required with Object Lock")
        if base64.b64decode(headers["Content-MD5"]) != hashlib.md5(body).digest():
            return error(400, "BadDigest")
        etag = self.etag(key) if key in self.files else None
        if ("If-None-Match" in headers and etag) or headers.get("If-Match", etag) != etag:
            return error(412, "PreconditionFailed")
        self.files[key] = body
        return web.Response()

    def etag(self, key):
        return f'"{hashlib.md5(self.files[key]).hexdigest()}"'
