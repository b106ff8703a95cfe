"""Loopback stand-ins for hosted repositories, with the replies that each is known to give."""

import base64
import hashlib
import io
import zipfile
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

USER, PASSWORD = "ci", "stand-in-password"
LOGIN = {"username": USER, "password": PASSWORD}
ENCODED = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
CHECKSUMS = (".md5", ".sha1", ".sha256", ".sha512")


@asynccontextmanager
async def serving(handler):
    app = web.Application(client_max_size=1 << 28)
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}"


class Plain:
    """Overwrites silently. `interfere` sees each request first, and may answer it."""

    keys = LOGIN
    header = "Authorization", f"Basic {ENCODED}"

    def __init__(self):
        self.files, self.requests, self.interfere = {}, [], None

    @property
    def writes(self):
        return [path for method, path in self.requests if method == "PUT"]

    async def handle(self, request):
        path = request.match_info["path"]
        self.requests.append((request.method, path))
        if self.interfere and (reply := await self.interfere(request, path)) is not None:
            return reply
        if request.headers.get(self.header[0]) != self.header[1]:
            return web.Response(status=401)
        if request.method == "GET":
            return self.get(path)
        if request.content_length is None:
            return web.Response(status=411)
        body = await request.read()
        if (reply := self.put(path, body, request.headers)) is not None:
            return reply
        self.files[path] = body
        return web.Response(status=201)

    def get(self, path):
        if path not in self.files:
            return web.Response(status=404)
        return web.Response(body=self.files[path])

    def put(self, path, body, headers):
        """A reply in place of storing the file."""

    def is_redeploy(self, path):
        return path in self.files and "maven-metadata.xml" not in path

    def store_with_checksums(self, path, body):
        self.files[path] = body
        for ending in CHECKSUMS:
            self.files[path + ending] = hashlib.new(ending[1:], body).hexdigest().encode()
        return web.Response(status=201)


class Nexus(Plain):
    exists = 409

    def put(self, path, body, headers):
        if self.is_redeploy(path):
            return web.Response(status=self.exists, reason="Repository does not allow updating")
        if path.endswith("-SNAPSHOT/maven-metadata.xml") and b"-SNAPSHOT</version>" not in body:
            return web.Response(status=400, reason="Metadata does not match its path")
        return None


class OldNexus(Nexus):
    exists = 400

    def put(self, path, body, headers):
        if path.endswith((".sha256", ".sha512")):
            return web.Response(status=400, reason="Invalid path for a Maven 2 repository")
        return super().put(path, body, headers)

    def get(self, path):
        if path.endswith((".sha256", ".sha512")):
            return web.Response(status=400, reason="Invalid path for a Maven 2 repository")
        return super().get(path)


class Artifactory(Plain):
    """For an account that may not delete."""

    keys = {"token": PASSWORD}  # noqa: RUF012
    header = "Authorization", f"Bearer {PASSWORD}"

    def put(self, path, body, headers):
        if path.endswith(CHECKSUMS):
            return web.Response(status=201 if self.files.get(path) == body else 409)
        if self.is_redeploy(path):
            return web.Response(status=403)
        if headers["X-Checksum-Sha1"] != hashlib.sha1(body).hexdigest():
            return web.Response(status=409)
        return self.store_with_checksums(path, body)


class Reposilite(Plain):
    def put(self, path, body, headers):
        return web.Response(status=409) if self.is_redeploy(path) else None


class GitHub(Plain):
    """Computes the checksums itself, and answers ours with 409."""

    def put(self, path, body, headers):
        if path != path.replace("Demo", "demo"):
            return web.Response(status=422)
        if path.endswith(CHECKSUMS) or self.is_redeploy(path):
            return web.Response(status=409)
        return self.store_with_checksums(path, body)


class GitLab(Plain):
    """Takes duplicates, compares a SHA-1 with its file's, and drops an MD5."""

    keys = {"token": PASSWORD, "header": "Private-Token"}  # noqa: RUF012
    header = "Private-Token", PASSWORD

    def put(self, path, body, headers):
        if path.endswith(".sha1"):
            return web.Response(status=204 if self.files.get(path) == body else 409)
        if path.endswith(CHECKSUMS):
            return web.Response(status=200)
        return self.store_with_checksums(path, body)


class Portal:
    """Maven Central's. `validate` returns the errors in a bundle's files."""

    def __init__(self, validate):
        self.validate, self.deployments, self.released = validate, {}, []
        self.stuck, self.lose = False, set()
        self.requests = []
        self.stray = set()  # the numbers of the requests that get a 401 whatever their token

    async def handle(self, request):
        self.requests.append(request.path)
        signed_in = request.headers.get("Authorization") == f"Bearer {ENCODED}"
        if not signed_in or len(self.requests) in self.stray:
            return web.Response(status=401)
        if request.method != "POST":
            return web.Response(status=405)
        action, _, rest = request.path.removeprefix("/api/v1/publisher/").partition("/")
        reply = await getattr(self, action)(request, rest)
        if action in self.lose:
            self.lose.remove(action)
            request.transport.abort()
        return reply

    async def upload(self, request, _):
        with (await request.post())["bundle"].file as file:
            bundle = zipfile.ZipFile(io.BytesIO(file.read()))
        files = {name: bundle.read(name) for name in bundle.namelist()}
        errors = self.validate(files)
        last = "PUBLISHED" if request.query["publishingType"] == "AUTOMATIC" else "VALIDATED"
        states = ["PENDING", "VALIDATING", "FAILED" if errors else last]
        name = f"deployment-{len(self.deployments) + 1}"
        self.deployments[name] = {"files": files, "errors": errors, "states": states}
        return web.Response(status=201, text=name)

    async def status(self, request, _):
        if not (deployment := self.deployments.get(request.query["id"])):
            return web.Response(status=404)
        states = deployment["states"]
        state = states.pop(0) if states[1:] and not self.stuck else states[0]
        errors = {"pkg:maven/com.example/demo@1.0": deployment["errors"]}
        return web.json_response({"deploymentState": state, "errors": errors})

    async def deployment(self, request, name):
        if self.deployments[name]["states"] != ["VALIDATED"]:
            return web.Response(status=400)
        self.deployments[name]["states"] = ["PUBLISHING", "PUBLISHED"]
        self.released.append(name)
        return web.Response(status=204)
