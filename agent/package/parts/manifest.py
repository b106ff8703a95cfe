"""AndroidManifest.xml: the project's own or an empty one, with the settings' API levels."""

from collections.abc import Callable
from dataclasses import replace
from posixpath import normpath
from typing import Self
from xml.dom import minidom

from agent.config.fields import SourcePath
from agent.errors import PackageError
from agent.package.android_xml import read_xml
from agent.package.parts.base import Assembly, Contents, Identity, Part, Stage
from agent.threads import in_thread

_ANDROID = "http://schemas.android.com/apk/res/android"
# The lowest demands that an AAR can make of the app's build.
_METADATA = b"""\
aarFormatVersion=1.0
aarMetadataVersion=1.0
minCompileSdk=1
minCompileSdkExtension=0
minAndroidGradlePluginVersion=1.0.0
"""


class Manifest(Part):
    stage = Stage.CLASSES  # R and BuildConfig go into its package
    reads = (("manifest", "file"),)

    manifest: SourcePath | None = None
    """An AndroidManifest.xml in the source, to ship in place of the generated one."""

    def within(self, module: str, holds: Callable[[str], bool]) -> Self:
        paths = (normpath(f"{module}/src/{s}/AndroidManifest.xml") for s in ("main", "release"))
        found = [self.manifest] if self.manifest else list(filter(holds, paths))
        if len(found) > 1:
            raise PackageError(
                f'Only Gradle merges {" and ".join(found)}. Use recipe = "gradle", '
                "or name one whole manifest in `manifest`."
            )
        return self.model_copy(update={"manifest": found[0] if found else None})

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        return await in_thread(self._add, assembly, earlier)

    def _add(self, assembly: Assembly, earlier: Contents) -> Contents:
        name, empty = self.manifest, b"<manifest>\n</manifest>"
        text = assembly.source.file("manifest", name).read_bytes() if name else empty
        document, root = read_xml(name, text, "manifest")
        entries = {
            "AndroidManifest.xml": _completed(document, root, assembly.identity),
            "META-INF/com/android/build/gradle/aar-metadata.properties": _METADATA,
        }
        return replace(earlier.with_entries(entries), package=root.getAttribute("package"))


def _completed(document: minidom.Document, root: minidom.Element, identity: Identity) -> bytes:
    """As in a Gradle build, the settings win over a `uses-sdk` in the project's manifest."""
    declared = [name for name, value in root.attributes.items() if value == _ANDROID]
    prefix = declared[0].removeprefix("xmlns:") if declared else "android"
    root.setAttribute(f"xmlns:{prefix}", _ANDROID)
    if not root.getAttribute("package"):
        root.setAttribute("package", identity.namespace)
    if existing := root.getElementsByTagName("uses-sdk"):
        uses_sdk = existing[0]
    else:
        uses_sdk = document.createElement("uses-sdk")
        root.insertBefore(uses_sdk, root.firstChild)
        root.insertBefore(document.createTextNode("\n    "), uses_sdk)
    uses_sdk.setAttribute(f"{prefix}:minSdkVersion", str(identity.min_sdk))
    uses_sdk.setAttribute(f"{prefix}:targetSdkVersion", str(identity.target_sdk))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{root.toxml()}\n'.encode()
