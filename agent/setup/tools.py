"""Checks of the programs that a run starts."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

from agent.errors import AgentError, BuildError
from agent.package.jdk import JVM_FLAGS, find_jdk
from agent.package.parts.java import Java
from agent.package.sources import find_android_jar
from agent.plan.plan import Plan
from agent.process import tool
from agent.recipes import toolchain
from agent.recipes.request import NativeBuild
from agent.setup.results import Note, Status


async def git() -> AsyncIterator[Note]:
    yield Status.OK, (await tool.run(["git", "--version"], timeout=10)).text


async def native(plans: list[Plan], tree: Path | None, *, elsewhere: bool) -> AsyncIterator[Note]:
    """The ABIs that fare alike share a line."""
    abis: dict[Note, dict[str, None]] = defaultdict(dict)
    for build in (build for plan in plans for build in plan.native):
        async for note in _toolchain(build, tree):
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
        if build.is_android and not toolchain.find_objcopy(tools.ndk):
            lack = "llvm-objcopy was not found, so libraries stay unstripped"
            yield Status.WARNING, f"{lack}. Install LLVM, or use an NDK."
        for warning in (*tools.warnings, *await build.recipe.check(build, folder)):
            yield Status.WARNING, warning
    except AgentError as error:
        for problem in str(error).splitlines():
            yield Status.FAILED, problem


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
    await asyncio.to_thread(find_android_jar, part.android_jar, None, 0)
