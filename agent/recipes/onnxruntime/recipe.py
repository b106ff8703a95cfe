"""One ABI, or one desktop target, of ONNX Runtime."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import structlog

from agent import files
from agent.config.problems import read_text
from agent.config.project import Project
from agent.config.settings import Settings
from agent.errors import BuildError, ConfigError, PackageError, TransientBuildError
from agent.model import UnusedModules
from agent.package.jdk import find_jdk
from agent.recipes import toolchain
from agent.recipes.base import Job, Layout, Outputs, Packager, Recipe, Tools, Variant, artifact_id
from agent.recipes.cmake import CMakeRecipe
from agent.recipes.onnxruntime import (
    downloads,
    gradle,
    hazards,
    hook,
    invocation,
    needs,
    preflight,
    upstream,
)
from agent.recipes.onnxruntime.params import Params
from agent.recipes.request import AbiRequest

log = structlog.get_logger()

_DESKTOP_LIBRARY = re.compile(r"(lib)?onnxruntime(4j_jni|_providers_\w+)?\.(so|dylib|dll)")
_BUILTIN_ONLY = ("java", "headers", "assets", "manifest", "proguard", "jars", "loader", "prefab")


class OnnxRuntimeRecipe(Recipe):
    def layout(self, project: Project, variant: str, settings: Settings) -> Layout:
        params, dependencies = settings.build_params, project.dependencies
        named = {(needed.group, needed.artifact) for needed in dependencies}
        if upstream.uses_qnn(params) and upstream.QNN_RUNTIME not in named:
            dependencies += (upstream.qnn_runtime(upstream.find_qnn(project.qnn)),)
        java = project.java or _java_roots(project, upstream.ANDROID_JAVA)
        desktop_java = tuple(root for root in java if root != upstream.ANDROID_JAVA)
        desktop_java += _java_roots(project, upstream.DESKTOP_JAVA)[1:]
        by_gradle = project.packager == "gradle"  # then the Java may be anywhere, and need anything
        unused_files, unused_modules = (
            needs.unused_files(Params(params)),
            needs.unused_modules(Params(params)),
        )
        if project.upstream_build:  # the way out for a tree that uses more than we think
            unused_files, unused_modules = (), UnusedModules()
        own_pom = project.pom.model_fields_set if project.pom else ()
        return Layout(
            group=project.group or upstream.GROUP,
            artifact=artifact_id(project.artifact or upstream.artifact(params), variant, settings),
            namespace=project.namespace or upstream.NAMESPACE,
            java=() if by_gradle else java,
            desktop_java=desktop_java if project.desktop else None,
            version_file=None if project.version else project.version_file or "VERSION_NUMBER",
            jni_headers=True,
            jni_header_roots=java if by_gradle else (),
            ignore=(*unused_files, *project.ignore),
            unused_modules=unused_modules,
            pom=upstream.pom(params).model_copy(
                update={key: getattr(project.pom, key) for key in own_pom}
            ),
            dependencies=dependencies,
        )

    def check(self, variant: Variant) -> list[str]:
        project, warnings = variant.project, preflight.check_settings(variant)
        if not project.java and variant.layout.java == (upstream.COMMON_JAVA,):
            warnings.append(
                f"This tree has no {upstream.ANDROID_JAVA}, so only {upstream.COMMON_JAVA} is "
                "compiled. If it keeps Java elsewhere, choose the packager `gradle`."
            )
        unused = [key for key in _BUILTIN_ONLY if getattr(project, key)]
        if unused and project.packager == "gradle":
            warnings.append(f"{', '.join(unused)}: no effect on an AAR that Gradle packages")
        return warnings

    def packager(self, variant: Variant, holds: Callable[[str], bool]) -> Packager | None:
        project, params = variant.project, Params(variant.settings.build_params)
        if not gradle.is_needed(project.packager, params, holds):
            return None
        if project.packager == "auto":
            log.warning("packaging with Gradle, since this tree builds with telemetry")
        if problem := preflight.sdk_problem(invocation.find_sdk(project.sdk, params)):
            raise PackageError(problem)
        return gradle.package

    def tools(self, request: AbiRequest) -> Tools:
        params = Params(request.params)
        programs = {
            "Python": invocation.find_python(),
            "Ninja": toolchain.on_path("ninja"),
            "CMake": toolchain.on_path(params.value("--cmake_path") or "cmake"),
        }
        inputs = {name: toolchain.signature(program) for name, program in programs.items()}
        inputs |= {f"the variable {n}": os.environ[n] for n in os.environ if n.startswith("ORT_")}
        try:
            inputs["the JDK"] = find_jdk().identity
            if request.is_android and upstream.uses_qnn(request.params):
                qnn = upstream.find_qnn(request.qnn)
                version = upstream.qnn_runtime(qnn)
                inputs["the QNN SDK"] = (version, toolchain.signature(qnn / "sdk.yaml"))
        except (ConfigError, PackageError) as error:
            raise BuildError(str(error)) from None
        if not request.is_android:
            return replace(CMakeRecipe().tools(request), inputs=inputs)
        ndk = invocation.find_ndk(request.sdk, request.ndk, params)
        return Tools(toolchain.identify("", [], ndk), ndk, inputs=inputs)

    async def build(self, job: Job) -> Outputs:
        request, folder = job.request, invocation.output_folder(job)
        params = await asyncio.to_thread(Params.expanded, invocation.own_params(job), job.source)
        with_gradle = await _check_tree(job, params)
        await asyncio.to_thread(hazards.clear_foreign_build, job, folder)
        await asyncio.to_thread(hazards.warn_of_edited_sources, job, params)

        ops_config = await asyncio.to_thread(_ops_config, job)
        argv = await asyncio.to_thread(invocation.command, job, params, ops_config)
        hooked = not request.upstream_build and await asyncio.to_thread(
            hook.can_be_included, job.source
        )
        if hooked:
            argv += await asyncio.to_thread(hook.arguments, job, params, gradle=with_gradle)
        env = await asyncio.to_thread(invocation.build_environment, job, params)
        async with downloads.mirrored(job, params, folder):
            await hazards.run_safely(job, params, argv, env)
        if ops_config and not await asyncio.to_thread(_holds, ops_config, request.ops_config):
            raise TransientBuildError(f"{ops_config} changed during the build.")
        if request.is_android:
            outputs = await asyncio.to_thread(_android_outputs, job, folder)
        else:
            outputs = await asyncio.to_thread(_desktop_outputs, folder)
        anonymous = hooked and not request.release
        return replace(outputs, commit=None if anonymous else request.snapshot.commit)


async def _check_tree(job: Job, params: Params) -> bool:
    """Says whether the build has to run Gradle."""
    request = job.request
    choices = preflight.Choices(
        packager=request.packager,
        upstream_build=request.upstream_build,
        sdk=request.sdk,
        android=request.is_android,
        reduced=request.ops_config is not None,
        jni_headers=request.jni_headers,
    )
    try:
        use = await preflight.check_tree(job.source, params, choices)
    except ConfigError as error:
        raise BuildError(" ".join(error.problems)) from None
    for warning in use.warnings:
        job.warn(warning)
    return use.in_build


def _java_roots(project: Project, platform: str) -> tuple[str, ...]:
    """Older releases have no root per platform, which we can see only of a local source."""
    folder = project.folder
    if folder and (folder / upstream.COMMON_JAVA).is_dir() and not (folder / platform).is_dir():
        return (upstream.COMMON_JAVA,)
    return (upstream.COMMON_JAVA, platform)


def _holds(path: Path, text: str | None) -> bool:
    with suppress(ConfigError):
        return read_text(path) == text
    return False


def _ops_config(job: Job) -> Path | None:
    """The user's own file while it is what was checked, and otherwise a copy of what was."""
    text, theirs = job.request.ops_config, job.request.ops_path
    if text is None:
        return None
    # build.py could not read a byte order mark.
    if theirs and _holds(theirs, text) and theirs.read_bytes()[:1].isascii():
        return theirs
    files.write_atomically(ours := job.workspace / "operators.config", text.encode())
    return ours


