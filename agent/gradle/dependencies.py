"""A module's dependencies, local jars and repositories."""

import re
from collections.abc import Iterator
from dataclasses import replace

from agent.config.pom import Dependency
from agent.gradle.blocks import ANY, Record
from agent.gradle.coordinates import read_coordinates
from agent.gradle.project import Project
from agent.gradle.reading import Reading, last_of
from agent.gradle.values import MISSING, File, Unknown, Value, flatten

_SCOPES = {  # the widest first
    "api": "compile",
    "compile": "compile",
    "implementation": "runtime",
    "runtimeOnly": "runtime",
    "compileOnly": "provided",
    "compileOnlyApi": "provided",
    "provided": "provided",
}
_BEYOND_US = {
    "annotationProcessor": "runs an annotation processor",
    "apt": "runs an annotation processor",
    "kapt": "runs an annotation processor with kapt",
    "ksp": "runs a KSP processor",
    "lintPublish": "ships lint checks",
    "coreLibraryDesugaring": "asks apps for core library desugaring",
}
_NOTATION = re.compile(r"([^:@]+):([^:@]+)(?::([^:@]*))?(?::([^:@]+))?(?:@(\w+))?")
_NAMED = {"google": "google", "mavenCentral": "central", "jcenter": "central"}
_NAMED |= {"gradlePluginPortal": "https://plugins.gradle.org/m2"}


def read_dependencies(reading: Reading, *, has_kotlin: bool) -> tuple[list[Dependency], list[str]]:
    """Those of the release variant, and the paths of its jars."""
    found: dict[tuple[str, str, str | None], Dependency] = {}
    jars = []
    if why := reading.hidden_by():
        reading.unsure["dependencies"] = why
    for scope, record, given in sorted(_declared(reading), key=lambda each: each[0] != "compile"):
        value = reading.take("dependencies", given, lambda value: value)
        if isinstance(value, File) and value.path.endswith(".jar") and scope != "provided":
            jars += [path for path in reading.paths("jars", [value]) if reading.files.holds(path)]
        elif isinstance(value, File):
            reading.needs_gradle[value.path] = f"compiles against the local file {value.path}"
        elif value is None and record.doubt and not record.doubt.is_likely:
            continue
        elif made := _dependency(reading, scope, record, value):
            key = made.group, made.artifact, made.classifier
            kept = found.get(key, made)
            version = max(kept.version, made.version, key=_order)  # as Gradle settles it
            kept = made if kept.scope == "provided" else kept
            found[key] = kept.model_copy(update={"version": version})
    return _usable(reading, list(found.values()), has_kotlin), jars


def _order(version: str | None) -> tuple[list[int], bool]:
    """By the leading numbers, with a release after its previews."""
    numbers, _, preview = (version or "").partition("-")
    return [int(each) for each in re.findall(r"\d{1,18}", numbers)], not preview


def _declared(reading: Reading) -> Iterator[tuple[str, Record, Value]]:
    scopes = dict(_SCOPES)
    for record in reversed(reading.records(r"configurations\.\w+\.extendsFrom")):
        if scope := scopes.get(record.path.split(".")[1]):
            scopes = dict.fromkeys(record.references, scope) | scopes
    for record in reading.records(r"dependencies(\.[\w*]+)?"):
        name, values = record.name, record.values
        if name == "dependencies" and values:  # `add("api", ...)`
            name = values[0] if isinstance(values[0], str) else ANY
            values = values[1:] or values
        name = re.sub(r"^release(.)", lambda m: m[1].lower(), name).removesuffix("Release")
        if name in _BEYOND_US:
            reading.needs_gradle[name] = _BEYOND_US[name]
        elif name == ANY and values:
            yield "compile", record, Unknown(f"{record.place} adds to an unknown configuration")
        elif name in scopes:
            for value in flatten(values or [record.named]):
                yield scopes[name], record, record.doubt.taint(value) if record.doubt else value


def _dependency(reading: Reading, scope: str, record: Record, value: Value) -> Dependency | None:
    if isinstance(value, dict) and "platform" in value:
        scope, value = "import", reading.take("dependencies", value["platform"], lambda v: v)
    if isinstance(value, Project):
        value = _published_as(reading, value, scope)
        if not value:
            return None
    if isinstance(value, str) and (match := _NOTATION.fullmatch(value.strip())):
        value = dict(
            zip(("group", "name", "version", "classifier", "ext"), match.groups(), strict=True)
        )

    def inner(*names: str) -> Value:
        return last_of([each for each in record.inner if each.name in names])

    def field(name: str, *inner_names: str) -> str | None:
        return reading.take("dependencies", inner(*inner_names) or value.get(name) or None, str)

    try:
        is_alone = inner("transitive") is False or (value.get("ext") and not inner("transitive"))
        everywhere = reading.records(r"configurations\.(\*|implementation|api)\.exclude")
        exclusions = [
            f"{each.named.get('group', '*')}:{each.named.get('module', '*')}"
            for each in (*record.inner, *everywhere)
            if each.name == "exclude" and each.named and scope != "import"
        ]
        version = field("version", "strictly", "require", "prefer")
        return Dependency.model_validate(
            {
                "group": field("group"),
                "artifact": field("name"),
                "version": version and _as_range(version),
                "classifier": field("classifier", "classifier"),
                "type": field("ext", "type", "extension"),
                "scope": None if scope == "compile" else scope,
                "exclusions": ["*:*"] if is_alone else exclusions,
            }
        )
    except (AttributeError, ValueError):
        why = reading.unsure.setdefault("dependencies", "it is no Maven dependency")
        reading.needs_gradle["dependencies"] = (
            f"has a dependency at {record.place} that could not be read: {why}"
        )
        return None


