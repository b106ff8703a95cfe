"""Runs the project's own command, which leaves its libraries in AAR_OUT."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from agent import files
from agent.errors import BuildError
from agent.model import NamedPath, named
from agent.recipes import toolchain
from agent.recipes.base import Job, Outputs, Recipe, Tools
from agent.recipes.request import NativeBuild

# We cannot know what a script calls, so an upgrade of any of these counts as a new toolchain.
_USUAL_TOOLS = ("cc", "c++", "gcc", "clang", "ld.lld", "cmake", "ninja", "make", "rustc", "go")
_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll)")


def _is_given(value: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    if not value and info.data.get("recipe") == CommandRecipe.name:
        raise ValueError('is missing; add command = ["./build.sh"], or choose another recipe')
    return value


class CommandRecipe(Recipe):
    name = "command"

    command: Annotated[tuple[str, ...], AfterValidator(_is_given)] = ()
    """The `command` recipe's program and arguments. No shell is involved."""

    def paths(self) -> Iterable[NamedPath]:
        return named("command", "program", *filter(toolchain.is_in_source, self.command[:1]))

    def likely_inputs(self, folder: Path, params: Sequence[str]) -> Sequence[str]:
        return (*self.command, *params)

    async def check(self, build: NativeBuild, folder: Path | None) -> list[str]:
        toolchain.require_program("command", self.command)
        return []

    def tools(self, build: NativeBuild) -> Tools:
        ndk = toolchain.find_ndk(build.ndk, build.sdk) if build.is_android else None
        program = self.command[0]
        names = _USUAL_TOOLS if "/" in program else (*_USUAL_TOOLS, program)
        programs = [toolchain.find_zig(), *map(toolchain.on_path, names)]
        return Tools(toolchain.identify("the project's command", programs, ndk), ndk)

    async def build(self, job: Job) -> Outputs:
        request = job.request
        env = {
            "AAR_ABI": request.abi,
            "AAR_CONFIG": request.config,
            "AAR_MIN_SDK": str(request.min_sdk),
            "AAR_JOBS": str(job.jobs),
            "AAR_BUILD_DIR": str(job.build_dir),
            "AAR_OUT": str(job.out),
        }
        places = {
            "AAR_JNI_HEADERS": job.jni_headers,
            "ANDROID_NDK_HOME": job.tools.ndk,
            "ANDROID_HOME": request.sdk,
        }
        env |= {name: str(path) for name, path in places.items() if path}
        await job.run([*self.command, *request.params], env=env)
        await asyncio.to_thread(job.run.require_unswept, job.out)
        return await asyncio.to_thread(_collect, job.out)


def _collect(out: Path) -> Outputs:
    left = files.files_under(out).values()
    libraries = [path for path in left if _LIBRARY.fullmatch(path.name)]
    by_name = {path.name: path for path in libraries}
    if len(by_name) < len(libraries):
        raise BuildError("The command left two libraries of one name in AAR_OUT. Leave one.")
    if not libraries:
        raise BuildError(
            "The command succeeded but left no library in AAR_OUT. "
            'Have it copy its lib*.so files to "$AAR_OUT".'
        )
    return Outputs(by_name, headers=files.files_under(out / "headers"))
