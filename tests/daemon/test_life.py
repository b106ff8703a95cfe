"""Starting, stopping, reloading and dying."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from agent.daemon.daemon import serve
from agent.daemon.services import Services
from agent.plan.configuration import load_config
from tests.conftest import ROOT
from tests.process.test_supervise import alive
from tests.support.machine import need, sh, until, wait_for
from tests.support.receiver import Receiver


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_goes_on_without_rebuilding_what_was_finished(project, how):
    project.settings(build_abis=["x86", "x86_64"])
    project.hook('[ $AAR_ABI = x86 ] || { setsid sleep 600 & echo $! >> "$ROOT/pids"; gate go; }')
    with Receiver() as receiver:
        project.configure(
            f'[[project.notify]]\nurl = "{receiver.url}"\nsecret = "{receiver.secret}"'
        )
        receiver.respond = lambda _: 503
        with project.daemon() as daemon:
            wait_for(lambda: any(r["abis"]["x86"]["state"] == "succeeded" for r in daemon.runs()))
            (orphan,) = wait_for(lambda: (project.root / "pids").read_text().split())
            wait_for(lambda: receiver.requests)
            assert daemon.stop(how) == (0 if how == signal.SIGTERM else -how)
        meanwhile = project.commit({"note": ""})
        receiver.respond = None
        with project.daemon() as daemon:
            assert not alive(orphan)
            project.release("go")
            daemon.wait(id=1)
            daemon.wait(id=2, commit=meanwhile)
            wait_for(lambda: len(receiver.events("run.succeeded")) == 2)
    assert sorted(project.builds) == ["x86"] * 2 + ["x86_64"] * 3
    assert receiver.accepted[0].id == receiver.requests[0].id
    assert len(receiver.events("run.started")) == 2


def test_reloading_disturbs_no_build_and_a_bad_file_changes_nothing(project):
    project.hook("gate go")
    with project.daemon() as daemon:
        wait_for(lambda: project.builds)
        project.configure("nonsense = 1")
        wait_for(lambda: "keeping the previous one" in daemon.log)
        other = (
            '[[project]]\nname = "two"\nsource = "source"\ncommand = ["./build.sh"]\ngroup = "g"'
        )
        project.configure(other)
        daemon.wait("running", project="two")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.log.count("configuration reloaded") == 2)
        project.release("go")
        daemon.wait(project="tiny"), daemon.wait(project="two")
    assert len(project.builds) == 2


def test_a_second_daemon_and_a_taken_port_are_refused(project):
    with project.daemon() as daemon:
        second = project.cli("run")
        assert (second.returncode, f"(pid {daemon.process.pid})" in second.stderr) == (2, True)
        project.configure(top='state_dir = "other"', port=daemon.url.rpartition(":")[2])
        third = project.cli("run")
        assert (third.returncode, "server.listen" in third.stderr) == (2, True)


def test_systemd_is_told_of_each_phase(project):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # an abstract name of the kernel's choosing
        systemd.settimeout(60)

        def hear(word):
            while word not in (message := systemd.recv(999).decode()):
                pass
            return message

        env = {
            "NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode(),
            "WATCHDOG_USEC": "1000000",
        }
        with project.daemon(env) as daemon:
            hear("READY=1"), hear("WATCHDOG=1")
            daemon.process.send_signal(signal.SIGHUP)
            assert "MONOTONIC_USEC=" in hear("RELOADING=1")
            hear("READY=1")
        hear("STOPPING=1")


@pytest.mark.parametrize("unit", sorted(ROOT.glob("systemd/*.service")), ids=lambda path: path.name)
def test_the_units_are_valid_and_hardened(unit, tmp_path):
    analyze, installed = need("systemd-analyze"), tmp_path / unit.name
    installed.write_text(re.sub(r"/\S+/bin/aar-agent", sys.executable, unit.read_text()))
    sh(analyze, "verify", "--recursive-errors=no", installed)
    report = sh(analyze, "security", "--offline=true", installed)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 5


async def test_a_service_that_dies_is_reported_and_restarted(monkeypatch):
    async def service():
        starts.append(services.dead())
        raise KeyError

    monkeypatch.setattr("agent.daemon.services._PAUSE", 0.05)
    services, starts = Services(), []
    services.start("watcher", service)
    await until(lambda: services.dead() == ["watcher"] and len(starts) > 1)
    await services.stop()
    assert starts[:2] == [[], []]


@pytest.fixture
def small_disk(project):
    project.state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", project.state]
    if os.getuid() != 0 or subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("this user may not mount a small disk")
    yield project.state
    sh("umount", "--lazy", project.state)


def test_a_full_disk_fails_the_run_visibly_and_corrupts_nothing(project, small_disk):
    project.configure(limits="min_free_disk = 0")
    project.hook(f"! first fill || cat /dev/zero > {small_disk}/filler")
    with project.daemon() as daemon:
        assert "full" in daemon.wait("failed")["error"]
        (small_disk / "filler").unlink()
        daemon.wait(commit=project.commit())
    with project.daemon() as daemon:
        assert [run["state"] for run in daemon.runs()] == ["succeeded", "failed"]


async def test_an_edit_of_the_configuration_during_the_start_is_not_lost(project):
    ready = asyncio.Future()

    def load_and_edit(path):
        config = load_config(path)
        project.configure('artifact = "edited"')
        return config

    async def on_ready(daemon):
        ready.set_result(daemon.engine)

    serving = asyncio.create_task(serve(project.config, load_and_edit, on_ready))
    try:
        engine = await ready
        await until(lambda: engine.config.projects[0].artifact == "edited")
    finally:
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)
