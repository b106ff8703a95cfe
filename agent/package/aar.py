"""Puts the AAR together."""

from collections.abc import Sequence
from pathlib import Path

from agent.model import AbiResult
from agent.package.archive import Content, below, write_zip
from agent.package.blueprint import Blueprint
from agent.package.classes import Classes
from agent.package.compress import deflated
from agent.package.keep_rules import keep_rules
from agent.package.manifest import android_manifest
from agent.package.prefab import prefab_entries
from agent.store.cache import Cache
from agent.threads import in_thread

# The lowest demands that an AAR can make of the app's build.
_METADATA = b"""\
aarFormatVersion=1.0
aarMetadataVersion=1.0
minCompileSdk=1
minCompileSdkExtension=0
minAndroidGradlePluginVersion=1.0.0
"""


async def write_aar(
    blueprint: Blueprint, classes: Classes, results: Sequence[AbiResult], cache: Cache, out: Path
) -> None:
    libraries = {result.abi: await deflated(result.libraries, cache) for result in results}

    def write() -> None:
        jars = blueprint.prebuilt_jars()
        headers = {result.abi: _headers(blueprint, result, cache) for result in results}
        entries: dict[str, Content] = {
            "AndroidManifest.xml": android_manifest(blueprint),
            "META-INF/com/android/build/gradle/aar-metadata.properties": _METADATA,
            "R.txt": b"",
            "classes.jar": classes.jar,
            "proguard.txt": keep_rules(blueprint, [classes.jar, *jars.values()]),
            **below("assets", blueprint.folder("assets", blueprint.assets)),
            **below("headers", next(iter(headers.values()), {})),
            **below("libs", jars),
        }
        for abi, compressed in libraries.items():
            entries |= below(f"jni/{abi}", compressed)
        if blueprint.prefab:
            entries |= below(
                "prefab", prefab_entries(blueprint, results, cache, libraries, headers)
            )
        write_zip(out, entries)

    await in_thread(write)


def _headers(blueprint: Blueprint, result: AbiResult, cache: Cache) -> dict[str, Path]:
    """A header that the build generated wins over one of the same name in the source."""
    built = {name: cache.blob_path(blob) for name, blob in result.headers.items()}
    return blueprint.folder("headers", blueprint.headers) | built
