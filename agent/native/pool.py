"""Lets a build's Ninja take its jobs from the machine's pool."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from agent import files
from agent.errors import BuildError
from agent.process import tool
from agent.process.failures import Signature
from agent.process.runner import Runner
from agent.recipes import cmake_reply
from agent.recipes.toolchain import find_ninja

_NO_POOL = "aar-agent-no-jobserver"
_versions: dict[object, list[int]] = {}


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
    if not ninja or await _version_of(ninja) < [1, 13]:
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


async def _version_of(ninja: str) -> list[int]:
    """Remembered only for an absolute path, whose file shows when it is replaced."""
    key = (ninja, os.path.isabs(ninja) and files.version_of(ninja))
    if not (key[1] and key in _versions):
        text = (await tool.run([ninja, "--version"], check=False)).text
        _versions[key] = [int(number) for number in re.findall(r"\d+", text)[:2]]
    return _versions[key]


def _ninja_of(build_dir: Path) -> str | None:
    if (build_dir / _NO_POOL).exists() or not (build_dir / "build.ninja").exists():
        return None
    return cmake_reply.cached(build_dir, "CMAKE_MAKE_PROGRAM")
