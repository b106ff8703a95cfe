"""Packaging through upstream's own Gradle build, and when that is needed."""

import asyncio
import mmap
import re
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from agent.errors import PackageError
from agent.model import Blob
from agent.recipes import toolchain
from agent.recipes.base import Packaging
from agent.recipes.onnxruntime import upstream
from agent.recipes.onnxruntime.invocation import environment, find_sdk
from agent.recipes.onnxruntime.params import Params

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


async def package(job: Packaging) -> dict[str | None, Path]:
    """The script's three commands, with every folder a scratch one."""
    project, standalone = job.variant.project, job.variant.standalone
    in_place = project.folder if standalone and standalone.in_place else None
    java, scratch = (in_place or job.source) / "java", job.out / "gradle"
    command = await asyncio.to_thread(_prepare, job, java, scratch)
    sdk = find_sdk(project.sdk, Params(job.variant.settings.build_params))
    ndk = await asyncio.to_thread(toolchain.find_ndk, project.ndk, sdk)
    env = environment(sdk, ndk, standalone=standalone is not None)
    for task in ("clean", "build", "publish"):
        await job.run([*command, task], env=env, cwd=java)
    return await asyncio.to_thread(_published, job, scratch / "maven")


def _prepare(job: Packaging, java: Path, scratch: Path) -> list[str]:
    def copy(blobs: dict[str, Blob], folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, blob in blobs.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(job.cache.blob_path(blob), folder / name)

    for result in job.results:
        copy(result.libraries, scratch / "jnilibs" / result.abi)
    copy(job.results[0].headers, scratch / "headers")
    copy({}, scratch / "maven")
    settings = job.variant.settings
    suffix = _KNOWN_SUFFIX.search(job.coordinates.version)
    # A tag's suffix may stand in the version file already.
    repeated = suffix and suffix[0] in upstream.read(java.parent, "VERSION_NUMBER")
    properties = {
        "jniLibsDir": scratch / "jnilibs",
        "buildDir": scratch / "build",
        "headersDir": scratch / "headers",
        "publishDir": scratch / "maven",
        "minSdkVer": settings.android_min_sdk_version,
        "targetSdkVer": settings.android_target_sdk_version,
        "ENABLE_TRAINING_APIS": int(upstream.trains(settings.build_params)),
        "releaseVersionSuffix": suffix[0] if suffix and not repeated else "",
    }
    for needed in (
        job.variant.layout.dependencies if upstream.uses_qnn(settings.build_params) else ()
    ):
        if (needed.group, needed.artifact) == upstream.QNN_RUNTIME:
            properties["qnnVersion"] = needed.version
    return [
        *(str(java / "gradlew"), "--no-daemon"),
        *("-b=build-android.gradle", "-c=settings-android.gradle"),
        *(f"-D{name}={value}" for name, value in properties.items()),
    ]


def _published(job: Packaging, repository: Path) -> dict[str | None, Path]:
    aars = sorted(repository.rglob("*.aar"))
    if len(aars) != 1:
        raise PackageError(
            f"Gradle published {len(aars)} AARs, where one was expected. "
            "Check the `publish` task in java/build-android.gradle."
        )
    aar = aars[0]
    if _core_has_telemetry(job) and not _has_telemetry_classes(aar):
        raise PackageError(
            "The native library has telemetry, but Gradle left its Java half out of the AAR. "
            "Add --no_telemetry to build_params."
        )
    jars = {kind: aar.with_name(f"{aar.stem}-{kind}.jar") for kind in ("sources", "javadoc")}
    return {None: aar, **{kind: jar for kind, jar in jars.items() if jar.is_file()}}


def _core_has_telemetry(job: Packaging) -> bool:
    core = job.cache.blob_path(job.results[0].libraries[upstream.LIBRARIES[0]])
    with core.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(_TELEMETRY_SYMBOL.encode()) >= 0


def _has_telemetry_classes(aar: Path) -> bool:
    try:
        with zipfile.ZipFile(aar) as archive:
            jars = (archive.read(name) for name in archive.namelist() if name.endswith(".jar"))
            return any(_TELEMETRY_CLASS.encode() in jar for jar in jars)  # as an entry's name
    except zipfile.BadZipFile:
        return True  # the gate says what is wrong with it
