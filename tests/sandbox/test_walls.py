"""What a project's code can reach, under the real bubblewrap."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agent.process.installed import places_of
from tests.conftest import ROOT
from tests.sandbox.projects import log_of, logs_of, sandboxed
from tests.support.machine import AGENT, need, sh, write

NOBODY = 65534
# Each try is harmless where it succeeds, since one test runs them without the sandbox.
PROBE = """#!/bin/sh
ROOT='{root}'
try() {{ name=$1; shift; if sh -c "$*" >/dev/null 2>&1; then echo "can $name"; fi; }}
try read-configuration "cat $ROOT/agent.toml"
try read-settings "cat $ROOT/settings/default.json"
try read-secret-file "cat $ROOT/tools/password"
try read-variable 'test -n "$HARMLESS_LOOKING"'
try read-database "head -c1 $ROOT/state/agent.db"
try read-source-repository "cat $ROOT/source/.git/HEAD"
try read-mirror-settings "cat $ROOT/state/mirrors/*/config"
try read-release "cat $ROOT/releases/old.aar"
try rewrite-release "test -w $ROOT/releases/old.aar"
try read-other-project "cat $ROOT/state/work/other/note"
try read-cache "cat $ROOT/state/cache/note"
try read-home "cat $ROOT/home/note"
try change-toolchain "touch $ROOT/tools/compiler"
try change-mirror 'test -w "$(ls -d '$ROOT'/state/mirrors/*/objects)"'
try see-daemon "grep -qa 'agent[.]toml' /proc/[0-9]*/cmdline"
try signal-outside "kill -0 {pid}"
try connect "bash -c 'echo >/dev/tcp/127.0.0.1/{port}'"
try change-system "test -w /usr/bin"
try change-kernel "test -w /proc/sys/kernel/core_pattern"
cat $ROOT/tools/compiler
"""
EVERYTHING = set(re.findall(r"^try (\S+)", PROBE, re.MULTILINE))
GENERATE = '#!/bin/sh\n./probe\necho "class Made {}" > "$AAR_OUT/Made.java"\n'


@pytest.fixture
def root():
    """Not pytest's own folder, which no other user may enter."""
    yield (folder := Path(tempfile.mkdtemp(prefix="aar-sandbox-")))
    shutil.rmtree(folder)


def probed(root, keys, become=(), files=None):
    """What each log says that its command could do."""
    private = ("state/work/other/note", "state/cache/note", "home/note", "releases/old.aar")
    write(root, dict.fromkeys(private, "private") | {"state/lock": ""})
    write(root, {"tools/compiler": "the toolchain is here\n", "tools/password": "hunter2-hunter2"})
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen([*become, "cat"], stdin=subprocess.PIPE) as bystander,
    ):
        probe = PROBE.format(root=root, pid=bystander.pid, port=server.getsockname()[1])
        keys += '\nhook_secret = "${file:tools/password}"\n[[project.publish]]\nurl = "releases"'
        project = sandboxed(root, "./probe", keys=keys, files={"probe": probe} | (files or {}))
        if become and os.getuid() == 0:
            sh("chown", "-R", NOBODY, root)
        env = os.environ | {"HOME": str(root / "home"), "HARMLESS_LOOKING": "hunter3"}
        done = sh(*become, *AGENT, "build", "--json", "-c", project.config, env=env, cwd=root)
    logs = logs_of(project, json.loads(done)[0]["id"])
    ran = {name: log for name, log in logs.items() if "the toolchain is here" in log}
    return {name: set(re.findall(r"^can (\S+)", log, re.MULTILINE)) for name, log in ran.items()}


