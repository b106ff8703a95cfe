"""A real Temporal server and real workers, each a process of its own."""

import json
import os
import subprocess
import zipfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.machine import AGENT, free_port, need, sh, wait_for, write
from tests.support.project import Daemon, Project

TOKEN = "only-for-workers"


class Temporal:
    def __init__(self, folder):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self._folder = Path(folder)

    def start(self):
        argv = [need("temporal"), "server", "start-dev", "--ip", "127.0.0.1", "--headless"]
        argv += ["--port", str(self.port), "--db-filename", self._folder / "temporal.db"]
        with (self._folder / "temporal.log").open("a") as log:
            self.process = subprocess.Popen(argv, stdout=log, stderr=log)
        probe = [argv[0], "operator", "namespace", "describe", "-n", "default"]
        probe += ["--address", self.address]
        wait_for(lambda: subprocess.run(probe, capture_output=True).returncode == 0)
        return self

    def ask(self, *args):
        return json.loads(sh(need("temporal"), *args, "--address", self.address, "-o", "json"))

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Worker:
    def __init__(self, root, name, *args, env=None):
        self.state = Path(root, f"worker-{name}")
        self._log = self.state.with_suffix(".log")
        argv = [*AGENT, "worker", "--state-dir", self.state, "--name", name, *map(str, args)]
        env = os.environ | {"AAR_AGENT_TOKEN": TOKEN} | (env or {})
        with self._log.open("w") as log:
            self.process = subprocess.Popen(argv, stderr=log, env=env)

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log
        return self

    stop = Daemon.stop

    def close(self):
        if self.process.returncode is None:
            assert self.stop() == 0, self.log
        assert "Traceback" not in self.log, self.log


class Fleet(ExitStack):
    """A project with [cluster], and its workers. Its task queues are its own."""

    def __init__(self, root, address):
        super().__init__()
        self.root = Path(root)
        self.address = address
        self.queue = f"q{os.urandom(4).hex()}"

    def project(self, cluster="", **options):
        top = f'[cluster]\ntemporal = "{self.address}"\nqueue = "{self.queue}"\n{cluster}'
        server = f'worker_token = "{TOKEN}"'
        return Project(self.root, top=top, server=server, port=free_port(), **options)

    def start_worker(self, name, *args, env=None):
        where = ("--temporal", self.address, "--queue", self.queue)
        return self.enter_context(closing(Worker(self.root, name, *where, *args, env=env)))

    def workers(self, *names):
        started = {name: self.start_worker(name) for name in names}
        return {name: worker.says("connected to Temporal") for name, worker in started.items()}


def abi_once(daemon, abi="x86_64", **fields):
    """That ABI of the newest run, once its fields contain those texts."""

    def reached():
        for run in daemon.runs()[:1]:
            status = run["abis"][abi]
            if all(text in str(status[key]) for key, text in fields.items()):
                return status
            assert run["state"] in ("queued", "running"), run
        return None

    return wait_for(reached)


def libraries(run):
    with zipfile.ZipFile(run["artifact"]["path"]) as aar:
        return {name: aar.read(name) for name in aar.namelist() if name.endswith(".so")}


def publications(project):
    return list(project.state.glob("maven/**/*.aar"))


def stand_in_ndk(folder, version):
    """Enough of an NDK to be recognised; the tests' build script does not call it."""
    files = {"source.properties": f"Pkg.Revision = {version}\n"}
    return write(folder, files | {"build/cmake/android.toolchain.cmake": ""})
