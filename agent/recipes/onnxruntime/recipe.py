"""One ABI, or one desktop target, of ONNX Runtime."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from agent import files
from agent.config.fields import LocalPath
from agent.config.problems import read_text
from agent.config.project import Project
from agent.config.settings import Settings
from agent.errors import BuildError, ConfigError, PackageError, TransientBuildError
from agent.model import NamedPath, named
from agent.package.jdk import find_jdk
from agent.package.parts.base import Part
from agent.process.failures import Signature
from agent.process.installed import places_of
from agent.recipes import toolchain
from agent.recipes.base import Conventions, Job, Outputs, Planning, Recipe, Steps, Tools
from agent.recipes.cmake import CMakeRecipe
from agent.recipes.onnxruntime import (
    downloads,
    hazards,
    hook,
    invocation,
    needs,
    packaging,
    preflight,
    products,
    upstream,
)
from agent.recipes.onnxruntime.params import Params
from agent.recipes.request import NativeBuild

_FAILURES = (
    Signature(
        BuildError,
        "QNN's unit tests do not configure with --build_java",
        r"CMake Error at \S*onnxruntime_\w*(unittests|java)\w*\.cmake.*(\n.*){0,4}(?i:qnn)",
        "Add --cmake_extra_defines=onnxruntime_BUILD_UNIT_TESTS=OFF to build_params.",
        after=4,
    ),
)


class OnnxRuntimeRecipe(Recipe):
    name = "onnxruntime"
    steps = Steps.KNOWN
    read_unseen = ("cmake/patches/", "cmake/deps.txt", "cmake/vcpkg", upstream.BUILD_PY)
    download_list = downloads.LIST
    default_group = upstream.GROUP
    failures = _FAILURES
    harmless_to_build_folder: ClassVar[tuple[str, ...]] = ("packager",)

    qnn: LocalPath | None = None
    """The QNN SDK, for the `onnxruntime` recipe. Default: `QNN_HOME`."""
    packager: Literal["auto", "builtin", "gradle"] = "auto"
    """For the `onnxruntime` recipe: `gradle` runs upstream's Gradle build, which `auto` does
    only for a tree that builds with telemetry."""
    upstream_build: bool = False
    """For the `onnxruntime` recipe: run build.py without the agent's CMake hook. Each ABI's build
    then runs Gradle, compiles the tests, and recompiles most of the tree for each commit."""

    @classmethod
    def recognise(cls, folder: Path, paths: Sequence[str]) -> tuple[str, list[str]] | None:
        if upstream.BUILD_PY not in paths:
            return None
        params = ["--android", "--parallel", "--cmake_generator=Ninja", "--build_java"]
        params += ["--build_shared_lib", "--use_nnapi", "--skip_tests"]
        return "an ONNX Runtime tree", [*params, *preflight.root_flags(folder)]

    def caller(self) -> invocation.Caller | None:
        return None

    def choices(self, sdk: Path | None, *, reduced: bool) -> preflight.Choices:
        return preflight.Choices(self.packager, self.upstream_build, sdk, reduced)

    def paths(self) -> Iterable[NamedPath]:
        return named("source", "file", upstream.BUILD_PY)

    def conventions(self, project: Project, settings: Settings, ops: str | None) -> Conventions:
        words = settings.build_params
        lacks_qnn = upstream.uses_qnn(words) and not upstream.qnn_version(project.dependencies)
        known = Conventions(
            artifact=upstream.artifact(words),
            namespace=upstream.NAMESPACE,
            pom=upstream.pom(words),
            dependencies=(upstream.qnn_runtime(upstream.find_qnn(self.qnn)),) if lacks_qnn else (),
            jni_headers=True,
            warnings=preflight.check_settings(settings, ops, project.folder),
        )
        if self.upstream_build:  # the way out for a tree that uses more than we think
            return known
        ignore, modules = needs.unused_files(Params(words)), needs.unused_modules(Params(words))
        return replace(known, ignore=ignore, unused_modules=modules)

    def parts(self, usual: tuple[Part, ...], planning: Planning) -> tuple[Part, ...]:
        return packaging.choose_parts(usual, planning, self.packager, self.caller())

    async def check(self, build: NativeBuild, folder: Path | None) -> list[str]:
        params = await asyncio.to_thread(Params.expanded, build.params, folder)
        ninja = params.value("--cmake_generator") == "Ninja"
        for name, needed in (("cmake", "--cmake_path" not in params), ("ninja", ninja)):
            if needed and not toolchain.on_path(name):
                raise BuildError(f"build.py needs {name}, which is not on PATH. Install it.")
        if not (folder and build.is_android and (folder / upstream.BUILD_PY).is_file()):
            return []
        choices = self.choices(build.sdk, reduced=build.ops_config is not None)
        return (await preflight.check_tree(folder, params, choices)).warnings

    def tools(self, build: NativeBuild) -> Tools:
        params = Params(build.params)
        programs = {
            "Python": invocation.find_python(),
            "Ninja": toolchain.on_path("ninja"),
            "CMake": toolchain.on_path(params.value("--cmake_path") or "cmake"),
        }
        inputs = {name: toolchain.signature(program) for name, program in programs.items()}
        inputs |= {f"the variable {n}": os.environ[n] for n in os.environ if n.startswith("ORT_")}
        places = [place for each in programs.values() if each for place in places_of(each)]
        try:
            inputs["the JDK"] = find_jdk().identity
            if build.is_android and upstream.uses_qnn(build.params):
                places.append(qnn := upstream.find_qnn(self.qnn))
                version = upstream.qnn_runtime(qnn)
                inputs["the QNN SDK"] = (version, toolchain.signature(qnn / "sdk.yaml"))
        except (ConfigError, PackageError) as error:
            raise BuildError(str(error)) from None
        if not build.is_android:
            return replace(CMakeRecipe().tools(build), inputs=inputs, places=tuple(places))
        ndk = invocation.find_ndk(build.sdk, build.ndk, params)
        places += filter(None, [invocation.find_sdk(build.sdk, params)])
        return Tools(toolchain.identify("", [], ndk), ndk, inputs=inputs, places=tuple(places))

    async def build(self, job: Job) -> Outputs:
        request, folder, caller = job.request, invocation.output_folder(job), self.caller()
        words = invocation.own_params(job)
        params = await asyncio.to_thread(Params.expanded, words, job.source, job.run.sees)
        with_gradle = await self._check_tree(job, params)
        hooked = not self.upstream_build and hook.can_be_included(job.source)

        def prepare() -> tuple[Path | None, list[str], dict[str, str]]:
            hazards.clear_foreign_build(job, folder)
            ops_config = _ops_config(job, caller.ops_path if caller else None)
            argv = invocation.command(job, params, ops_config, self.qnn)
            argv += hook.arguments(job, params, gradle=with_gradle) if hooked else []
            return ops_config, argv, invocation.build_environment(job, params, caller)

        ops_config, argv, env = await asyncio.to_thread(prepare)
        hazards.warn_of_edited_sources(job, params)
        async with downloads.mirrored(job, params, folder) as with_archives:
            await hazards.run_safely(with_archives, params, argv, env)
        if ops_config and not await asyncio.to_thread(_holds, ops_config, request.ops_config):
            raise TransientBuildError(f"{ops_config} changed during the build.")
        await asyncio.to_thread(job.run.require_unswept, folder / "android" / "headers")
        outputs = await asyncio.to_thread(
            products.android if request.is_android else products.desktop, folder
        )
        if request.is_android and not outputs.headers:
            job.warn("build.py left nothing in android/headers, so the AAR has none.")
        anonymous = hooked and not request.release
        return replace(outputs, commit=None if anonymous else request.pinned.commit)

    async def _check_tree(self, job: Job, params: Params) -> bool:
        """Says whether the build has to run Gradle."""
        request = job.request
        choices = self.choices(request.sdk, reduced=request.ops_config is not None)
        choices = replace(choices, android=request.is_android, jni_headers=request.jni_headers)
        try:
            use = await preflight.check_tree(job.source, params, choices)
        except ConfigError as error:
            raise BuildError(" ".join(error.problems)) from None
        for warning in use.warnings:
            job.warn(warning)
        return use.in_build


def _holds(path: Path, text: str | None) -> bool:
    with suppress(ConfigError):
        return read_text(path) == text
    return False


def _ops_config(job: Job, theirs: Path | None) -> Path | None:
    """The user's own file while it is what was checked, and otherwise a copy of what was."""
    text = job.request.ops_config
    if text is None:
        return None
    # build.py could not read a byte order mark.
    if theirs and _holds(theirs, text) and theirs.read_bytes()[:1].isascii():
        return theirs
    files.write_atomically(ours := job.root / "operators.config", text.encode())
    return ours
