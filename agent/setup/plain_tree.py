"""The configuration of a native build that no Gradle module describes. Blocks."""

import re
from collections.abc import Iterable

from agent.config.project import VERSION_PATTERN
from agent.gradle.files import Files
from agent.setup.guess import Guess, first, group_from, join, name_from
from agent.setup.java_sources import SourceFile, main_package, needs_jni_headers, own_sources
from agent.setup.native_builds import NativeBuild

_VERSION_FILES = ("VERSION_NUMBER", "VERSION", "VERSION.txt", "version.txt", "version")
_LIBRARY_IMPORT = re.compile(r"\bimport\s+((?:androidx|android\.support|kotlinx)\.\w+)")


def describe_tree(files: Files, native: NativeBuild, folder_name: str, apps: list[str]) -> Guess:
    """`apps` are the folders of app modules, whose classes are not the library's."""
    name, sources = name_from(native.name or folder_name), own_sources(files, apps)
    package = main_package(sources)
    guess = Guess(
        recipe=native.recipe,
        name=name,
        kind=native.kind,
        keys=dict(native.keys),
        settings={"build_abis": native.abis, "build_params": native.params},
        unsure=dict(native.unsure),
    )
    keys, unsure = guess.keys, guess.unsure
    keys |= {"group": group_from(package), "artifact": name}
    unsure["group"] = "it is made from the Java package" if package else "the tree names none"
    unsure["artifact"] = "it is made from the name of the native build"
    unsure["namespace"] = "it is that of the classes" if package else "the tree names none"
    keys |= {"namespace": package} if package else {}
    if file := version_file(files, [native.folder, "."]):
        keys["version_file"] = file
    elif native.version and is_version(native.version):
        keys["version"] = native.version
    else:
        keys["version"], unsure["version"] = "0.1.0", "the tree names none"
    if native.min_sdk:
        guess.settings |= sdk_levels(native.min_sdk, None)
    else:
        unsure["android_min_sdk_version"] = "the tree names none, so the default of 24 holds"
    _add_java(guess, files, sources)
    folders = (join(native.folder, "include"), "include")
    if headers := [f for f in folders if any(p.endswith((".h", ".hpp")) for p in files.under(f))]:
        keys["headers"] = headers[0]
        if not sources:
            keys["prefab"] = True
            unsure["prefab"] = "with headers and no classes, it seems to be for C++ consumers"
    return guess


def _add_java(guess: Guess, files: Files, sources: list[SourceFile]) -> None:
    if not sources:
        guess.notes.append("No Java or Kotlin source was found, so the AAR will have no classes.")
        return
    guess.keys["java"] = sorted({each.root for each in sources})
    pom = files.text("pom.xml") or ""
    if int(release := first(r"<maven\.compiler\.(?:release|source)>(?:1\.)?(\d+)", pom) or 8) > 8:
        guess.keys["java_release"] = int(release)
    if needs_jni_headers(files, sources):
        guess.keys["jni_headers"] = True
    for each in sources:
        if imported := _LIBRARY_IMPORT.search(each.text):
            lack = f"{each.path} imports {imported[1]}; name its library, and `repositories`"
            guess.unsure.setdefault("dependencies", lack)


def version_file(files: Files, folders: Iterable[str]) -> str | None:
    paths = (join(folder, name) for folder in folders for name in _VERSION_FILES)
    return next((path for path in paths if is_version((files.text(path) or "").strip())), None)


def is_version(text: str) -> bool:
    return text[:1].isdigit() and bool(re.fullmatch(VERSION_PATTERN, text, re.ASCII))


def sdk_levels(lowest: int, target: int | None) -> dict[str, object]:
    levels: dict[str, object] = {"android_min_sdk_version": lowest}
    if target or lowest > 34:
        levels["android_target_sdk_version"] = max(target or 0, lowest)
    return levels
