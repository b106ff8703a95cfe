"""Runs the NDK's ndk-build for one ABI, as the Android Gradle plugin does."""

import asyncio
import os
import re
from collections.abc import Iterable
from pathlib import Path

from agent import files
from agent.config.fields import SourcePath
from agent.errors import BuildError
from agent.model import NamedPath, named
from agent.process.failures import Signature
from agent.recipes import ndk, toolchain
from agent.recipes.base import Job, Outputs, Recipe, Tools
from agent.recipes.glue import with_stdout_in, write_if_changed
from agent.recipes.prefab import folder as prefab
from agent.recipes.prefab import scripts
from agent.recipes.request import NativeBuild

_FAILURES = (
    *scripts.FAILURES,
    Signature(
        BuildError,
        "an imported module was not found",
        r"Cannot find module with tag",
        "For prefab/NAME, list its AAR in `dependencies` and set `repositories`. "
        "For another, set NDK_MODULE_PATH in build_params.",
    ),
    Signature(
        BuildError,
        "a module is not defined",
        r"depends on undefined modules(?=[\s\S]*\*\*\*.*Stop\.)",
        "Define or import it. A system library belongs in LOCAL_LDLIBS.",
    ),
    Signature(
        BuildError,
        "a file is missing",
        r"\*\*\* No rule to make target|LOCAL_SRC_FILES points to a missing file",
        "Commit it, or correct its path. Nothing that a Gradle task would fetch or make is there.",
    ),
    Signature(
        BuildError,
        "ndk-build refuses it",
        # The reason stands in the lines before it aborts.
        r"Android NDK: (?!WARNING).*(\n.*Android NDK: .*){0,2}\n.*\*\*\* .*Aborting.*Stop\.$",
        after=3,
    ),
    Signature(BuildError, "ndk-build refuses it", r"\*\*\* .*Aborting.*Stop\.$", before=3),
    Signature(BuildError, "ndk-build refuses it", r"\*\*\* Android NDK: .*Stop\.$"),
    Signature(BuildError, "make cannot read it", r"^\S+:\d+: \*\*\* .*Stop\.$", before=1),
    Signature(
        BuildError,
        "its arguments are wrong",
        r"make: (unrecognized|invalid) option",
        "Correct build_params.",
    ),
)
# What the recipe gives ndk-build and relies on, and where a user says it instead.
_OURS = {
    "APP_ABI": "build_abis",
    "APP_BUILD_SCRIPT": "android_mk",
    "NDK_APPLICATION_MK": "application_mk",
    "NDK_OUT": "state_dir",
    "NDK_LIBS_OUT": "state_dir",
}
_PROJECT_FILES = ("build.gradle", "build.gradle.kts")


