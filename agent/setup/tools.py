"""Checks of the programs that a run starts."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

from agent.config.root import Config
from agent.errors import AgentError, BuildError, UsageError
from agent.package.jdk import JVM_FLAGS, find_jdk
from agent.package.parts.java import Java
from agent.plan.plan import Plan
from agent.process import tool
from agent.recipes import toolchain
from agent.recipes.base import Tools
from agent.recipes.cmake import CMakeRecipe, cmakes_for
from agent.recipes.request import NativeBuild
from agent.setup import minimums
from agent.setup.results import Note, Status
from agent.source.origin import bare


async def git(config: Config) -> AsyncIterator[Note]:
    text = (await tool.run(["git", "--version"], timeout=10)).text
    found, fix = minimums.Version.find(text), f"Install git {minimums.GIT} or later."
    if not found or found >= minimums.GIT:
        yield Status.OK, text
    elif found < minimums.GIT_THAT_FETCHES:
        yield Status.FAILED, f"git {found} is too old to fetch a source. {fix}"
    else:
        needed = any(project.source != bare(project.source) for project in config.projects)
        lack = f"git {found} cannot be given the credentials in a URL, nor limits for a silent host"
        yield Status.FAILED if needed else Status.WARNING, f"{lack}. {fix}"


async def require_for_worker() -> list[str]:
    """A worker has no `check`, so it asks at its start. Returns warnings."""
    if problems := await asyncio.to_thread(list, minimums.old_packages(["cluster"])):
        raise UsageError("\n".join(problems))
    if old := await minimums.older("git", minimums.GIT):
        lack = f"git {old} cannot sign in to the daemon"
        raise UsageError(f"{lack}. Install git {minimums.GIT} or later.")
    needed = minimums.GIT_LFS_ON_WORKERS
    if toolchain.on_path("git-lfs") and (old := await minimums.older("git-lfs", needed)):
        return [f"With git-lfs {old}, sources that use LFS fail here. Install {needed} or later."]
    return []


async def native(plans: list[Plan], tree: Path | None, *, elsewhere: bool) -> AsyncIterator[Note]:
    """The ABIs that fare alike share a line."""
    abis: dict[Note, dict[str, None]] = defaultdict(dict)
    for policy, build in ((plan.policy, build) for plan in plans for build in plan.native):
        is_unsafe = policy.isolation and build.recipe.check_obeys_the_source
        async for note in _toolchain(build, None if is_unsafe else tree):
            abis[note][build.abi] = None
    for (status, message), names in abis.items():
        if not elsewhere or status is Status.OK:
            yield status, f"{', '.join(names)}: {message}"
        elif status is Status.FAILED:
            yield Status.OK, f"{', '.join(names)}: none here; the cluster's workers need their own"
    toolchain.require_program("check_command", plans[0].check_command if plans else ())


async def _toolchain(build: NativeBuild, folder: Path | None) -> AsyncIterator[Note]:
    try:
        tools = await asyncio.to_thread(build.recipe.tools, build)
        if tools.ndk:
            toolchain.checked_ndk(tools.ndk)
        if (file := build.toolchain_file) and not file.is_file():
            raise BuildError(f"The toolchain file {file} does not exist. Correct its path.")
        yield Status.OK, tools.toolchain.name
        if isinstance(build.recipe, CMakeRecipe) and (note := await _old_cmake(build, tools)):
            yield note
        if build.is_android and not toolchain.find_objcopy(tools.ndk):
            lack = "llvm-objcopy was not found, so libraries stay unstripped"
            yield Status.WARNING, f"{lack}. Install LLVM, or use an NDK."
        for warning in (*tools.warnings, *await build.recipe.check(build, folder)):
            yield Status.WARNING, warning
    except AgentError as error:
        for problem in str(error).splitlines():
            yield Status.FAILED, problem


async def _old_cmake(build: NativeBuild, tools: Tools) -> Note | None:
    if not (old := await minimums.older(cmakes_for(build)[0], minimums.CMAKE)):
        return None
    fix = f"Install CMake {minimums.CMAKE} or later, or aar-agent's `demo` extra."
    if old < minimums.CMAKE_THAT_REPLIES or tools.toolchain.name == "zig":
        return Status.FAILED, f"CMake {old} is too old to build with {tools.toolchain.name}. {fix}"
    lack = "cannot apply all of the recipe's settings, such as leaving out the project's programs"
    return Status.WARNING, f"CMake {old} {lack}. {fix}"


async def java(plans: list[Plan]) -> AsyncIterator[Note]:
    parts = (part for plan in plans for part in plan.parts if isinstance(part, Java))
    if not (part := next((each for each in parts if each.java or each.loader), None)):
        return
    jdk, release = await asyncio.to_thread(find_jdk), str(part.java_release)
    argv = [str(jdk.program("javac")), *(f"-J{flag}" for flag in JVM_FLAGS)]
    done = await tool.run([*argv, "--release", release, "-version"], check=False)
    if done.code:
        reason = done.stderr.partition("\n")[0].removeprefix("error: ")
        fix = "Point JAVA_HOME at a JDK that can, or change `java_release`."
        yield Status.FAILED, f"{jdk.home} cannot compile for Java {release}: {reason}. {fix}"
    else:
        yield Status.OK, f"{done.text or jdk.home} compiles for Java {release}"
