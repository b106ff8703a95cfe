"""AndroidManifest.xml: the project's own or an empty one, with the settings' API levels."""

from collections.abc import Mapping
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from agent.config.fields import SourcePath
from agent.errors import PackageError
from agent.package.archive import Content
from agent.package.parts.base import Assembly, Contents, Identity, Part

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
    reads = (("manifest", "file"),)

    manifest: SourcePath | None = None
    """An AndroidManifest.xml in the source, to ship in place of the generated one."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        name, empty = self.manifest, b"<manifest>\n</manifest>"
        text = assembly.source.file("manifest", name).read_bytes() if name else empty
        return {
            "AndroidManifest.xml": _completed(*_read(name, text), assembly.identity),
            "META-INF/com/android/build/gradle/aar-metadata.properties": _METADATA,
            "R.txt": b"",
        }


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


def _read(name: str | None, text: bytes) -> tuple[minidom.Document, minidom.Element]:
    # Unlike ElementTree, minidom keeps prefixes, which `tools:replace` values refer to.
    try:
        document = minidom.parseString(text)
    except (ExpatError, LookupError, ValueError) as error:
        raise PackageError(f"{name} is not well-formed XML: {error}. Correct it.") from None
    root = document.documentElement
    if root is None or root.tagName != "manifest":
        raise PackageError(f"{name} is no Android manifest: its root must be <manifest>.")
    return document, root