def _as_range(version: str) -> str:
    """Maven has ranges for Gradle's `1.2.+`."""
    if version in ("+", "latest.release", "latest.integration"):
        return "[0,)"
    if match := re.fullmatch(r"((?:\d+\.)*)(\d+)\.\+", version):
        return f"[{match[1]}{match[2]},{match[1]}{int(match[2]) + 1})"
    return version.partition("!!")[0]


def _published_as(reading: Reading, other: Project, scope: str) -> str | None:
    theirs = Reading(other.build.configured(other))
    coordinates = ":".join(map(str, read_coordinates(theirs).values()))
    if theirs.unsure or scope == "provided" or not other.plugins.has("*publish*"):
        reading.needs_gradle[other.key] = (
            f"depends on the project {other.key}, whose coordinates are not known"
        )
        return None
    reading.notes.append(f"The project {other.key} is taken from `repositories`, as {coordinates}.")
    return coordinates


def _usable(reading: Reading, found: list[Dependency], has_kotlin: bool) -> list[Dependency]:
    """Without Kotlin's standard library, which comes with the compiler and in its version."""
    if has_kotlin:
        kotlins = [each for each in found if each.group == "org.jetbrains.kotlin"]
        others = [each for each in kotlins if not re.match("kotlin-(stdlib|bom)", each.artifact)]
        found = [
            each
            for each in found
            if each not in kotlins or (others and "stdlib" not in each.artifact)
        ]
    if not any(each.is_bom for each in found):
        for each in (each for each in found if not each.version):
            why = reading.unsure.setdefault("dependencies", f"{each} has no version")
            reading.needs_gradle[str(each)] = (
                f"depends on {each} in a version that is not known: {why}"
            )
        found = [each for each in found if each.version]
    return [each for each in found if each.version or not each.is_bom]


def read_repositories(reading: Reading) -> list[str | File]:
    """The project's own, then those of the settings script."""
    owner = r"(settings\.dependencyResolutionManagement\.)?"
    pattern = rf"{owner}repositories(\.exclusiveContent\.forRepository)?\.\w+"
    shared = [r for r in reading.project.build.root.records if r.path.startswith("settings.")]
    found: list[str | File | None] = []
    for record in (*reading.project.records, *shared):
        if not re.fullmatch(pattern, record.path):
            continue
        if record.name in _NAMED:
            found.append(_NAMED[record.name])
        elif record.name == "maven":
            found.append(_maven(reading, record))
        elif record.name in ("mavenLocal", "ivy"):
            reading.notes.append(f"`repositories` leaves out {record.name}() of {record.place}.")
    if not any(found):
        reading.unsure.setdefault("repositories", "the scripts name none")
    return list(dict.fromkeys(filter(None, found))) or ["google", "central"]


def _maven(reading: Reading, record: Record) -> str | File | None:
    urls = [each for each in record.inner if each.name == "url"]
    given = (
        last_of(urls)
        if urls
        else replace(record, values=[*record.values, *record.named.values()]).value
    )
    url = reading.take("repositories", given or Unknown(f"{record.place} has no URL", MISSING), str)
    if not url:
        return None
    if not re.match("https?://", url):
        folder = reading.project.file(re.sub("^file:(//)?", "", url))
        if not isinstance(folder, File) or re.match(r"(?!file:)\w+://", url):
            reading.unsure["repositories"] = f"{record.place} names one that is no http(s) URL"
            return None
        if not (folder.is_inside and reading.files.holds(folder.path)):
            reading.unsure["repositories"] = f"{record.place} names a folder outside the source"
        return folder.path if folder.path.startswith("/") else folder
    if re.match(r"https://(maven\.google\.com|dl\.google\.com/dl/android/maven2)/?$", url):
        return "google"
    public = re.sub(r"//[^/]*@", "//", url)
    if public != url or any("credentials" in each.path for each in record.inner):
        reading.unsure["repositories"] = f"{public} takes credentials, which are not copied"
    return public
