"""Runs the commands of a build, and turns a failure into an error that quotes its cause."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from agent.errors import BuildError
from agent.process import tool
from agent.process.output import BuildLog
from agent.process.supervise import supervise
from agent.recipes.request import AbiRequest
from agent.recipes.toolchain import on_path
from agent.schedule.failures import diagnose

_NO_POOL = "aar-agent-no-jobserver"


@dataclass(frozen=True)
class Commands:
    cwd: Path
    env: Mapping[str, str]
    log: BuildLog
    silence: float
    grace: float

    async def run(
        self, argv: tool.Argv, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        start = self.log.size
        code = await supervise(
            argv,
            cwd=cwd or self.cwd,
            env={**self.env, **(env or {})},
            log=self.log,
            silence=self.silence,
            grace=self.grace,
        )
        if self.log.failure:
            raise self.log.failure
        if code != 0:
            raise await asyncio.to_thread(lambda: diagnose(code, self.log.excerpt(start)))

    async def run_pooled(
        self, argv: tool.Argv, build_dir: Path, pool: Callable[[], AbstractContextManager[str]]
    ) -> bool:
        """Ninja joins a pool from 1.13 on. GNU make before 4.4 dies on seeing one, and we
        learn that a build calls it (for an ExternalProject, say) only when it does.
        """
        if (build_dir / _NO_POOL).exists() or not await _has_new_ninja(build_dir):
            return False
        start = self.log.size
        env = {k: v for k, v in self.env.items() if k != "CMAKE_BUILD_PARALLEL_LEVEL"}
        unlimited = Commands(self.cwd, env, self.log, self.silence, self.grace)
        try:
            with pool() as makeflags:
                await unlimited.run(argv, env={"MAKEFLAGS": makeflags})
        except BuildError:
            if "invalid --jobserver-auth" not in await asyncio.to_thread(self.log.excerpt, start):
                raise
            self.log.note("aar-agent: make cannot share jobs; going on with a fixed share")
            (build_dir / _NO_POOL).touch()
            return False
        return True


async def _has_new_ninja(build_dir: Path) -> bool:
    cache = build_dir / "CMakeCache.txt"
    text = cache.read_text(errors="replace") if (build_dir / "build.ninja").exists() else ""
    if not (program := re.search(r"^CMAKE_MAKE_PROGRAM:\w+=(.+)", text, re.MULTILINE)):
        return False
    version = await tool.run([program[1], "--version"], check=False)
    return [int(number) for number in re.findall(r"\d+", version.text)[:2]] >= [1, 13]


def find_compiler_cache(request: AbiRequest) -> Path | None:
    """Blocks."""
    return (on_path("ccache") or on_path("sccache")) if request.compiler_cache else None


def compiler_cache(request: AbiRequest, workspace: Path, folder: Path) -> dict[str, str]:
    """The environment that makes CMake compile through ccache or sccache. Blocks."""
    launcher = find_compiler_cache(request)
    env = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"} if request.clean else {}
    if launcher:
        env |= {f"CMAKE_{language}_COMPILER_LAUNCHER": str(launcher) for language in ("C", "CXX")}
        # Paths relative to the workspace are the same in every variant's, so they share hits.
        env |= {"CCACHE_BASEDIR": str(workspace), "CCACHE_NOHASHDIR": "1"}
        env["CCACHE_DIR"] = str(folder)
        # Otherwise each miss runs the preprocessor as well, which adds a tenth to a cold build.
        env["CCACHE_DEPEND"] = "1"
    return env
