"""Configures and builds a CMake project with the NDK, or else with zig or the host's compiler."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from agent import files
from agent.config.fields import Some, SourcePath
from agent.errors import BuildError
from agent.model import ABIS, NamedPath, host_target, named
from agent.process.failures import OLD_CMAKE, Signature
from agent.recipes import cmake_outputs, cmake_reply, cmake_settled, ndk, toolchain
from agent.recipes.base import Job, Outputs, Recipe, Steps, Tools
from agent.recipes.prefab import folder as prefab
from agent.recipes.prefab import scripts
from agent.recipes.request import NativeBuild
from agent.verify.system import TARGETS

_FILES = Path(__file__).with_name("cmake_files")
_TRIPLES = {abi: TARGETS[abi].triple for abi in ABIS}
# zig links for API 29 and later only. Freestanding code imports nothing, so it runs on any.
_ZIG_TARGETS = {abi: f"{triple.replace('i686', 'x86')}.29" for abi, triple in _TRIPLES.items()} | {
    "linux-x64": "x86_64-linux-gnu.2.17",
    "linux-aarch64": "aarch64-linux-gnu.2.17",
    "osx-x64": "x86_64-macos",
    "osx-aarch64": "aarch64-macos",
    "win-x64": "x86_64-windows-gnu",
    "win-aarch64": "aarch64-windows-gnu",
}
_ZIG = "zig"
_DEMO_EXTRA = "install aar-agent with its `demo` extra"


class _TooOld(BuildError):
    """The project asks for a newer CMake, and there is another to try."""


_TOO_OLD = Signature(_TooOld, "CMake is too old", OLD_CMAKE)


class CMakeRecipe(Recipe):
    name = "cmake"
    steps = Steps.CMAKE
    failures = scripts.FAILURES

    cmake_dir: SourcePath = "."
    """The folder of the top CMakeLists.txt, inside the source, for the `cmake` recipe."""
    cmake_targets: Some[str] = ()
    """The targets that the `cmake` recipe builds and ships. Default: all that are libraries."""

    def paths(self) -> Iterable[NamedPath]:
        return named("cmake_dir", "file", f"{self.cmake_dir}/CMakeLists.txt")

    def tools(self, build: NativeBuild) -> Tools:
        if not (cmakes := cmakes_for(build)):
            raise BuildError(f"CMake was not found. Put it on PATH, or {_DEMO_EXTRA}.")
        programs = [*cmakes, toolchain.find_ninja(build.sdk), *files.files_under(_FILES).values()]
        if build.is_android and toolchain.find_ndk(build.ndk, build.sdk):
            return Tools(toolchain.identify("", programs, root := ndk.require(build)), root)
        if build.toolchain_file:
            return Tools(toolchain.identify(build.toolchain_file.name, programs))
        if build.abi == host_target() and (cc := toolchain.on_path("cc")):
            compilers = [cc, toolchain.on_path("c++")]
            return Tools(toolchain.identify("the host's compiler", [*programs, *compilers]))
        if not (zig := toolchain.find_zig()):
            fix = "Set ANDROID_NDK_HOME" if build.is_android else "Set desktop_toolchains"
            raise BuildError(f"No compiler for {build.abi} was found. {fix}, or {_DEMO_EXTRA}.")
        warning = (
            "No NDK was found, so zig compiles. That serves freestanding code only: no libc, "
            "no STL, no Android headers. Set ANDROID_NDK_HOME for anything more."
        )
        found = toolchain.identify(_ZIG, [*programs, zig])
        return Tools(found, warnings=(warning,) if build.is_android else ())

    async def build(self, job: Job) -> Outputs:
        cmake, config = await _configure(job, job.source / self.cmake_dir), job.request.config
        targets = await asyncio.to_thread(cmake_reply.targets, job.build_dir, config)
        goals = cmake_outputs.goals(job, targets, self.cmake_targets)
        if ninja := await asyncio.to_thread(cmake_reply.ninja_of, job.build_dir):
            verbose = ["-v"] if "VERBOSE" in job.run.env else []  # as `cmake --build` does
            build = [ninja, "-C", str(job.build_dir), *verbose, *goals]
        else:
            build = [cmake, "--build", str(job.build_dir), "--config", config]
            build += ["--target", *goals] if goals else []
        if not await job.run_pooled(build):
            await job.run([*build, "-j", str(job.jobs)])
        return await asyncio.to_thread(cmake_outputs.collect, job, targets, self.cmake_targets)


def cmakes_for(build: NativeBuild) -> list[Path]:
    """In the order in which they are tried. Blocks."""
    sdks = toolchain.sdk_cmakes(build.sdk) if build.is_android else []
    return list(dict.fromkeys([*sdks, *filter(None, [toolchain.find_cmake()])]))


async def _configure(job: Job, top: Path) -> str:
    """With the first CMake that is new enough for the project, which it returns."""

    def prepare() -> tuple[list[Path], list[str], bool]:
        where = ["-S", str(top), "-B", str(job.build_dir)]
        options = [*where, *_generator(job), *_definitions(job), *job.request.params]
        if not (is_settled := cmake_settled.is_settled(job, top, options)):
            cmake_reply.prepare(top, job.build_dir, job.may_remove)
        cmakes = cmakes_for(job.request)
        # A cache that is still valid was made by the one that an earlier build chose.
        chosen = [each for each in cmakes if cmake_reply.was_made_by(each, job.build_dir)]
        return chosen or cmakes, options, is_settled

    cmakes, options, is_settled = await asyncio.to_thread(prepare)
    if is_settled:
        job.run.log.note("aar-agent: nothing that CMake reads has changed; not configuring again")
        return str(cmakes[0])
    for cmake in cmakes:
        patient = replace(job.run, failures=(_TOO_OLD, *job.run.failures))
        try:
            run = job.run if cmake == cmakes[-1] else patient
            await run([cmake, *options])
            break
        except _TooOld:
            job.run.log.note(f"aar-agent: {cmake} is too old for the project; trying another")
            files.remove(job.build_dir / "CMakeCache.txt")
    await asyncio.to_thread(cmake_settled.note, job, top, options)
    await asyncio.to_thread(cmake_reply.mark_configured, top, job.build_dir)
    return str(cmake)


def _generator(job: Job) -> list[str]:
    ninja = toolchain.find_ninja(job.request.sdk)
    if not ninja or any(param.startswith("-G") for param in job.request.params):
        return []
    return ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]


def _definitions(job: Job) -> list[str]:
    request = job.request
    values: dict[str, object] = {
        "CMAKE_BUILD_TYPE": request.config,
        "CMAKE_PROJECT_INCLUDE": _FILES / "project.cmake",
        "AAR_ABI": request.abi,
        "AAR_SOURCE_DIR": job.source,
        "AAR_JNI_HEADERS": job.jni_headers,
        "AAR_PREFAB": prefab.prepare(job),
    }
    if request.is_android:
        level = ndk.api_level(job.tools.ndk, request) if job.tools.ndk else request.min_sdk
        values |= {"ANDROID_ABI": request.abi, "ANDROID_PLATFORM": f"android-{level}"}
    if job.tools.ndk:
        values["CMAKE_TOOLCHAIN_FILE"] = job.tools.ndk / toolchain.NDK_TOOLCHAIN_FILE
        values["ANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES"] = "ON"
    else:
        values["AAR_JDK_INCLUDE"] = toolchain.find_jni_include()
        values["CMAKE_TOOLCHAIN_FILE"] = request.toolchain_file
    if job.tools.toolchain.name == _ZIG:
        values |= zig_definitions(request.abi)
    return [f"-D{name}={value}" for name, value in values.items() if value is not None]


def zig_definitions(target: str) -> dict[str, object]:
    zig = {"AAR_ZIG": toolchain.find_zig(), "AAR_ZIG_TARGET": _ZIG_TARGETS[target]}
    return {"CMAKE_TOOLCHAIN_FILE": _FILES / "zig.cmake", **zig}
