"""The daemon's side of a worker's requests. Each concerns one job, and only while that is open."""

import asyncio
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from agent.cluster import transfer
from agent.cluster.messages import SHA256, Order, Report, StatusUpdate, blobs_of
from agent.cluster.remote_jobs import Job, RemoteJobs
from agent.errors import SourceError, explain
from agent.native import results
from agent.runs.engine import Engine
from agent.source import lfs
from agent.source.git import git
from agent.source.mirror import Mirror
from agent.web.access import Access, has_bearer_token

_LARGEST_BODY = 32 * 1024 * 1024  # of those that are held in memory


def application(engine: Engine, remote: RemoteJobs) -> web.Application:
    routes = _Routes(engine, remote)
    app = web.Application(middlewares=[routes.guard])
    sha = f"{{sha256:{SHA256}}}"
    app.add_routes(
        [
            web.get("/jobs/{job}", routes.order),
            web.get("/jobs/{job}/git/info/refs", routes.upload_pack),
            web.post("/jobs/{job}/git/git-upload-pack", routes.upload_pack),
            web.get(f"/jobs/{{job}}/lfs/{sha}", routes.lfs_content),
            web.get(f"/jobs/{{job}}/results/{sha}", routes.cached_result),
            web.get(f"/jobs/{{job}}/blobs/{sha}", routes.download),
            web.put(f"/jobs/{{job}}/blobs/{sha}", routes.upload),
            web.post("/jobs/{job}/progress", routes.progress),
            web.post("/jobs/{job}/report", routes.report),
        ]
    )
    return app


class _Routes:
    def __init__(self, engine: Engine, remote: RemoteJobs) -> None:
        self._engine = engine
        self._remote = remote
        self._cache = engine.cache
        self._access = Access(engine)
        self._packing = asyncio.Semaphore(4)  # a new fleet asks for everything at once

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        limited = self._engine.config.server.worker_token
        tokens = (self._access.token, limited.get_secret_value() if limited else "")
        if not any(has_bearer_token(request, token.strip()) for token in tokens):
            raise web.HTTPUnauthorized(text="Give the worker token, or the main one, as Bearer.")
        try:
            return await handler(request)
        except ValidationError as error:
            raise web.HTTPBadRequest(text=error.errors()[0]["msg"]) from None
        except ConnectionError:
            raise web.HTTPServiceUnavailable(text="The request was cut short.") from None
        except (OSError, SourceError) as error:  # no 5xx, which a worker would wait out
            raise web.HTTPFailedDependency(text=explain(error)) from None

    def _job(self, request: web.Request) -> Job:
        key = request.match_info["job"]
        if job := self._remote.jobs.get(key):
            return job
        if self._remote.may_return(key):
            raise web.HTTPServiceUnavailable(text="This job is not open yet.")
        raise web.HTTPGone(text="This job is over.")

    def _mirror(self, request: web.Request) -> Mirror:
        return Mirror(self._engine.state.mirror(self._job(request).request.project))

    async def order(self, request: web.Request) -> web.Response:
        tag_list = self._mirror(request).tag_list
        listing = await asyncio.to_thread(lambda: tag_list.exists() and tag_list.read_bytes())
        rows = (line.decode(errors="replace").split(" ") for line in (listing or b"").splitlines())
        order = Order(request=self._job(request).request, tags={ref: id_ for id_, ref in rows})
        return web.json_response(text=order.model_dump_json())

    async def upload_pack(self, request: web.Request) -> web.StreamResponse:
        """Git's own protocol, read-only, so that git works out what the worker lacks."""
        mirror, first = self._mirror(request), request.method == "GET"
        wishes = await _body_of(request)
        kind = f"application/x-git-upload-pack-{'advertisement' if first else 'result'}"
        async with self._cache.async_scratch() as scratch:
            async with self._packing:
                await git(
                    mirror.path,
                    *("upload-pack", "--stateless-rpc", *["--advertise-refs"] * first),
                    mirror.path,
                    env={"GIT_PROTOCOL": "version=2"},
                    stdin=wishes,
                    stdout=scratch / "answer",
                )
            # The open file outlives its folder, and the response closes it.
            return web.Response(body=(scratch / "answer").open("rb"), content_type=kind)

    async def lfs_content(self, request: web.Request) -> web.FileResponse:
        return _file(lfs.path_of(self._mirror(request), request.match_info["sha256"]))

    async def cached_result(self, request: web.Request) -> web.Response:
        cache = self._job(request).request.view_of(self._cache)
        result = await asyncio.to_thread(results.look_up, cache, request.match_info["sha256"])
        return web.json_response(text=Report(result=result).model_dump_json())

    async def download(self, request: web.Request) -> web.FileResponse:
        for blob in blobs_of(self._job(request).request):
            if blob.sha256 == request.match_info["sha256"]:
                return _file(self._cache.blob_path(blob))
        raise web.HTTPNotFound(text="That file is no input of this job.")

    async def upload(self, request: web.Request) -> web.Response:
        if not (blob := self._job(request).awaited.get(request.match_info["sha256"])):
            raise web.HTTPConflict(text="No report of this job names that file.")
        async with self._cache.async_scratch() as scratch:
            if not await transfer.receive(request.content, scratch / "blob", blob):
                raise web.HTTPBadRequest(text="The file does not match its hash.")
            self._cache.keep("blobs", blob.sha256, scratch / "blob")
        return web.json_response({})

    async def progress(self, request: web.Request) -> web.Response:
        progress, piece = StatusUpdate.model_validate(dict(request.query)), await _body_of(request)
        job = self._job(request)
        if news := job.advance(progress, piece):
            await asyncio.to_thread(job.observer.log.write, news)
        return web.json_response({"stop": job.stopping})

    async def report(self, request: web.Request) -> web.Response:
        """Answers with the files that the daemon lacks. It holds once there is none."""
        report = Report.model_validate_json(await _body_of(request))
        job, cache = self._job(request), self._cache
        if report.result and report.result.abi != job.request.abi:
            raise web.HTTPBadRequest(text=f"This job is for {job.request.abi}.")
        blobs = report.result.blobs() if report.result and not job.stopping else []
        job.awaited = await asyncio.to_thread(
            lambda: {blob.sha256: blob for blob in blobs if not cache.has_blob(blob)}
        )
        if not (job.awaited or job.stopping):
            await asyncio.to_thread(self._keep, job, report)
        if not job.awaited:
            job.report = report
            job.reported.set()
        return web.json_response({"missing": list(job.awaited)})

    def _keep(self, job: Job, report: Report) -> None:
        """The worker is about to let go, and we may die before the run records the outcome."""
        if report.result and report.fingerprint:
            results.remember(job.request.view_of(self._cache), report.fingerprint, report.result)
        self._cache.write("reports", job.key, report.model_dump_json().encode())


async def _body_of(request: web.Request) -> bytes:
    return await request.clone(client_max_size=_LARGEST_BODY).read()


def _file(path: Path) -> web.FileResponse:
    if not path.is_file():
        raise web.HTTPNotFound(text=f"The daemon no longer has {path.name}; trigger a new run.")
    return web.FileResponse(path)
