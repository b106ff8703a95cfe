"""Runs the project's Gradle wrapper, once for all ABIs."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

from agent.config.fields import matching
from agent.config.project import Project
from agent.config.settings import Settings
from agent.errors import BuildError, ConfigError, PackageError
from agent.model import GRADLE
from agent.package.formats import PARTS_WITH_KEYS
from agent.package.jdk import ENVIRONMENT
from agent.package.parts.base import Part
from agent.package.parts.desktop_jar import DesktopJar
from agent.recipes import toolchain
from agent.recipes.base import Conventions, Job, Outputs, Planning, Recipe, Tools
from agent.recipes.gradle import outputs, part
from agent.recipes.gradle.failures import FAILURES
from agent.recipes.gradle.report import read_report
from agent.recipes.request import NativeBuild

_SCRIPT = Path(__file__).with_name("report.gradle")
_UNUSED_KEYS = {"jni_headers", "not_from_module"}  # and the parts'
# Each would reach a daemon that is not the run's own, or never end.
_REFUSED_PARAMS = ("--daemon", "--stop", "--foreground", "--continuous", "-t")
# Kotlin's daemon is shared by all of a user's builds. Before 1.6.20 it took a system property.
_NO_KOTLIN_DAEMON = [f"-{kind}kotlin.compiler.execution.strategy=in-process" for kind in "PD"]


class GradleRecipe(Recipe):
    name = "gradle"
    failures = FAILURES
    sole_target = GRADLE

    gradle_variant: Annotated[
        str, matching(r"[A-Za-z]\w*", 'write a variant, such as "fullRelease"')
    ] = "release"
    """The build variant of `module` that the `gradle` recipe builds, such as `fullRelease`."""

    def conventions(self, project: Project, settings: Settings, ops: str | None) -> Conventions:
        if problems := list(_problems(project, settings)):
            raise ConfigError(f"project {project.name}: {problem}" for problem in problems)
        unused = _UNUSED_KEYS.union(*(each.model_fields for each in PARTS_WITH_KEYS))
        warnings = [
            f"{key}: the gradle recipe does not use it, since the module's build script decides"
            for key in sorted(unused & project.model_fields_set)
        ]
        if settings.config != "Release":
            warnings.append("config: the gradle recipe does not use it; set `gradle_variant`")
        warnings += super().conventions(project, settings, ops).warnings
        # Gradle follows these itself, so a change to one need not start the native build afresh.
        return Conventions(ignore=("*.java", "*.kt"), warnings=warnings)

    def parts(self, usual: tuple[Part, ...], planning: Planning) -> tuple[Part, ...]:
        wrapper = _find_wrapper(planning.project.module or ".", planning.holds)
        namespace = planning.project.namespace
        return (part.GradleAar(wrapper=wrapper, settings=planning.settings, namespace=namespace),)

    def likely_inputs(self, folder: Path, params: Sequence[str]) -> Sequence[str]:
        return ("gradle/wrapper/gradle-wrapper.jar", *params)

    def tools(self, build: NativeBuild) -> Tools:
        home = os.environ.get("JAVA_HOME")
        if not (java := toolchain.on_path(f"{home}/bin/java" if home else "java")):
            where = "in JAVA_HOME" if home else "on PATH"
            raise BuildError(f"Gradle needs Java, and there is none {where}. Install a JDK.")
        # The module chooses its NDK. Ours only splits off the debug symbols.
        ndk = toolchain.find_ndk(build.ndk, build.sdk)
        return Tools(toolchain.identify("the project's Gradle wrapper", [java]), ndk)

    async def check(self, build: NativeBuild, folder: Path | None) -> list[str]:
        if (sdk := toolchain.find_sdk(build.sdk)) and sdk.is_dir():
            return []
        lack = f"The Android SDK {sdk} does not exist" if sdk else "No Android SDK is named"
        return [f"{lack}, and Gradle needs one. Set ANDROID_HOME, or `sdk`."]

    async def build(self, job: Job) -> Outputs:
        module, source = job.request.module or ".", job.source
        wrapper = _find_wrapper(module, lambda path: (source / path).is_file())
        argv = [str(source / wrapper), *_arguments(job)]
        await job.run(argv, env=self._environment(job), cwd=_top_of(source, wrapper, module))
        return await asyncio.to_thread(self._collect, job)

    def _environment(self, job: Job) -> dict[str, str]:
        request = job.request
        sdk = toolchain.find_sdk(request.sdk)
        values = {
            "AAR_MODULE": job.source / (request.module or "."),
            "AAR_GRADLE_VARIANT": self.gradle_variant,
            "AAR_OUT": job.out,
            "ANDROID_HOME": sdk,
            "ANDROID_SDK_ROOT": sdk,  # the plugin stops if the two differ
            "ANDROID_NDK_HOME": request.ndk,
        }
        return {**ENVIRONMENT, **{name: str(value) for name, value in values.items() if value}}

    def _collect(self, job: Job) -> Outputs:
        path, module = job.out / part.REPORT, job.request.module or "."
        report = read_report(path, job.source, module, self.gradle_variant)
        assert report.aar
        job.run.require_seen([report.aar, report.build_dir, *report.sources])
        job.run.log.note(f"aar-agent: Gradle {report.gradle} built the variant {report.variant}")
        sources = outputs.sources_jar(report, job.source, job.out / part.SOURCES)
        return Outputs(
            libraries={},
            products={part.AAR: report.aar, part.SOURCES: sources, part.REPORT: path},
            unstripped=outputs.unstripped_libraries(report.aar, report.build_dir),
        )


def _problems(project: Project, settings: Settings) -> Iterator[str]:
    if project.module is None:
        yield 'module: is missing; name the library\'s folder, such as module = "library"'
    if DesktopJar.of(project).desktop:
        yield "desktop: the gradle recipe makes no desktop JAR; remove it, or change `recipe`"
    for param in (param for param in settings.build_params if param in _REFUSED_PARAMS):
        yield f"build_params: a run starts and ends a Gradle of its own; remove {param}"


def _find_wrapper(module: str, exists: Callable[[str], bool]) -> str:
    folder = PurePosixPath(module)
    for wrapper in (str(each / "gradlew") for each in (folder, *folder.parents)):
        if exists(wrapper):
            return wrapper
    raise PackageError(
        f"The source has no gradlew in {module} or above it. Run `gradle wrapper` in the top "
        "folder of the Gradle build, and commit gradlew and gradle/wrapper/."
    )


def _top_of(source: Path, wrapper: str, module: str) -> Path:
    """The first folder with a settings script, on the way from the wrapper to the module."""
    top, folder = (source / wrapper).parent, source / module
    way = [each for each in (*reversed(folder.parents), folder) if each.is_relative_to(top)]
    scripts = (each / name for each in way for name in ("settings.gradle", "settings.gradle.kts"))
    return next((script.parent for script in scripts if script.is_file()), folder)


def _arguments(job: Job) -> list[str]:
    """Where an option is given twice the last one wins, so the user's stand in the middle."""
    request = job.request
    # A branch's version has no number, and the plugin refuses such a one for a prefab package.
    names = ("version", "VERSION_NAME") if request.version[:1].isdigit() else ()
    return [
        *("--console=plain", f"-Dorg.gradle.workers.max={job.jobs}"),
        *(f"-P{name}={request.version}" for name in names),
        *request.params,
        *("--no-daemon", *_NO_KOTLIN_DAEMON),
        *(("--no-build-cache", "--rerun-tasks") if request.clean else ()),
        # The script reads other projects than the root, which this mode forbids.
        "-Dorg.gradle.unsafe.isolated-projects=false",
        *("--init-script", str(_SCRIPT), ":aarAgent"),
    ]
