"""What a module asks of the compilers: the Java level, Kotlin's options and `BuildConfig`."""

import json
import re

from agent.gradle.known_plugins import KOTLIN
from agent.gradle.reading import RELEASE, Reading, last_of
from agent.gradle.values import MISSING, Unknown, Value, flatten, likely

FIELDS = rf"{RELEASE}\.buildConfigFields?"
_KOTLIN = (
    r"(android\.kotlinOptions|(kotlin|tasks\.Kotlin\w*Compile\w*)\.(compiler|kotlin)Options)\."
)
_KOTLINS_GROUP = "org.jetbrains.kotlin"
_LEVELS = (
    r"android\.compileOptions\.targetCompatibility",
    r"android\.compileOptions\.sourceCompatibility",
    r"(kotlin\.jvmToolchain|java\.toolchain)(\.languageVersion)?",
)


def read_java_release(reading: Reading) -> int:
    for pattern in _LEVELS:
        if (value := last_of(reading.records(pattern))) is not None:
            level = reading.take("java_release", value, lambda v: int(str(v).removeprefix("1.")))
            return max(level or 17, 8)
    return 11 if (plugin_version(reading) or ()) >= (9,) else 8


def read_compile_sdk(reading: Reading) -> int | None:
    value = last_of(reading.records(r"android\.compileSdk(Version|(\.version)?\.release)?"))
    return reading.take("compile_sdk", value, lambda v: int(str(v).removeprefix("android-")))


def read_kotlin_options(reading: Reading) -> list[str]:
    def words(name: str) -> list[str]:
        found = (reading.take("kotlin_options", v, str) for v in reading.items(_KOTLIN + name))
        return list(filter(None, found))

    if reading.project.plugins.has(KOTLIN) and (used := plugin_version(reading, _KOTLINS_GROUP)):
        reading.notes.append(
            f"Gradle uses Kotlin {used[0]}.{used[1]}. Name the same in `kotlinc`, since apps need "
            "a Kotlin about as new as the one that compiled the library."
        )
    # Repeats stay, since an option and its value may be two words.
    options = words("freeCompilerArgs") + [f"-opt-in={name}" for name in words("optIn")]
    for name in ("language", "api"):
        options += [f"-{name}-version={version}" for version in words(f"{name}Version")[-1:]]
    for mode in words("jvmDefault")[-1:]:
        options.append(f"-jvm-default={mode.lower().replace('_', '-')}")
    options += ["-java-parameters"] * reading.is_on(f"{_KOTLIN}javaParameters")
    named = [word for name in words("moduleName")[-1:] for word in ("-module-name", name)]
    return [*options, *named]


def plugin_version(reading: Reading, group: str = "com.android.") -> tuple[int, ...] | None:
    """By default, that of the Android Gradle plugin."""
    project = reading.project
    named = [v for name, v in project.build.plugin_versions.items() if group in name]
    for each in project.lineage():
        records = (r for r in each.records if r.path == "buildscript.dependencies.classpath")
        for value in map(likely, flatten([record.values for record in records])):
            text = (
                f"{value.get('module')}:{value.get('version')}"
                if isinstance(value, dict)
                else value
            )
            named += re.findall(rf"^{re.escape(group)}.*[:-]gradle(?:-plugin)?:(.+)", str(text))
    numbers = (re.match(r"(\d+)\.(\d+)", str(likely(version))) for version in named)
    return next((tuple(map(int, match.groups())) for match in numbers if match), None)


def read_build_config(reading: Reading, version: str | None) -> dict[str, Value] | None:
    """Its fields as agent.toml has them, if the module has that class."""
    records = reading.records(FIELDS)
    plugin = plugin_version(reading)
    switch = last_of(reading.records(r"android\.buildFeatures\.buildConfig"))
    if switch is None:
        switch = reading.project.property("android.defaults.buildfeatures.buildconfig")
    if switch is MISSING:  # it was on by default before version 8
        unknown = Unknown("the default depends on the Android plugin's version", True)
        switch = bool(records) or (plugin < (8,) if plugin else unknown)
    if reading.take("build_config", switch, str) not in ("True", "true"):
        return None
    fields: dict[str, Value] = {}
    if plugin and plugin < (4, 1):  # later ones leave these out of a library
        for field, key in (("VERSION_NAME", "versionName"), ("VERSION_CODE", "versionCode")):
            value = likely(last_of(reading.records(rf"android\.defaultConfig\.{key}")))
            if isinstance(value, str | int):
                fields[field] = "{version}" if value == version else value
    for record in sorted(records, key=lambda each: "buildTypes" in each.path):
        given = [
            *record.values,
            *(record.named.get(k) for k in ("type", "name", "value")[len(record.values) :]),
        ]
        if record.doubt:
            reading.unsure.setdefault("build_config", record.doubt.why)
        kind, name, value = (reading.take("build_config", each, _source) for each in given[:3])
        if kind and name and value and name.isidentifier() and not isinstance(given[2], Unknown):
            if not record.doubt or record.doubt.is_likely:
                fields[name] = _field(kind, value, version)
        else:
            lack = f"works out a BuildConfig field at {record.place} as it builds"
            reading.needs_gradle[f"BuildConfig.{name or '*'}"] = lack
    return fields


def _source(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _field(kind: str, source: str, version: str | None) -> Value:
    if kind == "String" and re.fullmatch(r'"[^"\\{]*"', source):
        return "{version}" if source[1:-1] == version else source[1:-1]
    if (kind, source) in (("boolean", "true"), ("boolean", "false")):
        return source == "true"
    if kind == "int" and re.fullmatch(r"0|-?[1-9]\d{0,8}", source):
        return int(source)
    return {"type": kind, "value": source}
