"""A worker's job runner against the daemon's routes, over real HTTP. Only Temporal is left out."""

import hashlib
import os
import time
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from unittest.mock import Mock

import pytest
from aiohttp import web

from agent import files, net
from agent.cluster import routes, transfer
from agent.cluster.job_runner import JobRunner, RetentionLimits
from agent.cluster.link import Access, JobWithdrawn, Link, LinkError
from agent.cluster.messages import Report
from agent.cluster.remote_jobs import Job, RemoteJobs
from agent.cluster.routing import Equipment, Needs
from agent.model import AbiResult, Blob, State, Toolchain
from agent.plan.configuration import load_config
from agent.process.environment import OWNER
from agent.process.marks import errors_of
from agent.runs.engine import Engine, Wiring
from agent.schedule.slots import Slots
from agent.store.cache import Cache
from agent.store.folder import StateFolder
from tests.cluster.fleet import TOKEN, libraries
from tests.sandbox.projects import script
from tests.support.machine import need, until, write
from tests.support.project import Project, commit, git, repository


class Bench(AsyncExitStack):
    """An engine whose executor hands each job straight to a job runner."""

    def __init__(self, root):
        super().__init__()
        self.root = root
        self.remote = RemoteJobs(lambda run_id: run_id == 99)
        self.hire("a")

    def hire(self, name):
        self.folder = StateFolder(self.root / name)
        self.folder.root.mkdir()
        self.job_runner = JobRunner(name, self.folder, Slots(1, 1), Equipment({}))

    def open(self, **options):
        self.project = Project(self.root, server=f'worker_token = "{TOKEN}"', **options)
        return self.project

    async def start(self):
        self.engine = await self.enter_async_context(
            Engine.open(load_config(self.project.config), "run", Wiring(executor=lambda _: self))
        )
        app = web.Application()
        app.add_subapp("/worker/", routes.application(self.engine, self.remote))
        runner = web.AppRunner(app)
        await runner.setup()
        self.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        self.session = await self.enter_async_context(net.session(timeout=60))

    def link(self, key, token=TOKEN):
        return Link(self.session, self.url, key, Access(token))

    async def build(self, request, observer):
        key = f"{request.run_id}.{request.abi}.{request.attempt}.0"
        self.job = self.remote.jobs[key] = job = Job(key, request, observer, "a worker")
        try:
            await self.job_runner.run(self.link(key), Needs())
        finally:
            self.remote.jobs.pop(key, None)
        return job.report.outcome()

    async def trigger(self, **options):
        if not hasattr(self, "engine"):
            await self.start()
        (run,) = await self.engine.trigger("tiny", **options)
        return run

    async def run(self, state=State.SUCCEEDED, **options):
        run = await self.trigger(**options)
        await self.engine.dispatcher.wait(run.id)
        assert run.state is state, run.error
        return run

    async def held(self):
        """A run whose build is under way."""
        self.project.hook("echo holding; gate go")
        run = await self.trigger()
        await until(lambda: "\nholding" in self.log(run))
        return run

    async def send(self, method, path, data=None):
        """The status of a request about the newest job."""
        url, headers = self.link(self.job.key).url + path, {"Authorization": f"Bearer {TOKEN}"}
        async with self.session.request(method, url, data=data, headers=headers) as response:
            return response.status

    def log(self, run):
        path = self.engine.state.log(run.id, "x86_64", 1)
        return path.read_text() if path.exists() else ""


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    monkeypatch.setenv(OWNER, "")
    async with Bench(tmp_path) as bench:
        yield bench


async def test_submodules_tags_and_uncommitted_edits_arrive_and_only_once(bench):
    ballast = {"ballast": os.urandom(300_000)}
    project = bench.open(files=ballast, project='trigger = "save"')
    module = repository(bench.root / "module", {"note": "from the submodule"})
    project.git("submodule", "add", "-q", module, "module")
    project.commit()
    project.git("tag", "-am", "One", "v1")
    write(project.source, {"tiny.c": "int unsaved(void) { return 1; }\n"})
    project.hook("cat module/note; git describe")
    run = await bench.run()
    assert run.abis["x86_64"].worker == "a"
    assert b"unsaved" in libraries(asdict(run))["jni/x86_64/libtiny.so"]
    assert "from the submodulev1-1-g" in bench.log(run)

    objects = bench.folder.mirror("tiny") / "objects"
    before = files.size_of(objects)
    project.commit()
    await bench.run()
    assert 0 < files.size_of(objects) - before < 100_000 < before


