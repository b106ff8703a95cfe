"""A small real project, and the real daemon around it.

Its build script compiles one library with clang, and first runs `<root>/hook` if that exists:
that is how a test makes a build wait, fail or misbehave, without changing the build's inputs.
"""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from agent.plan.configuration import load_config
from agent.runs.engine import Engine
from tests.support import watched_loop
from tests.support.machine import AGENT, agent, need, sh, wait_for, write

WATCHED_AGENT = [sys.executable, "-m", watched_loop.__name__]

BUILD = """#!/bin/sh
set -e
ROOT='{root}'
echo "$AAR_ABI" >> "$ROOT/builds"
# `gate NAME` waits until the test calls `release(NAME)`.
gate() {{ while [ -d "$ROOT" ] && [ ! -e "$ROOT/open-$1" ]; do sleep 0.02; done; }}
# `first NAME` is true only the first time.
first() {{ mkdir "$ROOT/first-$1" 2>/dev/null; }}
[ ! -e "$ROOT/hook" ] || . "$ROOT/hook"
case $AAR_ABI in
  armeabi-v7a) target=armv7a-linux-androideabi ;;
  arm64-v8a) target=aarch64-linux-android ;;
  x86) target=i686-linux-android ;;
  *) target=x86_64-linux-android ;;
esac
clang --target=$target$AAR_MIN_SDK -shared -fPIC -nostdlib -fuse-ld=lld -Wl,-soname,libtiny.so \\
  -Wl,-z,max-page-size=16384 -Wl,-z,common-page-size=16384 "$@" tiny.c -o "$AAR_OUT/libtiny.so"
"""

CONFIG = """\
{top}
[server]
listen = "127.0.0.1:{port}"
{server}
[limits]
grace = 0.5
{limits}
[retry]
delay = 0.01

[[project]]
name = "tiny"
source = "{source}"
command = ["./build.sh"]
group = "org.example"
{project}
"""


def git(folder, *args):
    return sh("git", "-C", folder, "-c", "protocol.file.allow=always", *args)


def repository(folder, files):
    write(folder, files)
    git(folder, "init", "-qb", "main")
    commit(folder, {}, "First")
    return Path(folder)


def commit(folder, files, subject="Change"):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


class Project:
    def __init__(self, root, abis=("x86_64",), files=None, **config):
        need("clang")
        self.root = Path(root)
        self.config = self.root / "agent.toml"
        self.state = self.root / "state"
        self._edits = 0
        own = {"build.sh": BUILD.format(root=root), "VERSION_NUMBER": "1.0.0\n"}
        own["tiny.c"] = "int answer(void) { return 0; }\n"
        self.source = repository(self.root / "source", own | (files or {}))
        self.settings(build_abis=list(abis))
        self.configure(**config)

    def configure(self, project="", *, top="", server="", limits="", port=0, source="source"):
        """Each argument is TOML for that part of agent.toml; `project` may add further tables."""
        parts = {"top": top, "server": server, "limits": limits, "port": port, "source": source}
        self._replace("agent.toml", CONFIG.format(project=project, **parts))

    def settings(self, variant="default", **keys):
        keys = {"build_params": [], "build_abis": ["x86_64"]} | keys
        self._replace(f"settings/{variant}.json", json.dumps(keys))

    def _replace(self, name, text):
        write(self.root, {f"{name}.new": text})
        (self.root / f"{name}.new").replace(self.root / name)

    def hook(self, script):
        self._replace("hook", script)

    def release(self, name):
        (self.root / f"open-{name}").touch()

    def git(self, *args):
        return git(self.source, *args)

    def commit(self, files=None, subject="Change"):
        """By default, a change to the library."""
        self._edits += 1
        change = {"tiny.c": f"int answer(void) {{ return {self._edits}; }}\n"}
        return commit(self.source, change if files is None else files, subject)

    @property
    def builds(self):
        """The ABI of each start of the build script so far."""
        path = self.root / "builds"
        return path.read_text().split() if path.exists() else []

    def cli(self, command, *args, **options):
        return agent(command, "-c", self.config, *args, **options)

    def build(self, *args, code=0, **options):
        """The runs of one `build` command."""
        done = self.cli("build", "--json", *args, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    async def run(self, *variants, ref=None, clean=False):
        """One run, inside this process, which spares a test the start of another."""
        (run,) = await self.runs(*variants, ref=ref, clean=clean)
        return run

    async def runs(self, *variants, ref=None, clean=False):
        """The same for several variants at once."""
        async with Engine.open(load_config(self.config), "test") as engine:
            runs = await engine.trigger("tiny", variants, ref, clean)
            for run in runs:
                await engine.dispatcher.wait(run.id)
            return runs

    @contextmanager
    def daemon(self, env=None, program=None):
        daemon = Daemon(self.config, self.state, env, program)
        try:
            yield daemon.ready()
        finally:
            daemon.stop()
        assert "Traceback" not in daemon.log, daemon.log
        assert not daemon.stalls, "\n".join(daemon.stalls)


class Daemon:
    program = AGENT  # as the benchmarks run it; under pytest, conftest.py makes it WATCHED_AGENT

    def __init__(self, config, state, env=None, program=None):
        self.state = state
        self.url = self.token = None
        self._log = Path(config).with_name("daemon.log")
        with self._log.open("a") as log:
            argv = [*(program or self.program), "run", "-c", config]
            self.process = subprocess.Popen(argv, stderr=log, env=os.environ | (env or {}))

    @property
    def log(self):
        return self._log.read_text()

    @property
    def stalls(self):
        """What has held up the event loop."""
        lines = self.log.splitlines()
        return sorted({line for line in lines if line.startswith(watched_loop.REPORT)})

    def ready(self):
        def announced():
            assert self.process.poll() is None, self.log
            try:
                holder = json.loads((self.state / "lock").read_text())
            except (OSError, ValueError):
                return None
            return holder.get("pid") == self.process.pid and holder.get("url")

        self.url = wait_for(announced)
        token = self.state / "token"
        self.token = token.read_text().strip() if token.exists() else None
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def request(self, path, body=None):
        """The decoded JSON of a GET, or of a POST when there is a body."""
        return json.loads(self.read(path, body))

    def read(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(
            urllib.request.Request(self.url + path, data, headers)
        ) as reply:
            return reply.read()

    def runs(self, **fields):
        """Newest first."""
        return [run for run in self.request("/api/runs") if fields.items() <= run.items()]

    def wait(self, state="succeeded", **fields):
        """The newest run with those fields, once it is in that state."""

        def reached():
            for run in self.runs(**fields)[:1]:
                assert run["state"] in (state, "queued", "running"), run
                return run["state"] == state and run
            return None

        return wait_for(reached)
