"""What the path of the state folder must not hold, for the programs that a run starts there.

Only what cannot work is refused, and only for the builds in which it cannot. The list comes from
trying each character. A line break, which nothing survives, is refused with the configuration.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent.errors import BuildError
from agent.model import host_target
from agent.package.parts.java import Java
from agent.plan.plan import Plan
from agent.recipes import toolchain
from agent.recipes.cargo import CargoRecipe
from agent.recipes.cmake import CMakeRecipe
from agent.recipes.command import CommandRecipe
from agent.recipes.ndk_build import NdkBuildRecipe
from agent.recipes.onnxruntime.recipe import OnnxRuntimeRecipe
from agent.recipes.request import NativeBuild

Obstacle = tuple[str, str]  # a part of the path, and words that continue "which"

_CMAKE = r'[;"\\|]|\$<|\$\([A-Za-z_]+\)'
# Its CMake files search with globs, and pass paths to the shell unquoted.
_ONNX_RUNTIME = r"[$()&'`<>\t]|\[(?!\])|(?<!\[)\]"
_NDK_BUILD = r"""[ \t\r#$%&'"():;<=>\\`|]"""
_NOT_UTF8 = "[\udc80-\udcff]"
_REMEDY = "Set `state_dir` to a path without it."


def require_for_run(folder: Path, plan: Plan, *, elsewhere: bool) -> None:
    """`elsewhere` says that workers do the native builds, in folders of their own. Blocks."""
    native = () if elsewhere else plan.native
    found = [each for build in native for each in _of_build(str(folder), build)]
    _refuse(folder, [*found, *_of_java(str(folder), plan)], _REMEDY)


def require_for_worker(folder: Path, build: NativeBuild) -> None:
    """Blocks."""
    _refuse(folder, _of_build(str(folder), build), "Give --state-dir a path without it.")


def doubts(folder: Path, builds: Iterable[NativeBuild]) -> Iterator[str]:
    """For `check`: we cannot know which programs a project's own command starts. Blocks."""
    path = str(folder)
    for build in (build for build in builds if isinstance(build.recipe, CommandRecipe)):
        linker = _search("%", path, "lld cannot write to")
        for obstacle in (*_of_cmake(path, build), *linker):
            yield f"{_describe(folder, obstacle)} The command may fail. {_REMEDY}"


def _refuse(folder: Path, obstacles: Iterable[Obstacle], remedy: str) -> None:
    if sentences := [_describe(folder, each) for each in dict(obstacles).items()]:
        raise BuildError(" ".join([*sentences, remedy]))


def _describe(folder: Path, obstacle: Obstacle) -> str:
    part, reason = obstacle
    name = f"the byte 0x{os.fsencode(part).hex()}" if re.match(_NOT_UTF8, part) else repr(part)
    return f"The state folder {str(folder)!r} has {name} in its path, which {reason}."


def _of_build(path: str, build: NativeBuild) -> Iterator[Obstacle]:
    # Not a subclass: `aar-agent package` may build in the user's own folders.
    if type(build.recipe) is OnnxRuntimeRecipe:
        yield from _of_cmake(path, build)
        yield from _search(_ONNX_RUNTIME + "|\r", path, "ONNX Runtime cannot be built under")
    elif isinstance(build.recipe, CMakeRecipe):
        yield from _of_cmake(path, build)
        yield from _of_generator(path, build)
    elif isinstance(build.recipe, NdkBuildRecipe):
        yield from _search(_NDK_BUILD, path, "ndk-build cannot build under")
    elif isinstance(build.recipe, CargoRecipe):
        yield from _search(":", path, "cargo cannot build under")


def _of_cmake(path: str, build: NativeBuild) -> Iterator[Obstacle]:
    yield from _search(_CMAKE, path, "CMake cannot build under")
    if build.compiler_cache and toolchain.on_path("ccache"):
        for variable in re.finditer(r"\$\{?(\w+)\}?", path, re.ASCII):
            if variable[1] not in os.environ:
                yield variable[0], "ccache takes for a variable, unless compiler_cache = false"


def _of_generator(path: str, build: NativeBuild) -> Iterator[Obstacle]:
    if any(param.startswith("-G") for param in build.params):
        uses_ninja = any("Ninja" in param for param in build.params)
    else:
        uses_ninja = toolchain.find_ninja() is not None
    if uses_ninja:
        yield from _search("\r", path, "Ninja cannot build under")
        return
    reason = "CMake's Makefiles cannot build under, though Ninja can"
    yield from _search("[:\t]", path, reason)
    if path.count("[") != path.count("]"):
        yield max("[]", key=path.count), reason


def _of_java(path: str, plan: Plan) -> Iterator[Obstacle]:
    smoke_test = any(build.abi == host_target() for build in plan.native)
    if smoke_test:
        yield from _search(":", path, "splits the class path of the desktop JAR's smoke test")
    if smoke_test or any(isinstance(p, Java) and (p.java or p.loader) for p in plan.parts):
        yield from _search(_NOT_UTF8, path, "Java cannot read, since it is not UTF-8")


def _search(pattern: str, path: str, reason: str) -> Iterator[Obstacle]:
    return ((part, reason) for part in re.findall(pattern, path))