async def test_a_worker_keeps_a_pull_request_in_the_sandbox_and_its_result_apart(bench):
    need("bwrap")
    looks = f"ls {bench.root}/agent.toml {bench.folder.cache} || echo hidden"
    project = bench.open(files={"build.sh": script(looks)}, project="pull_requests = true")
    project.git("update-ref", "refs/pull/1/head", "main")
    log = bench.log(await bench.run(ref="pr-1"))
    assert log.count("No such file") == 2
    assert "hidden" not in bench.log(run := await bench.run())
    assert not run.abis["x86_64"].cached


async def test_a_shallow_source_with_lfs_content_and_jni_headers(bench):
    need("git-lfs"), need("javac")
    java = {"java/Tiny.java": "class Tiny { static native int answer(); }"}
    native = {"tiny.c": "int Java_Tiny_answer(void) { return 1; }\n"}
    keys = 'java = "java"\njni_headers = true'
    project = bench.open(files=java | native, project=keys, source="shallow")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    commit(project.source, {"weights.bin": "the real content"})
    git(bench.root, "clone", "-q", "--depth=1", project.source.as_uri(), "shallow")
    git(bench.root / "shallow", "lfs", "fetch")
    project.hook('cat weights.bin "$AAR_JNI_HEADERS"/Tiny.h; git log --format="%s!"')
    log = bench.log(await bench.run())
    assert "the real content" in log and "Java_Tiny_answer" in log
    assert "Change!" in log and "First!" not in log


async def test_a_worker_fetches_the_aars_of_prefab_packages(bench):
    bench.open()
    await bench.start()
    blob = bench.engine.cache.add_blob(write(bench.root, {"kit.aar": "an AAR"}) / "kit.aar")
    build = bench.build
    bench.build = lambda request, observer: build(
        replace(request, prefab={"a:b:1": blob}), observer
    )
    await bench.run()
    assert Cache(bench.folder.cache).has_blob(blob)


async def test_a_new_worker_reuses_the_daemons_results_unless_the_run_is_clean(bench):
    project = bench.open()
    await bench.run()
    bench.hire("b")
    assert (await bench.run()).abis["x86_64"].cached
    assert len(project.builds) == 1 and not bench.folder.mirrors.exists()
    assert not (await bench.run(clean=True)).abis["x86_64"].cached


async def test_a_long_log_keeps_its_head_and_its_tail(bench):
    project = bench.open(limits='log_size = "2MB"')
    project.hook("seq 1000000")
    log = bench.log(await bench.run())
    assert "\n1\n2\n" in log and "\n999999\n1000000\n" in log
    assert log.count("bytes omitted") == 1 and len(log) <= 2_000_000


async def test_an_error_that_the_workers_cap_drops_is_diagnosed_and_marked(bench):
    project = bench.open(limits='log_size = "100kB"')
    project.hook("seq 200000; echo 'a.c:1:2: error: no'; echo '  1 | x'; seq 200000; exit 1")
    run = await bench.run(State.FAILED)
    assert run.abis["x86_64"].attempts == 1
    assert run.error.endswith("a.c:1:2: error: no\n      1 | x")
    first = errors_of(project.state / f"runs/{run.id}/x86_64.1.log").first
    assert bench.log(run)[first:].startswith("a.c:1:2: error: no\n  1 | x\n")


async def test_the_daemon_can_stop_a_build(bench):
    bench.open()
    run = await bench.held()
    bench.job.stopping = True
    await bench.engine.dispatcher.wait(run.id)
    assert "The build was stopped" in run.error


async def test_a_fault_of_the_worker_names_it_and_is_retried(bench):
    bench.open()
    bench.folder.mirrors.write_text("in the way")
    run = await bench.run(State.FAILED)
    assert "On the worker a:" in run.error
    assert run.abis["x86_64"].attempts == 3 and bench.job.report.worker_at_fault