def _android_outputs(job: Job, folder: Path) -> Outputs:
    libraries = {name: folder / name for name in upstream.LIBRARIES}
    _require(folder, [name for name, path in libraries.items() if not _is_built(path)])
    headers = files.files_under(folder / "android" / "headers")
    executables = {name: folder / name for name in upstream.EXECUTABLES if _is_built(folder / name)}
    if not headers:
        job.warn("build.py left nothing in android/headers, so the AAR has none.")
    return Outputs(libraries, headers, executables)


def _desktop_outputs(folder: Path) -> Outputs:
    """Under the plain names that upstream's loader asks for, which may be links."""
    paths = (path for path in folder.glob("*") if _DESKTOP_LIBRARY.fullmatch(path.name))
    libraries = {
        path.name.removeprefix("lib") if path.suffix == ".dll" else path.name: path
        for path in paths
        if _is_built(path)
    }
    built = {Path(name).stem.removeprefix("lib") for name in libraries}
    _require(folder, [name for name in ("onnxruntime", "onnxruntime4j_jni") if name not in built])
    return Outputs(libraries)


def _is_built(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _require(folder: Path, missing: list[str]) -> None:
    if missing:
        raise BuildError(
            f"build.py succeeded, but left no {' and no '.join(missing)} in {folder}. "
            "Check that build_params has --android and --build_java, and names no narrower target."
        )
