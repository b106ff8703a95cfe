"""Finding real programs, and waiting for things to happen."""

import asyncio
import inspect
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Where `.ci/install` puts what does not come from the system: TOOLS/<package>/bin/<program>.
TOOLS = Path(os.environ.get("AAR_TEST_TOOLS", Path.home() / ".cache/aar-agent-tools"))
AGENT = [sys.executable, "-m", "agent"]


def missing(what):
    """Skip on a developer's machine, fail in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing; see .ci/install")


def need(program):
    """The path of a program, or of a file when given an absolute path."""
    if os.path.isabs(program):
        return program if os.path.exists(program) else missing(program)
    # A package's own program comes first: the system's `gradle` is an old one.
    folders = [f"{TOOLS}/{program}/bin", os.environ["PATH"], "/usr/sbin"]
    folders += map(str, sorted(TOOLS.glob("*/bin")))
    return shutil.which(program, path=os.pathsep.join(folders)) or missing(program)


def reference(name):
    """A file of the third-party reference material, which is not part of this repository."""
    folder = os.environ.get("AAR_TEST_REFERENCE")
    if not folder:
        missing("AAR_TEST_REFERENCE, the folder of reference files,")
    return Path(need(str(Path(folder).resolve() / name)))


def real_aar(name):
    """A published AAR, which `.ci/run` downloads."""
    reference("real-aars.json")
    return Path(need(str(TOOLS / "real-aars" / f"{name}.aar")))


def android_sdk():
    """With Debian's real android.jar, of API 23."""
    return Path(need(str(TOOLS / "android-sdk")))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def sh(*argv, **options):
    """Run a program that must succeed, and return what it printed."""
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv}\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def agent(*args, env=None, **options):
    """Run the real command line."""
    argv, env = [*AGENT, *map(str, args)], os.environ | (env or {})
    done = subprocess.run(argv, capture_output=True, text=True, env=env, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def write(folder, files):
    """Create files from {relative path: text or bytes}. Scripts become executable."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if content[:2] == "#!":
            path.chmod(0o755)
    return Path(folder)


def wait_for(condition, timeout=90):
    """The first true value of `condition()`. The time limit only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up on {inspect.getsource(condition).strip()}"
        time.sleep(0.02)
    return value


async def until(condition, timeout=90):
    """`wait_for` inside an event loop; the condition may be a coroutine function."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(0.02)


def processor_seconds(pid):
    """Of that process, and of all the descendants that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