async def test_a_worker_whose_folder_cannot_serve_says_so(bench):
    project = bench.open(files={"CMakeLists.txt": ""})
    text = project.config.read_text().replace('command = ["./build.sh"]', 'recipe = "cmake"')
    project.config.write_text(text)
    bench.hire("a;b")
    run = await bench.run(State.FAILED)
    assert "has ';' in its path, which CMake cannot build under. Give --state-dir" in run.error


async def test_only_the_two_tokens_are_let_in_and_only_to_open_jobs(bench):
    bench.open()
    await bench.held()
    key = bench.job.key
    for token in (TOKEN, bench.engine.state.token()):
        assert (await bench.link(key, token).order()).request == bench.job.request
    with pytest.raises(LinkError, match="AAR_AGENT_TOKEN"):
        await bench.link(key, "mistyped").order()
    with pytest.raises(JobWithdrawn):
        await bench.link("7.x86.1.0").order()
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with bench.session.get(bench.link("99.x86.1.0").url, headers=headers) as early:
        assert early.status == 503


async def test_a_file_is_taken_only_if_reported_and_whole(bench):
    bench.open()
    await bench.held()
    blob = Blob(hashlib.sha256(b"library").hexdigest(), 7)
    report = Report(result=AbiResult("x86_64", Toolchain("", ""), {"libx.so": blob}))
    send = bench.send

    assert await send("PUT", f"/blobs/{blob.sha256}", b"library") == 409
    assert await send("POST", "/report", "{") == 400
    assert await send("POST", "/report", report.model_dump_json()) == 200
    for damaged in (b"librarx", b"lib", b"library and more"):
        assert await send("PUT", f"/blobs/{blob.sha256}", damaged) == 400
    assert not bench.engine.cache.has_blob(blob) and not bench.job.report
    assert await send("PUT", f"/blobs/{blob.sha256}", b"library") == 200
    assert await send("POST", "/report", report.model_dump_json()) == 200
    assert bench.job.report == report


async def test_a_report_of_another_abi_is_refused(bench):
    bench.open()
    await bench.held()
    report = Report(result=AbiResult("x86", Toolchain("", ""), {}))
    assert await bench.send("POST", "/report", report.model_dump_json()) == 400
    assert bench.job.report is None


async def test_a_worker_gets_only_the_files_that_its_job_names(bench):
    bench.open()
    await bench.held()
    folder = write(bench.root, {"ours.h": "ours", "other.h": "other"})
    ours, other = (bench.engine.cache.add_blob(folder / name) for name in ("ours.h", "other.h"))
    bench.job.request = replace(bench.job.request, jni_headers={"ours.h": ours})
    assert await bench.send("GET", f"/blobs/{ours.sha256}") == 200
    assert await bench.send("GET", f"/blobs/{other.sha256}") == 404


async def test_no_more_of_a_file_is_written_than_was_reported(tmp_path):
    async def chunks(_size):
        for _ in range(10):
            yield b"four"

    body = Mock(iter_chunked=chunks)
    assert not await transfer.receive(body, tmp_path / "file", Blob("0" * 64, 10))
    assert (tmp_path / "file").read_bytes() == b"fourfour"


async def test_a_sweep_spares_a_build_under_way_and_takes_the_rest(bench):
    project = bench.open()
    nothing = RetentionLimits(work_size=0, cache_size=0)
    run = await bench.held()
    await bench.job_runner.sweep(nothing)
    project.release("go")
    await bench.engine.dispatcher.wait(run.id)
    assert run.state is State.SUCCEEDED

    def kept():
        folder = bench.folder
        return [*folder.work.glob("*/*/*"), *folder.cache.glob("*/*"), *folder.mirrors.glob("*")]

    before = kept()
    for path in before:
        os.utime(path, (time.time() - 60,) * 2)
    await bench.job_runner.sweep(RetentionLimits())
    assert kept() == before != []
    await bench.job_runner.sweep(nothing)
    assert kept() == []
