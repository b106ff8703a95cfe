"""One ABI, or one desktop target, of ONNX Runtime."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agent import files
from agent.config.problems import read_text
from agent.config.project import Project
from agent.config.settings import Settings
from agent.errors import BuildError, ConfigError, PackageError, TransientBuildError
from agent.package.jdk import find_jdk
from agent.process import tool
from agent.recipes import toolchain
from agent.recipes.base import Job, Layout, Outputs, Packager, Recipe, Tools, Variant, artifact_id
from agent.recipes.cmake import CMakeRecipe
from agent.recipes.onnxruntime import downloads, gradle, hazards, invocation, preflight, upstream
from agent.recipes.onnxruntime.operators import TYPE_REDUCTION
from agent.recipes.onnxruntime.params import Params
from agent.recipes.request import AbiRequest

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
        if project.packager == "gradle":  # the tree's Java may be anywhere, and need anything
            java = ()
        own_pom = project.pom.model_fields_set if project.pom else ()
        return Layout(
            group=project.group or upstream.GROUP,
            artifact=artifact_id(project.artifact or upstream.artifact(params), variant, settings),
            namespace=project.namespace or upstream.NAMESPACE,
            java=java,
            desktop_java=desktop_java if project.desktop else None,
            version_file=None if project.version else project.version_file or "VERSION_NUMBER",
            own_jni_headers=bool(java),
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
        return gradle.package if gradle.is_needed(variant, holds) else None

    def tools(self, request: AbiRequest) -> Tools:
        params = Params(request.params)
        programs = [invocation.find_python(), toolchain.on_path("ninja")]
        programs.append(toolchain.on_path(params.value("--cmake_path") or "cmake"))
        try:
            facts: list[object] = [find_jdk().identity]
            if request.is_android and upstream.uses_qnn(request.params):
                qnn = upstream.find_qnn(request.qnn)
                facts += [upstream.qnn_runtime(qnn), toolchain.signature(qnn / "sdk.yaml")]
        except (ConfigError, PackageError) as error:
            raise BuildError(str(error)) from None
        if request.is_android:
            _, ndk = preflight.android_folders(request.sdk, request.ndk, params)
            tools = Tools(toolchain.identify("", [], ndk), ndk)
        else:
            tools = CMakeRecipe().tools(request)
        facts += [tools.toolchain.identity, *map(toolchain.signature, programs)]
        facts.append({name: text for name, text in os.environ.items() if name.startswith("ORT_")})
        return replace(tools, toolchain=replace(tools.toolchain, identity=files.digest(facts)))

    async def build(self, job: Job) -> Outputs:
        request, folder = job.request, invocation.output_folder(job)
        params = await asyncio.to_thread(Params.expanded, invocation.own_params(job), job.source)
        try:
            await preflight.check_tree(job.source, params)
        except ConfigError as error:
            raise BuildError(" ".join(error.problems)) from None
        await asyncio.to_thread(hazards.clear_foreign_build, job, folder)

        ops_config = await asyncio.to_thread(_ops_config, job)
        python = await asyncio.to_thread(invocation.find_python)
        argv = [str(python), str(job.source / upstream.BUILD_PY)]
        argv += await asyncio.to_thread(invocation.arguments, job, params, ops_config)
        env = invocation.environment(
            toolchain.find_sdk(request.sdk), job.tools.ndk, standalone=bool(request.build_dir)
        )
        # For one job build.py passes no -j at all, and Ninja would then take every core.
        env["CMAKE_BUILD_PARALLEL_LEVEL"] = str(invocation.jobs_for(job, params))
        warnings = await _doubts(job, params, python)
        async with downloads.mirrored(job, params):
            await hazards.run_safely(job, params, argv, env)
        if ops_config and not await asyncio.to_thread(_holds, ops_config, request.ops_config):
            raise TransientBuildError(f"{ops_config} changed during the build.")
        collect = _android_outputs if request.is_android else _desktop_outputs
        outputs = await asyncio.to_thread(collect, folder)
        return replace(outputs, warnings=(*warnings, *outputs.warnings))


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


async def _doubts(job: Job, params: Params, python: Path) -> list[str]:
    if job.request.ops_config is None and "--include_ops_by_config" not in params:
        return []
    doubts = []
    if job.request.in_place and (0,) < upstream.release(job.source) < (1, 11):
        doubts.append(f"Before 1.11, reducing operators edits the sources in {job.source}.")
    probe = [str(python), "-c", "import flatbuffers"]
    if TYPE_REDUCTION in params and (await tool.run(probe, check=False)).code:
        doubts.append(
            f"{python} has no flatbuffers module, so build.py ignores the types in the operator "
            "configuration. Install it there, and build again with --clean."
        )
    return doubts


def _android_outputs(folder: Path) -> Outputs:
    libraries = {name: folder / name for name in upstream.LIBRARIES}
    _require(folder, [name for name, path in libraries.items() if not _is_built(path)])
    headers = files.files_under(folder / "android" / "headers")
    executables = {name: folder / name for name in upstream.EXECUTABLES if _is_built(folder / name)}
    lack = () if headers else ("build.py left nothing in android/headers, so the AAR has none.",)
    return Outputs(libraries, headers, executables, lack)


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
