"""Lets a build's Ninja take its jobs from the machine's pool."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from agent.errors import BuildError
from agent.process import tool
from agent.process.failures import Signature
from agent.process.runner import Runner
from agent.recipes.toolchain import find_ninja

_NO_POOL = "aar-agent-no-jobserver"


class _OldMake(BuildError):
    """GNU make before 4.4 dies on seeing a pool."""


_OLD_MAKE = Signature(_OldMake, "make cannot share jobs", "invalid --jobserver-auth")


async def run_pooled(
    run: Runner, argv: tool.Argv, build_dir: Path, pool: Callable[[], AbstractContextManager[str]]
) -> bool:
    """Says whether it built. Ninja joins a pool from 1.13 on, and we learn that a build calls an
    old make (for an ExternalProject, say) only when it does."""
    ninja = await asyncio.to_thread(_ninja_of, build_dir)
    if run.sandbox and ninja != str(await asyncio.to_thread(find_ninja)):
        return False  # the build has named that program, and it is about to run outside
    version = (await tool.run([ninja, "--version"], check=False)).text if ninja else ""
    if [int(number) for number in re.findall(r"\d+", version)[:2]] < [1, 13]:
        return False
    env = {name: text for name, text in run.env.items() if name != "CMAKE_BUILD_PARALLEL_LEVEL"}
    unlimited = replace(run, env=env, failures=(_OLD_MAKE, *run.failures))
    try:
        with pool() as makeflags:
            fifo = Path(makeflags.partition("fifo:")[2])
            await unlimited.granting(reads=[fifo])(argv, env={"MAKEFLAGS": makeflags})
    except _OldMake:
        run.log.note("aar-agent: make cannot share jobs; going on with a fixed share")
        (build_dir / _NO_POOL).touch()
        return False
    return True


def _ninja_of(build_dir: Path) -> str | None:
    if (build_dir / _NO_POOL).exists() or not (build_dir / "build.ninja").exists():
        return None
    cache = (build_dir / "CMakeCache.txt").read_text(errors="replace")
    program = re.search(r"^CMAKE_MAKE_PROGRAM:\w+=(.+)", cache, re.MULTILINE)
    return program[1] if program else None
