"""The peer of two benchmarks: a Buildbot master and worker with a builder for each ABI."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent.model import ABIS
from tests.support.machine import free_port, need, sh, wait_for, write
from tests.support.project import commit

_MASTER = """\
from buildbot.plugins import schedulers, steps, util, worker
from buildbot.process.results import SUCCESS

def note(result):
    with open({results!r}, "a") as file:
        file.write("ok\\n" if result == SUCCESS else "failed\\n")
    return result

class Script(steps.ShellCommand):
    def run(self):
        return super().run().addCallback(note)

abis = {abis!r}
checkout = steps.Git(repourl={source!r}, mode="incremental", haltOnFailure=True)
out = util.Interpolate("%(prop:builddir)s")

def builder(abi):
    env = dict(AAR_ABI=abi, AAR_MIN_SDK="24", AAR_OUT=out)
    factory = util.BuildFactory([checkout, Script(command=["./build.sh"], env=env)])
    return util.BuilderConfig(name=abi, workernames=["worker"], factory=factory)

BuildmasterConfig = dict(
    buildbotNetUsageData=None,
    buildbotURL="http://127.0.0.1:{web}/",
    workers=[worker.Worker("worker", "password")],
    protocols=dict(pb=dict(port="tcp:{workers}:interface=127.0.0.1")),
    www=dict(port="tcp:{web}:interface=127.0.0.1", change_hook_dialects=dict(base=True)),
    schedulers=[schedulers.SingleBranchScheduler(name="all", branch="main", builderNames=abis)],
    builders=[builder(abi) for abi in abis],
)
"""
# `buildbot sendchange` would add the start of a Python to Buildbot's time.
_HOOK = """#!/bin/sh
exec {curl} -sf --noproxy '*' -o /dev/null http://127.0.0.1:{web}/change_hook/base \\
  -d branch=main -d author=Test -d comments=Change -d revision="$(git rev-parse HEAD)"
"""


@dataclass
class Buildbot:
    pids: list
    results: Path
    commits: int = 0

    def wait(self):
        """Until every builder has built one more commit."""
        self.commits += 1
        wait_for(lambda: len(self.results.read_text().split()) == self.commits * len(ABIS))
        assert "failed" not in self.results.read_text()


@contextmanager
def buildbot(folder, source):
    """It runs `./build.sh` on each commit in `source`, which gets a post-commit hook."""
    master, worker, results = folder / "master", folder / "worker", folder / "results"
    ports = {"web": free_port(), "workers": free_port()}
    config = _MASTER.format(abis=list(ABIS), source=str(source), results=str(results), **ports)
    write(folder, {"master/master.cfg": config, "results": ""})
    sh(need("buildbot"), "create-master", master)
    address = f"127.0.0.1:{ports['workers']}"
    sh(need("buildbot-worker"), "create-worker", worker, address, "worker", "password")
    with ExitStack() as stack:
        pids = [
            stack.enter_context(_started("buildbot", master, "BuildMaster is running")),
            stack.enter_context(_started("buildbot-worker", worker, "worker is ready")),
        ]
        write(source, {".git/hooks/post-commit": _HOOK.format(curl=need("curl"), **ports)})
        peer = Buildbot(pids, results)
        commit(source, {}, "Make the checkouts")
        peer.wait()
        yield peer


@contextmanager
def _started(program, folder, ready):
    output, log = folder / "output.log", folder / "twistd.log"
    log.touch()
    with output.open("w") as file:
        argv = [need(program), "start", "--nodaemon", folder]
        process = subprocess.Popen(argv, stdout=file, stderr=file, start_new_session=True)
    try:
        wait_for(lambda: process.poll() is not None or ready in log.read_text())
        assert process.poll() is None, output.read_text() + log.read_text()
        yield process.pid
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
