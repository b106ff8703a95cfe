"""Packaging through upstream's own Gradle build, and when that is needed."""

import mmap
import re
import shutil
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agent.errors import PackageError
from agent.model import Blob
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.parts.java import Java
from agent.recipes import toolchain
from agent.recipes.onnxruntime import upstream
from agent.recipes.onnxruntime.invocation import Caller, environment, find_sdk
from agent.recipes.onnxruntime.params import Params
from agent.threads import in_thread

_TELEMETRY_JAVA = "java/src/main/android-telemetry"
_TELEMETRY_SYMBOL = "Java_ai_onnxruntime_telemetry_"
_TELEMETRY_CLASS = "ai/onnxruntime/telemetry/"
# Upstream derives a versionCode from the suffix, and fails on any other.
_KNOWN_SUFFIX = re.compile(r"-(alpha|beta|rc)\.\d+$")


def is_needed(choice: str, params: Params, holds: Callable[[str], bool]) -> bool:
    """`choice` is the key `packager`, and `holds` says whether the source has a path."""
    if choice == "gradle" or not _has_telemetry(params, holds):
        return choice == "gradle"
    if choice == "builtin":
        raise PackageError(
            "This tree builds with telemetry, whose Java half only its Gradle build packages. "
            "Choose the packager `auto` or `gradle`, or add --no_telemetry to build_params."
        )
    return True


def _has_telemetry(params: Params, holds: Callable[[str], bool]) -> bool:
    """Where it may be the tree's default, assume so: Gradle is never the wrong choice."""
    if (switch := params.switch("onnxruntime_USE_TELEMETRY")) is not None:
        return switch
    if "--no_telemetry" in params:
        return False
    by_default = "--disable_exceptions" not in params and holds(_TELEMETRY_JAVA)
    return by_default or "--use_telemetry" in params


class JniHeaders(Java):
    """Java that Gradle compiles may be anywhere and need anything, so ours is allowed to fail."""

    reads = (("java", "optional"),)

    def java_roots(self) -> Sequence[str]:
        return ()

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        with suppress(PackageError):
            return await super().make(assembly, earlier)
        return await Java().make(assembly, earlier)


class GradleArchive(Part):
    """The script's three commands, with every folder a scratch one."""

    stage = Stage.LIBRARIES

    params: tuple[str, ...]
    qnn_version: str | None
    sdk: Path | None
    ndk: Path | None
    caller: Caller | None

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        sdk, scratch = find_sdk(self.sdk, Params(self.params)), assembly.out / "gradle"
        ndk = await in_thread(toolchain.find_ndk, self.ndk, sdk)
        tree, sdks = self.caller.tree if self.caller else None, filter(None, [sdk, ndk])
        async with assembly.runners.open("package", tree, reads=sdks, writes=[scratch]) as run:
            command = await in_thread(self._prepare, assembly, run.cwd / "java", scratch)
            for task in ("clean", "build", "publish"):
                await run(
                    [*command, task], env=environment(sdk, ndk, self.caller), cwd=run.cwd / "java"
                )
        return await in_thread(_published, assembly, earlier, scratch / "maven")

    def _prepare(self, assembly: Assembly, java: Path, scratch: Path) -> list[str]:
        def copy(blobs: dict[str, Blob], folder: Path) -> None:
            folder.mkdir(parents=True)
            for name, path in assembly.cache.paths(blobs).items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / name)

        for result in assembly.libraries:
            copy(result.libraries, scratch / "jnilibs" / result.abi)
        copy(assembly.libraries[0].headers, scratch / "headers")
        copy({}, scratch / "maven")
        suffix = _KNOWN_SUFFIX.search(assembly.identity.coordinates.version)
        # A tag's suffix may stand in the version file already.
        repeated = suffix and suffix[0] in upstream.read(java.parent, "VERSION_NUMBER")
        properties = {
            "jniLibsDir": scratch / "jnilibs",
            "buildDir": scratch / "build",
            "headersDir": scratch / "headers",
            "publishDir": scratch / "maven",
            "minSdkVer": assembly.identity.min_sdk,
            "targetSdkVer": assembly.identity.target_sdk,
            "ENABLE_TRAINING_APIS": int(upstream.trains(self.params)),
            "releaseVersionSuffix": suffix[0] if suffix and not repeated else "",
            "qnnVersion": self.qnn_version,
        }
        return [
            *(str(java / "gradlew"), "--no-daemon"),
            *("-b=build-android.gradle", "-c=settings-android.gradle"),
            *(f"-D{name}={value}" for name, value in properties.items() if value is not None),
        ]


def _published(assembly: Assembly, earlier: Contents, repository: Path) -> Contents:
    aars = sorted(repository.rglob("*.aar"))
    if len(aars) != 1:
        raise PackageError(
            f"Gradle published {len(aars)} AARs, where one was expected. "
            "Check the `publish` task in java/build-android.gradle."
        )
    aar = aars[0]
    core = assembly.cache.blob_path(assembly.libraries[0].libraries[upstream.LIBRARIES[0]])
    if _has_telemetry_symbols(core) and not _has_telemetry_classes(aar):
        raise PackageError(
            "The native library has telemetry, but Gradle left its Java half out of the AAR. "
            "Add --no_telemetry to build_params."
        )
    jars = {kind: aar.with_name(f"{aar.stem}-{kind}") for kind in ("sources.jar", "javadoc.jar")}
    theirs = {kind: jar for kind, jar in jars.items() if jar.is_file()}
    return replace(earlier, archive=aar, attachments={**earlier.attachments, **theirs})


def _has_telemetry_symbols(core: Path) -> bool:
    with core.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(_TELEMETRY_SYMBOL.encode()) >= 0


def _has_telemetry_classes(aar: Path) -> bool:
    try:
        with zipfile.ZipFile(aar) as archive:
            jars = (archive.read(name) for name in archive.namelist() if name.endswith(".jar"))
            return any(_TELEMETRY_CLASS.encode() in jar for jar in jars)  # as an entry's name
    except zipfile.BadZipFile:
        return True  # the gate says what is wrong with it
