"""What the gate needs of AndroidManifest.xml.

Not with ElementTree, which refuses an undeclared prefix and has no hook for refusing entities.
"""

from dataclasses import dataclass
from xml.parsers import expat

NAME = "AndroidManifest.xml"
ASSUMED_MIN_SDK = 21  # where none is stated: the lowest that today's NDK builds for
PREVIEW_SDK = 10_000  # a code name or a placeholder: nothing can be called too new for it


@dataclass(frozen=True)
class Manifest:
    min_sdk: int = ASSUMED_MIN_SDK
    native_libraries: frozenset[str] = frozenset()  # <uses-native-library>
    problem: str | None = None
    target_sdk: int | None = None
    package: str | None = None


def parse_manifest(text: bytes | None) -> Manifest:
    if text is None:
        return Manifest(problem=f"There is no {NAME} at the root of the archive")
    if text.startswith(b"\3\0\x08\0"):
        return Manifest(problem=f"{NAME} is compiled XML, as in an APK; an AAR's is text")
    stated: dict[str, str] = {}
    libraries: set[str] = set()

    def start(tag: str, attributes: dict[str, str]) -> None:
        values = {name.rpartition(":")[2]: value for name, value in attributes.items()}
        if tag == "manifest" and "package" in values:
            stated["package"] = values["package"]
        elif tag == "uses-sdk":
            stated.update(values | stated)
        elif tag == "uses-native-library":
            libraries.add(values.get("name", ""))

    def refuse_entity(*declaration: object) -> None:
        raise ValueError("it declares an entity")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        return Manifest(problem=f"{NAME} is not readable XML ({error})")
    min_sdk = api_level(stated.get("minSdkVersion", str(ASSUMED_MIN_SDK)))
    target_sdk = api_level(stated["targetSdkVersion"]) if "targetSdkVersion" in stated else None
    return Manifest(
        min_sdk, frozenset(libraries), target_sdk=target_sdk, package=stated.get("package")
    )


def api_level(text: str) -> int:
    text = text.strip()
    return int(text) if text.isdecimal() and len(text) < 6 else PREVIEW_SDK
