"""Runs a short-lived helper program and returns what it printed."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from agent import redact
from agent.errors import ToolError
from agent.process.environment import inherited
from agent.tasks import uninterrupted

Argv = Sequence[str | Path]
_ERROR_BYTES = 64 * 1024


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: bytes
    stderr: str  # its beginning, with secrets masked

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace").strip()


async def run(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | Path = b"",
    stdout: Path | None = None,
    timeout: float = 600,
    check: bool = True,
) -> Completed:
    """Run `argv` with `env` added to the inherited environment. Cancelling ends its group.

    Output goes to anonymous files, not pipes: a helper's background child (ssh's control
    master, gpg-agent) cannot then keep us waiting.
    """
    name = Path(argv[0]).name
    with ExitStack() as stack:
        out = stack.enter_context(stdout.open("wb") if stdout else anonymous_file())
        err = stack.enter_context(anonymous_file())
        source = stack.enter_context(
            stdin.open("rb") if isinstance(stdin, Path) else anonymous_file()
        )
        if isinstance(stdin, bytes):
            source.write(stdin)
            source.seek(0)
        child = spawn(argv, cwd, inherited() | dict(env or {}), source, out, err)
        try:
            # Not wait_for, which in Python 3.11 drops a cancel that comes as the child exits.
            async with asyncio.timeout(timeout):
                code = await exit_of(child)
        except TimeoutError:
            raise ToolError(f"{name} did not finish within {timeout:g} s.") from None
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                await uninterrupted(exit_of(child))
        out.seek(0)
        err.seek(0)
        message = redact.mask(err.read(_ERROR_BYTES).decode(errors="replace").strip())
        done = Completed(code, b"" if stdout else out.read(), message)
    if check and code != 0:
        raise ToolError(f"{name} failed (exit {code}): {message or redact.mask(done.text[-2000:])}")
    return done


def spawn(
    argv: Argv,
    cwd: Path | None,
    env: Mapping[str, str],
    stdin: IO[bytes] | int,
    out: IO[bytes] | int,
    err: IO[bytes] | int,
    pipes: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=out,
            stderr=err,
            cwd=cwd,
            env=env,
            start_new_session=True,
            pass_fds=pipes,
        )
    except FileNotFoundError as error:
        if cwd is not None and not cwd.is_dir():
            raise ToolError(f"Cannot run {argv[0]}: the folder {cwd} does not exist.") from error
        where = "" if os.sep in str(argv[0]) else f" on PATH ({env.get('PATH', '')})"
        raise ToolError(f"{argv[0]} was not found{where}. Install it and try again.") from error
    except OSError as error:
        raise ToolError(f"Cannot run {argv[0]}: {error.strerror}.") from error


async def exit_of(child: subprocess.Popen[bytes]) -> int:
    """Wait for the process itself, whoever else holds its output open."""
    if child.poll() is not None:
        return child.wait()
    try:
        descriptor = os.pidfd_open(child.pid)
    except (AttributeError, OSError):  # conda's Python, Linux before 5.3, or a strict sandbox
        return await asyncio.to_thread(child.wait)
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    loop.add_reader(descriptor, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
    return child.wait()


def anonymous_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # it works on a full disk too, but conda's Python lacks it
        return os.fdopen(os.memfd_create("output"), "w+b")
    return TemporaryFile()
