"""What Gradle would put into a library module's release AAR, in the terms of agent.toml."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

from agent.config.pom import Dependency
from agent.gradle.build import SCRIPTS, find_project, is_included
from agent.gradle.compiling import (
    FIELDS,
    read_build_config,
    read_compile_sdk,
    read_java_release,
    read_kotlin_options,
)
from agent.gradle.coordinates import read_coordinates, read_pom
from agent.gradle.dependencies import read_dependencies, read_repositories
from agent.gradle.features import builds_native_code, find_features, flavours
from agent.gradle.files import Files
from agent.gradle.known_plugins import KOTLIN
from agent.gradle.native import Native, read_abis, read_exclusions, read_native, read_prefab
from agent.gradle.reading import RELEASE, Reading, last_of, matching
from agent.gradle.values import File, Unknown, Value, likely

JAVA_NAME = r"[A-Za-z_$][\w$]*(\.[A-Za-z_$][\w$]*)*"
# The folders of a source set that each of our keys stands for.
FOLDERS = {
    "java": ("java", "kotlin"),
    "res": ("res",),
    "assets": ("assets",),
    "jni_libs": ("jniLibs",),
    "aidl": ("aidl",),
    "java_resources": ("resources",),
}
_SOURCE_SETS = ("main", "release")
_OF_FLAVOURS = {"minSdk": "android_min_sdk_version", "abiFilters": "build_abis"}
_ANDROID = "{http://schemas.android.com/apk/res/android}"


@dataclass(frozen=True, kw_only=True)
class Module:
    folder: str
    name: str | None
    plugins: list[str]
    is_android: bool
    is_published: bool
    is_included: bool  # in the build above it, if there is one
    group: str | None
    artifact: str | None
    version: str | None
    pom: dict[str, Value]
    namespace: str | None
    min_sdk: int | None
    target_sdk: int | None
    compile_sdk: int | None
    abis: list[str]
    variant: str
    differs_by_flavour: list[str]  # keys of the settings file
    native: Native | None
    exclude_libraries: list[str]
    prefab: dict[str, str] | None
    folders: dict[str, list[str]]  # those that exist, by the keys of FOLDERS
    manifest: str | None
    manifest_has_package: bool
    java_release: int
    kotlin_options: list[str]
    build_config: dict[str, Value] | None
    asks_for_build_config: bool  # and does not only get it from an old plugin's default
    declared_fields: list[str]  # of BuildConfig, without those that the plugin adds
    dependencies: list[Dependency]
    jars: list[str]
    repositories: list[str | File]
    proguard: list[str]
    unsure: dict[str, str]  # why, by key
    needs_gradle: dict[str, str]  # what the module does, by the name for `not_from_module`
    notes: list[str]


def has_script(files: Files, folder: str) -> bool:
    return any(files.is_file((File(folder) / name).path) for name in SCRIPTS)


def supplied(files: Files, module: str, key: str) -> list[str]:
    """What `module` supplies where the key is not set."""
    if key == "manifest":
        return list(filter(files.holds, [(File(module) / "src/main/AndroidManifest.xml").path]))
    paths = (File(module) / f"src/{kind}/{name}" for kind in _SOURCE_SETS for name in FOLDERS[key])
    return [each.path for each in paths if files.holds(each.path)]


def read_module(files: Files, folder: str) -> Module:
    reading = Reading(project := find_project(files, folder))
    manifest = _manifest(reading)
    manifest_text = (files.text(manifest) if manifest else None) or ""
    find_features(reading, manifest_text)
    coordinates = read_coordinates(reading)
    declared = _declared_in(manifest_text)
    folders = {key: _folders(reading, key) for key in FOLDERS}
    dependencies, jars = read_dependencies(reading, has_kotlin=project.plugins.has(KOTLIN))
    build_config = read_build_config(reading, coordinates["version"])
    named_fields = [
        value
        for record in reading.records(FIELDS)
        for value in (*record.values, *record.named.values())
    ]
    seems_android = manifest or reading.records(r"android\..+")
    words = [*flavours(reading), "release"]
    return Module(
        folder=folder,
        name=name if isinstance(name := likely(project.name), str) else None,
        plugins=list(project.plugins.applied),
        is_android=project.plugins.has("com.android.*") or bool(reading.unseen and seems_android),
        is_published=any(each.publishes for each in project.plugins.applied.values()),
        is_included=is_included(files, project),
        group=coordinates["group"],
        artifact=coordinates["artifact"],
        version=coordinates["version"],
        pom=read_pom(reading),
        namespace=_namespace(reading, declared),
        min_sdk=_level(reading, "min", declared),
        target_sdk=_level(reading, "target", declared),
        compile_sdk=read_compile_sdk(reading),
        abis=read_abis(reading),
        variant=words[0] + "".join(word[0].upper() + word[1:] for word in words[1:]),
        differs_by_flavour=[
            key
            for name, key in _OF_FLAVOURS.items()
            if reading.records(rf"android\.productFlavors\..+\.{name}")
        ],
        native=read_native(reading),
        exclude_libraries=read_exclusions(reading),
        prefab=read_prefab(reading),
        folders=folders,
        manifest=manifest,
        manifest_has_package=bool(declared.get("package")),
        java_release=read_java_release(reading),
        kotlin_options=read_kotlin_options(reading),
        build_config=build_config,
        declared_fields=[name for name in build_config or () if name in named_fields],
        asks_for_build_config=reading.is_on(r"android\.buildFeatures\.buildConfig"),
        dependencies=dependencies,
        jars=jars,
        repositories=read_repositories(reading) if dependencies else [],
        proguard=_rules(reading),
        unsure=reading.unsure,
        needs_gradle=reading.needs_gradle,
        notes=reading.notes,
    )


def _root(reading: Reading, kind: str) -> str:
    moved = likely(last_of(reading.records(rf"android\.sourceSets\.{kind}\.root")))
    return str(moved) if isinstance(moved, str | File) else f"src/{kind}"


def _folders(reading: Reading, key: str) -> list[str]:
    named: list[Value] = []
    for kind in _SOURCE_SETS:
        for name in FOLDERS[key]:
            pattern = rf"android\.sourceSets\.({kind}|\*)\.{name}\.srcDirs"
            if not any(record.replaces for record in reading.records(pattern)):
                named.append(f"{_root(reading, kind)}/{name}")
            named += reading.items(pattern)
    if key == "jni_libs" and any(map(builds_native_code, reading.project.records)):
        named = [each for each in named if "build/" not in str(each)]  # the recipe makes those
    found = [path for path in reading.paths(key, named) if reading.files.may_hold(path)]
    return [path for path in found if not any(path.startswith(f"{other}/") for other in found)]


def _manifest(reading: Reading) -> str | None:
    found: list[str] = []
    for kind in _SOURCE_SETS:
        named = last_of(reading.records(rf"android\.sourceSets\.{kind}\.manifest\.srcFile"))
        paths = reading.paths("manifest", [named or f"{_root(reading, kind)}/AndroidManifest.xml"])
        found += filter(reading.files.is_file, paths)
    for path in found[1:]:
        reading.needs_gradle[path] = f"merges {path} into its manifest"
    return found[0] if found else None


def _declared_in(manifest: str) -> dict[str, str | None]:
    """What older projects say in the manifest, and not in the script."""
    try:
        root = ElementTree.fromstring(manifest.lstrip())
    except ElementTree.ParseError:
        return {}
    levels = {
        k: e.get(f"{_ANDROID}{k}SdkVersion")
        for e in root.iter("uses-sdk")
        for k in ("min", "target")
    }
    return {"package": root.get("package"), **levels}


def _setting(reading: Reading, pattern: str, otherwise: str | None) -> Value:
    value = reading.last(pattern)
    if isinstance(value, Unknown) and not reading.records(pattern):
        return Unknown(value.why, otherwise)
    return otherwise if value is None else value


def _namespace(reading: Reading, declared: dict[str, str | None]) -> str | None:
    value = _setting(reading, r"android\.namespace", declared.get("package"))
    unknown = Unknown("neither the scripts nor the manifest name one")
    return reading.take("namespace", value or unknown, matching(JAVA_NAME))


def _level(reading: Reading, which: str, declared: dict[str, str | None]) -> int | None:
    pattern = rf"android\.defaultConfig\.{which}Sdk(\.version\.release|\.release)?"
    if which != "min" and not (declared.get(which) or reading.records(pattern)):
        return None
    value = _setting(reading, pattern, declared.get(which))
    if value is None and which == "min":
        value = Unknown("the scripts name none")
    for record in reading.records(rf"androidComponents\.beforeVariants\..*{which}Sdk"):
        value = Unknown(f"{record.place} changes it for some variants", likely(value))
    level = reading.take(f"android_{which}_sdk_version", value, matching(r"[1-9]\d?"))
    return int(level) if level else None


def _rules(reading: Reading) -> list[str]:
    if why := reading.hidden_by():
        reading.unsure["proguard"] = why
    named = reading.paths("proguard", reading.items(rf"{RELEASE}\.consumerProguardFiles"))
    for path in (path for path in named if not reading.files.may_hold(path)):
        reading.unsure["proguard"] = f"the script names {path}, which the source does not have"
    return [path for path in named if reading.files.may_hold(path)]


def has_rules(files: Files, module: Module) -> bool:
    """Android Studio gives each new module a file of rules that is empty, or only comments."""
    return any(re.search(r"(?m)^\s*-keep", files.text(path) or "") for path in module.proguard)
