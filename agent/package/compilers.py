"""Runs javac and kotlinc: in a JVM that stays where that is safe, and else as new processes."""

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agent.logs import log
from agent.package.jdk import ENVIRONMENT, JVM_FLAGS, Jdk, write_arguments
from agent.package.sources import TEMPLATES
from agent.process.environment import for_build
from agent.process.resident import Program, Resident
from agent.process.runner import Runner
from agent.process.tool import Argv
from agent.threads import in_thread

_FLAGS = (
    *JVM_FLAGS,
    *("-Xmx2g", "-XX:MaxMetaspaceSize=1g", "-XX:+ExitOnOutOfMemoryError"),
    *("-XX:+SuppressFatalErrorMessage", "-XX:-CreateCoredumpOnCrash", "-Djava.awt.headless=true"),
)
_VERDICTS = (0, 1)  # both compilers' other exit codes mean that they broke down
_PATIENCE = 10  # seconds of waiting for another compile; about what a new kotlinc takes longer


@dataclass(frozen=True)
class Call:
    """One compile, for the folder of the runner that it is given to."""

    jdk: Jdk
    arguments: Sequence[str | Path]  # those that start with ./ are paths
    scratch: Path
    kotlin: tuple[str, ...] = ()  # for kotlinc: its jar, and the hash of that


class Compilers:
    """Shared by all runs, many of which may start at once."""

    def __init__(self, *, resident: bool = False) -> None:
        """A command that compiles once would gain nothing from a `resident` JVM."""
        self.turns = asyncio.Semaphore(2)
        self._jvm = Resident() if resident else None
        self._busy = asyncio.Lock()

    async def stop(self) -> None:
        if self._jvm:
            await self._jvm.stop()

    def keep_for(self, idle: float) -> None:
        if self._jvm:
            self._jvm.keep_for(idle)

    async def run_warm(self, run: Runner, call: Call) -> tuple[int, str] | None:
        """As `Runner.attempt`. None means that the caller has to start the compiler itself."""
        # A class path with a colon in it is given by relative paths, and the JVM cannot move.
        is_movable = os.pathsep not in f"{run.cwd}{call.scratch}"
        is_wanted = run.limits.compiler_idle and not run.sandbox and call.jdk.is_whole
        if not (self._jvm and is_wanted and is_movable):
            return None
        async with self._turn() as has_come:
            return await _ask(self._jvm, run, call) if has_come else None

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[bool]:
        has_come = False
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                has_come = await self._busy.acquire()
        try:
            yield has_come
        finally:
            if has_come:
                self._busy.release()


async def _ask(jvm: Resident, run: Runner, call: Call) -> tuple[int, str] | None:
    tree, name = run.cwd.resolve(), "kotlinc" if call.kotlin else "javac"
    arguments = (tree / each if str(each).startswith("./") else each for each in call.arguments)
    listing = await in_thread(write_arguments, call.scratch / f"{name}.arguments", arguments)
    messages = call.scratch / f"{name}.messages"
    request = os.fsencode("\0".join([str(messages), listing, *call.kotlin]))
    run.log.begin(f"{shlex.join([name, listing])}  # in the resident JVM")
    code = await jvm.ask(_program(call.jdk), request, grace=run.limits.grace)
    if code is None or code not in _VERDICTS:
        await jvm.stop()
        cause = jvm.last_words
        log.warning(
            "the resident JVM failed and is replaced", compiler=name, code=code, cause=cause
        )
        run.log.note(f"aar-agent: the resident JVM failed; starting {name} by itself")
        return None

    def report() -> str:
        text = messages.read_bytes().replace(os.fsencode(f"{tree}/"), b"" if call.kotlin else b"./")
        run.log.write(text)
        run.log.flush()
        return run.log.excerpt() if code else ""

    return code, await in_thread(report)


def _program(jdk: Jdk) -> Program:
    """It serves all projects, so it gets none of the variables that `env` lets through."""
    argv: Argv = [jdk.program("java"), *_FLAGS, "-cp", ".", TEMPLATES / "ResidentCompilers.java"]
    return Program(argv, TEMPLATES, {**for_build(()).variables, **ENVIRONMENT}, jdk.identity)
