"""AndroidManifest.xml: the project's own or an empty one, with the settings' API levels."""

from xml.dom import minidom
from xml.parsers.expat import ExpatError

from agent.errors import PackageError
from agent.package.blueprint import Blueprint

_ANDROID = "http://schemas.android.com/apk/res/android"


def android_manifest(blueprint: Blueprint) -> bytes:
    """As in a Gradle build, the settings win over a `uses-sdk` in the project's manifest."""
    document, root = _read(blueprint)
    declared = [name for name, value in root.attributes.items() if value == _ANDROID]
    prefix = declared[0].removeprefix("xmlns:") if declared else "android"
    root.setAttribute(f"xmlns:{prefix}", _ANDROID)
    if not root.getAttribute("package"):
        root.setAttribute("package", blueprint.namespace)
    if existing := root.getElementsByTagName("uses-sdk"):
        uses_sdk = existing[0]
    else:
        uses_sdk = document.createElement("uses-sdk")
        root.insertBefore(uses_sdk, root.firstChild)
        root.insertBefore(document.createTextNode("\n    "), uses_sdk)
    uses_sdk.setAttribute(f"{prefix}:minSdkVersion", str(blueprint.min_sdk))
    uses_sdk.setAttribute(f"{prefix}:targetSdkVersion", str(blueprint.target_sdk))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{root.toxml()}\n'.encode()


def _read(blueprint: Blueprint) -> tuple[minidom.Document, minidom.Element]:
    # Unlike ElementTree, minidom keeps prefixes, which `tools:replace` values refer to.
    name = blueprint.manifest
    text = blueprint.file("manifest", name).read_bytes() if name else b"<manifest>\n</manifest>"
    try:
        document = minidom.parseString(text)
    except (ExpatError, LookupError, ValueError) as error:
        raise PackageError(f"{name} is not well-formed XML: {error}. Correct it.") from None
    root = document.documentElement
    if root is None or root.tagName != "manifest":
        raise PackageError(f"{name} is no Android manifest: its root must be <manifest>.")
    return document, root
