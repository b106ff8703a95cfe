"""Runs a user's build: output to a log, a watch on silence, and no process left afterwards."""

import asyncio
import fcntl
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agent.errors import TransientBuildError
from agent.process import leader
from agent.process.environment import OWNER
from agent.process.output import BuildLog
from agent.process.tool import Argv, exit_of, spawn
from agent.tasks import uninterrupted
from agent.units import format_duration

_CHUNK = 1024 * 1024


async def supervise(
    argv: Argv, *, cwd: Path, env: Mapping[str, str], log: BuildLog, silence: float, grace: float
) -> int:
    """The exit code of `argv`; 128 + N for signal N. `env` is its whole environment.

    However this ends, cancellation included, the command's descendants have ended first.
    """
    reader, writer = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _CHUNK)
    try:
        child = start(argv, cwd, env, writer, grace)
    except BaseException:
        os.close(reader)
        raise
    finally:
        os.close(writer)
    pump = _Pump(reader, log)
    try:
        while (patience := log.last_output + silence - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    return await exit_of(child)
        raise TransientBuildError(
            f"The build printed nothing for {format_duration(silence)} and was stopped. "
            "If that is normal for it, raise limits.silence."
        )
    finally:
        await uninterrupted(_finish(child, pump))


def start(
    argv: Argv, cwd: Path, env: Mapping[str, str], out: int, grace: float, pipes: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """The leader of `argv`, which ends all that it started when we close its input, or die."""
    launch = [sys.executable, "-I", "-S", leader.__file__, str(grace), *argv]
    return spawn(launch, cwd, env, subprocess.PIPE, out, out, pipes)


async def end(child: subprocess.Popen[bytes]) -> None:
    assert child.stdin
    child.stdin.close()
    if await exit_of(child) < 0:  # the leader itself was killed, and could not clean up
        await asyncio.to_thread(_kill_session, child.pid)


async def _finish(child: subprocess.Popen[bytes], pump: "_Pump") -> None:
    await end(child)
    await pump.drain()


class _Pump:
    """Copies a pipe to a log on a thread of its own, so that output costs the loop nothing."""

    def __init__(self, pipe: int, log: BuildLog) -> None:
        self._loop = asyncio.get_running_loop()
        self._done = asyncio.Event()
        self._stop, self._stopper = os.pipe()
        threading.Thread(target=self._copy, args=(pipe, log), daemon=True).start()

    async def drain(self) -> None:
        """Take what the pipe holds now. A cache server may keep it open for hours."""
        os.close(self._stopper)
        await self._done.wait()

    def _copy(self, pipe: int, log: BuildLog) -> None:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        poller.register(self._stop, select.POLLIN)
        try:
            while pipe in (ready := dict(poller.poll())) and (chunk := os.read(pipe, _CHUNK)):
                log.write(chunk)
                if self._stop in ready:  # one read empties the pipe
                    break
            log.flush()
        finally:
            os.close(pipe)
            os.close(self._stop)
            self._loop.call_soon_threadsafe(self._done.set)


def _kill_session(session: int) -> None:
    for pid in leader.pids():
        with suppress(OSError):
            if os.getsid(pid) == session:
                os.kill(pid, signal.SIGKILL)


def kill_survivors(owner: str, patience: float = 30) -> int:
    """End what a dead daemon left running, and return how many processes that was. Blocks.

    They are known by a variable in their environment, not by stored pids, which get reused.
    Leaders go last: their subtrees include children that cleared their environment.
    """
    mark = os.fsencode(f"{OWNER}={owner}")
    killed: set[int] = set()
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        environments = {pid: leader.proc_file(pid, "environ").split(b"\0") for pid in leader.pids()}
        marked = {pid for pid, variables in environments.items() if mark in variables}
        marked -= {os.getpid(), os.getppid()}
        if not marked:
            break
        below = {pid for root in marked for pid in leader.descendants(root)} - {os.getpid()}
        # A zombie has no command line, and only its parent's death removes it.
        for pid in {pid for pid in below if leader.proc_file(pid, "cmdline")} or marked:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                killed.add(pid)
        time.sleep(0.01)
    return len(killed)