class NdkBuildRecipe(Recipe):
    name = "ndk-build"
    failures = _FAILURES

    android_mk: SourcePath = "jni/Android.mk"
    """The top Android.mk, inside the source, for the `ndk-build` recipe."""
    application_mk: SourcePath | None = None
    """For the `ndk-build` recipe. Default: the Application.mk beside `android_mk`, if any."""

    def paths(self) -> Iterable[NamedPath]:
        yield from named("android_mk", "file", self.android_mk)
        yield from named("application_mk", "file", self.application_mk)

    def tools(self, build: NativeBuild) -> Tools:
        if not build.is_android:
            raise BuildError("ndk-build builds only for Android. Remove `desktop`, or use CMake.")
        for param in build.params:
            if key := _OURS.get(name := re.split(r"\s*[:+?]*=", param)[0]):
                raise BuildError(f"The recipe sets {name}. Take it out of build_params; see {key}.")
        found = ndk.require(build)
        if not os.access(script := found / "ndk-build", os.X_OK):
            raise BuildError(f"{script} is missing or cannot be run. Install the NDK again.")
        own = next(found.glob("prebuilt/*/bin/make"), None)
        if not (make := toolchain.on_path(os.environ.get("GNUMAKE") or str(own or "make"))):
            raise BuildError("ndk-build needs GNU make, which was not found. Install it.")
        inputs = toolchain.variables(r"(APP|NDK)_\w+")  # make reads its variables from there too
        return Tools(toolchain.identify("", [script, make], found), found, inputs=inputs)

    async def build(self, job: Job) -> Outputs:
        argv, cwd = await asyncio.to_thread(self._command, job)
        # The same commands must give the same __FILE__ with ccache and without it.
        env = {"CCACHE_BASEDIR": ""}
        listing = job.out / "commands"
        # If this fails, so does the build, and says why.
        await job.run.attempt(with_stdout_in(listing, [*argv, "-Bn"]), env=env, cwd=cwd)
        await asyncio.to_thread(_drop_objects_of_other_commands, job, listing)
        await job.run([argv[0], f"-j{job.jobs}", *argv[1:]], env=env, cwd=cwd)
        return await asyncio.to_thread(_collect, job)

    def _command(self, job: Job) -> tuple[list[str], Path]:
        """And the folder to run it in."""
        assert job.tools.ndk
        request, script = job.request, job.source / self.android_mk
        application = script.with_name("Application.mk")
        if self.application_mk:
            application = job.source / self.application_mk
        values = {
            "NDK_PROJECT_PATH": "null",
            "APP_BUILD_SCRIPT": script,
            "NDK_APPLICATION_MK": _with_our_flags(job, application),
            "APP_ABI": request.abi,
            "NDK_ALL_ABIS": request.abi,
            "APP_PLATFORM": f"android-{ndk.api_level(job.tools.ndk, request)}",
            "NDK_DEBUG": int(request.config == "Debug"),
            "NDK_OUT": job.build_dir / "obj",
            "NDK_LIBS_OUT": job.out,
            "APP_SUPPORT_FLEXIBLE_PAGE_SIZES": "true",
            "NDK_CCACHE": job.tools.launcher,
            "NDK_GRADLE_INJECTED_IMPORT_PATH": prefab.prepare(job),
        }
        words = [f"{name}={value}" for name, value in values.items() if value is not None]
        argv = [str(job.tools.ndk / "ndk-build"), *words, *request.params]
        return argv, _project_folder(script, job.source)


def _with_our_flags(job: Job, application: Path) -> Path:
    """An Application.mk around the project's. On the command line, our flags would replace its."""
    places = {job.root: "work", job.source: ".", job.build_dir: "build"}
    flags = [f"-ffile-prefix-map={path}={name}" for path, name in places.items()]
    flags += [f"-I{job.jni_headers}"] if job.jni_headers else []
    lines = [
        f"include {application}" if application.is_file() else "",
        f"override APP_CFLAGS += {' '.join(flags)}",
        f"override APP_LDFLAGS += {' '.join(ndk.LINK_FLAGS)}",
    ]
    return write_if_changed(job.build_dir / "Application.mk", "\n".join([*lines, ""]))


def _project_folder(script: Path, source: Path) -> Path:
    """Where relative include paths start: Gradle runs ndk-build in the module, and people run it
    in the folder that holds `jni`."""
    folders = [folder for folder in script.parents if folder.is_relative_to(source)]
    modules = [each for each in folders if any((each / name).exists() for name in _PROJECT_FILES)]
    holders = [each.parent for each in folders[:-1] if each.name == "jni"]
    return [*modules, *holders, source][0]


def _drop_objects_of_other_commands(job: Job, listing: Path) -> None:
    """make does not notice new flags, such as those that a `$(shell)` reads from a header."""
    commands = files.digest(sorted(listing.read_bytes().splitlines()))
    record, objects = job.build_dir / "commands.sha256", job.build_dir / "obj"
    if objects.exists() and not (record.exists() and record.read_text() == commands):
        job.run.log.note("aar-agent: compiling everything, because ndk-build's commands changed")
        files.remove(objects)
    write_if_changed(record, commands)


def _collect(job: Job) -> Outputs:
    """ndk-build installs stripped copies, and nothing at all for a module named as a goal."""
    assert job.tools.ndk
    abi = job.request.abi
    for output in (job.out, job.build_dir / "obj/local" / abi):
        job.run.require_unswept(output)
    installed = files.files_under(job.out / abi)
    built = {path.name: path for path in job.build_dir.glob(f"obj/local/{abi}/*.so")}
    for name in (name for name in installed if not name.endswith(".so")):
        job.run.log.note(f"aar-agent: {name} is not shipped, since an app installs only *.so")
    own = prefab.without_dependencies(built, job)
    if not own:
        raise BuildError("Android.mk builds no shared library. Include $(BUILD_SHARED_LIBRARY).")
    extras = {n: path for n, path in installed.items() if n.endswith(".so") and n not in built}
    return Outputs(extras | ndk.with_runtimes(own, job.tools.ndk, abi))
