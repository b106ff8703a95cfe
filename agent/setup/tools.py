"""Checks of the programs that a run starts."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from agent.config.project import Project
from agent.errors import AgentError, BuildError
from agent.model import Coordinates, Snapshot
from agent.package import Blueprint
from agent.package.jdk import JVM_FLAGS, find_jdk
from agent.process import tool
from agent.recipes import recipe_named, toolchain
from agent.recipes.base import Variant
from agent.recipes.request import AbiRequest
from agent.setup.results import Note, Status


async def git() -> AsyncIterator[Note]:
    yield Status.OK, (await tool.run(["git", "--version"], timeout=10)).text


def native(project: Project, variants: list[Variant], *, elsewhere: bool) -> Iterator[Note]:
    """The ABIs that fare alike share a line."""
    abis: dict[Note, dict[str, None]] = defaultdict(dict)
    for variant in variants:
        for abi in (*variant.settings.build_abis, *project.desktop):
            for note in _toolchain(variant, abi):
                abis[note][abi] = None
    for (status, message), names in abis.items():
        if not elsewhere or status is Status.OK:
            yield status, f"{', '.join(names)}: {message}"
        elif status is Status.FAILED:
            yield Status.OK, f"{', '.join(names)}: none here; the cluster's workers need their own"
    if problem := missing_program("check_command", project.check_command):
        yield Status.FAILED, problem


def _toolchain(variant: Variant, abi: str) -> Iterator[Note]:
    project = variant.project
    request = AbiRequest(
        run_id=0,
        project=project.name,
        variant=variant.name,
        abi=abi,
        snapshot=Snapshot("", {}, False),
        inputs="",
        recipe=project.recipe,
        command=project.command,
        params=variant.settings.build_params,
        ndk=project.ndk,
        sdk=project.sdk,
        qnn=project.qnn,
        toolchain_file=project.desktop_toolchains.get(abi),
    )
    try:
        tools = recipe_named(project.recipe).tools(request)
        if tools.ndk:
            toolchain.checked_ndk(tools.ndk)
        if problem := missing_program("command", project.command):
            raise BuildError(problem)
        if (file := request.toolchain_file) and not file.is_file():
            raise BuildError(f"`desktop_toolchains` names {file}, which is no file. Correct it.")
    except AgentError as error:
        yield Status.FAILED, str(error)
        return
    yield Status.OK, tools.toolchain.name
    yield from ((Status.WARNING, warning) for warning in tools.warnings)
    if request.is_android and not toolchain.find_objcopy(tools.ndk):
        lack = "llvm-objcopy was not found, so libraries stay unstripped"
        yield Status.WARNING, f"{lack}. Install LLVM, or use an NDK."
    if project.recipe == "onnxruntime":
        yield from _onnxruntime_programs(request.params)


def _onnxruntime_programs(params: tuple[str, ...]) -> Iterator[Note]:
    """build.py looks for them on PATH itself."""
    words = " ".join(params)
    wanted = {"cmake": "--cmake_path" not in words, "ninja": "Ninja" in words}
    for name in (name for name in wanted if wanted[name] and not shutil.which(name)):
        yield Status.FAILED, f"build.py needs {name}, which is not on PATH. Install it."


def missing_program(key: str, argv: tuple[str, ...]) -> str | None:
    """A relative path is not ours to judge: it is in the source."""
    if not argv or is_in_source(argv[0]) or shutil.which(argv[0]):
        return None
    return (
        f"`{key}` starts {argv[0]!r}, which was not found. Install it, or write ./ before a "
        "script in the source. No shell splits the words: give each its own string."
    )


def is_in_source(program: str) -> bool:
    return "/" in program and not program.startswith("/")


def android_jar(project: Project) -> Path | None:
    """Blocks."""
    return Blueprint(
        tree=Path(),
        coordinates=Coordinates("", "", ""),
        namespace="",
        min_sdk=0,
        target_sdk=0,
        android_sdk=toolchain.find_sdk(project.sdk),
        android_jar=project.android_jar,
    ).find_android_jar()


async def java(project: Project, variants: list[Variant]) -> AsyncIterator[Note]:
    if not (project.loader or any(variant.layout.java for variant in variants)):
        return
    jdk, release = await asyncio.to_thread(find_jdk), str(project.java_release)
    argv = [str(jdk.program("javac")), *(f"-J{flag}" for flag in JVM_FLAGS)]
    done = await tool.run([*argv, "--release", release, "-version"], check=False)
    if done.code:
        reason = done.stderr.partition("\n")[0].removeprefix("error: ")
        fix = "Point JAVA_HOME at a JDK that can, or change `java_release`."
        yield Status.FAILED, f"{jdk.home} cannot compile for Java {release}: {reason}. {fix}"
    else:
        yield Status.OK, f"{done.text or jdk.home} compiles for Java {release}"
    await asyncio.to_thread(android_jar, project)