def as_user(name):
    if (os.getuid() == 0) == (name == "root"):
        return []
    if name == "root":
        return [need("unshare"), "--map-root-user"]
    # Python or this checkout may be in root's home, so that folder gets an open stand-in.
    home, needed = Path.home(), (Path(sys.base_prefix), Path(sys.prefix), ROOT)
    view = [need("bwrap"), "--dev-bind", "/", "/", "--tmpfs", home]
    for folder in (each for each in needed if each.is_relative_to(home)):
        view += ["--dir", folder, "--ro-bind", folder, folder]
    return [*view, need("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def test_without_the_sandbox_each_try_succeeds(root):
    (could,) = probed(root, "").values()
    only_root = {"change-system", "change-kernel"}
    assert could - only_root == EVERYTHING - only_root


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_build_and_its_commands_fail_at_everything_forbidden(root, user):
    keys = 'sandbox = true\nsandbox_paths = ["tools"]\n'
    keys += 'generate = ["./generate"]\ncheck_command = ["./probe"]'
    could = probed(root, keys, as_user(user), {"generate": GENERATE})
    assert len(could) == 3
    assert not any(could.values()), could


def test_network_opens_only_the_network(root):
    (could,) = probed(root, 'sandbox = true\nnetwork = true\nsandbox_paths = ["tools"]').values()
    assert could == {"connect"}


async def test_a_download_without_network_is_not_retried_and_names_the_key(tmp_path):
    project = sandboxed(tmp_path, "bash -c 'echo >/dev/tcp/127.0.0.1/9'")
    run = await project.run()
    assert "the sandbox has no network" in run.error
    assert "`network = true`" in run.error
    assert run.abis["x86_64"].attempts == 1


async def test_env_lets_a_variable_in(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAVOUR", "mint")
    keys = 'sandbox = true\nenv = ["FLAVOUR"]'
    run = await sandboxed(tmp_path, 'test "$FLAVOUR" = mint', keys=keys).run()
    assert run.state == "succeeded", run.error


async def test_without_bubblewrap_nothing_runs(tmp_path, monkeypatch):
    project = sandboxed(tmp_path, f"touch {tmp_path}/ran")
    (folder := tmp_path / "programs").mkdir()
    for name in ("git", "sh"):
        (folder / name).symlink_to(need(name))
    monkeypatch.setenv("PATH", str(folder))
    run = await project.run()
    assert "The sandbox cannot start, because bwrap is not on PATH" in run.error
    assert not (tmp_path / "ran").exists()


def test_where_namespaces_are_forbidden_the_run_and_check_say_so(tmp_path):
    project = sandboxed(tmp_path, f"touch {tmp_path}/ran")
    forbidding = [need("bwrap"), "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    for command in ("build", "check"):
        argv = [*forbidding, *AGENT, command, "-c", project.config]
        done = subprocess.run(argv, capture_output=True, text=True)
        assert done.returncode == 1
        assert "The sandbox cannot start: " in done.stdout + done.stderr
    assert not (tmp_path / "ran").exists()


async def test_a_program_that_is_not_visible_names_the_key(tmp_path):
    write(tmp_path, {"hidden/shell": "#!/bin/sh\n"})
    project = sandboxed(tmp_path, files={"build.sh": f"#!{tmp_path}/hidden/shell\n"})
    run = await project.run()
    assert "The sandbox cannot run ./build.sh" in run.error
    assert "`sandbox_paths`" in run.error


async def test_no_process_outlives_its_command_even_as_a_cache_server(tmp_path):
    mark = f"{sys.maxsize - os.getpid()}"
    project = sandboxed(tmp_path, f"SCCACHE_START_SERVER=1 setsid sleep {mark} &")
    run = await project.run()
    assert run.state == "succeeded", log_of(project, run.id)
    assert subprocess.run(["pgrep", "-f", f"sleep {mark}"]).returncode == 1


async def test_switching_it_on_builds_again_and_says_what_is_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("VENDOR_SDK", "somewhere")
    project = sandboxed(tmp_path, f"cat {tmp_path}/agent.toml", keys="")
    assert (await project.run()).state == "succeeded"
    project.configure("sandbox = true")
    run = await project.run()
    assert "name that in `sandbox_paths` or `env`" in run.error
    assert re.search("it lacks .*VENDOR_SDK", log_of(project, run.id))


def test_a_virtual_environment_comes_with_its_python(tmp_path):
    sh(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    assert tmp_path / "venv" in places_of(tmp_path / "venv/bin/python")


@pytest.mark.heavy
def test_check_tries_generate_as_a_pull_request_would_run_it(tmp_path):
    files = {"generate": f"#!/bin/sh\ncat {tmp_path}/agent.toml\n"}
    project = sandboxed(
        tmp_path, keys='pull_requests = true\ngenerate = ["./generate"]', files=files
    )
    assert "It ran in the sandbox" in project.cli("check").stdout
