"""Configures and builds a CMake project with the NDK, or else with zig or the host's compiler."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from agent import files
from agent.config.fields import Some, SourcePath
from agent.errors import BuildError
from agent.model import ABIS, NamedPath, host_target, named
from agent.package.linkage import read_names
from agent.recipes import cmake_reply, toolchain
from agent.recipes.base import Job, Outputs, Recipe, Steps, Tools
from agent.recipes.request import NativeBuild
from agent.verify.system import TARGETS

_FILES = Path(__file__).with_name("cmake_files")
_STL = "libc++_shared.so"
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


class CMakeRecipe(Recipe):
    name = "cmake"
    steps = Steps.CMAKE

    cmake_dir: SourcePath = "."
    """The folder of the top CMakeLists.txt, inside the source, for the `cmake` recipe."""
    cmake_targets: Some[str] = ()
    """The targets that the `cmake` recipe builds and ships. Default: all that are libraries."""

    def paths(self) -> Iterable[NamedPath]:
        return named("cmake_dir", "file", f"{self.cmake_dir}/CMakeLists.txt")

    def tools(self, build: NativeBuild) -> Tools:
        if not (cmake := toolchain.find_cmake()):
            raise BuildError(f"CMake was not found. Put it on PATH, or {_DEMO_EXTRA}.")
        programs = [cmake, toolchain.find_ninja(), *files.files_under(_FILES).values()]
        if build.is_android and (ndk := toolchain.find_ndk(build.ndk, build.sdk)):
            return Tools(toolchain.identify("", programs, toolchain.checked_ndk(ndk)), ndk)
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
        cmake, top = str(toolchain.find_cmake()), job.source / self.cmake_dir
        await asyncio.to_thread(cmake_reply.prepare, top, job.build_dir)
        where = ["-S", str(top), "-B", str(job.build_dir)]
        await job.run([cmake, *where, *_generator(job), *_definitions(job), *job.request.params])
        await asyncio.to_thread(cmake_reply.mark_configured, top, job.build_dir)
        build = [cmake, "--build", str(job.build_dir), "--config", job.request.config]
        build += ["--target", *self.cmake_targets] if self.cmake_targets else []
        if not await job.run_pooled(build):
            await job.run([*build, "--parallel", str(job.jobs)])
        return await asyncio.to_thread(_collect, job)


def _generator(job: Job) -> list[str]:
    ninja = toolchain.find_ninja()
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
    }
    if request.is_android:
        values |= {"ANDROID_ABI": request.abi, "ANDROID_PLATFORM": f"android-{request.min_sdk}"}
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


def _collect(job: Job) -> Outputs:
    libraries = cmake_reply.shared_libraries(job.source, job.build_dir, job.request.config)
    if not libraries:
        raise BuildError("The project builds no shared library. Use add_library(NAME SHARED ...).")
    if job.tools.ndk and any(_STL in read_names(path).needed for path in libraries.values()):
        pattern = f"toolchains/llvm/prebuilt/*/sysroot/usr/lib/{_TRIPLES[job.request.abi]}/{_STL}"
        if not (stl := next(job.tools.ndk.glob(pattern), None)):
            raise BuildError(f"A library needs {_STL}, and the NDK has no {pattern}. Reinstall it.")
        libraries[_STL] = stl
    return Outputs(libraries)
