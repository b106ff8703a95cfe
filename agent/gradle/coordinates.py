"""The coordinates that a module is published under, and what else its POM says."""

import re
from collections.abc import Callable

from agent.config.fields import NAME_PATTERN
from agent.config.project import VERSION_PATTERN
from agent.gradle.blocks import Record
from agent.gradle.known_plugins import VANNIKTECH
from agent.gradle.reading import Reading, last_of, matching
from agent.gradle.values import MISSING, Unknown, Value, likely, settle

# For each key: its form, its name in a publication, and the properties that usually hold it.
# The first of those is the one that vanniktech's plugin reads.
_KEYS = {
    "group": (
        r"[\w-]+(\.[\w-]+)*",
        "groupId",
        "GROUP publishedGroupId PUBLISH_GROUP_ID POM_GROUP_ID POM_GROUP GROUP_ID groupId",
    ),
    "artifact": (
        NAME_PATTERN,
        "artifactId",
        "POM_ARTIFACT_ID artifact PUBLISH_ARTIFACT_ID ARTIFACT_ID artifactId",
    ),
    "version": (
        VERSION_PATTERN,
        "version",
        "VERSION_NAME libraryVersion PUBLISH_VERSION POM_VERSION_NAME POM_VERSION VERSION",
    ),
}
_DEPLOYERS = r"(tasks\.)?(uploadArchives|install)\..*\.pom(\.project)?|publish|mavenPublishing\.pom"
_POM = (
    r"(publishing\.publications\.[^.]+|mavenPublishing|.*[dD]eployer|.*Installer)\.pom(\.project)?"
)


def read_coordinates(reading: Reading) -> dict[str, str | None]:
    found = {}
    for position, (key, (form, _, _)) in enumerate(_KEYS.items()):
        found[key] = reading.take(key, _value(reading, key, position), matching(form))
    return found


def _publications(reading: Reading) -> list[str]:
    """The path of each. Where some are named for the release, those."""
    paths = (
        record.path.split(".")[:3] for record in reading.records(r"publishing\.publications\..+")
    )
    names = list(dict.fromkeys(".".join(path) for path in paths if path[2] != "*"))
    names = [name for name in names if not re.search("(?i)debug|snapshot", name)] or names
    return [name for name in names if "release" in name.lower()] or names


def _value(reading: Reading, key: str, position: int) -> Value:
    project, (_, field, usual) = reading.project, _KEYS[key]
    own = project.name if key == "artifact" else _given(project.property(key))
    properties = [_given(project.property(name)) for name in usual.split()]
    publications = _publications(reading)

    def stated(publication: str) -> Value:
        blocks = rf"{re.escape(publication)}|publishing\.publications\.\*|{_DEPLOYERS}"
        records = [
            r for r in reading.records(rf"({blocks})\.({field}|publish{field.title()})") if r.values
        ]
        value = last_of(records)
        return Unknown(f"{records[-1].place} gives it no value") if records and not value else value

    explicit = [stated(each) for each in publications or [""]]
    for call in reading.records(r"mavenPublishing\.coordinates"):
        given = call.named.get(field, call.values[position] if call.values[position:] else None)
        explicit = [call.doubt.taint(given) if call.doubt else given] if given else explicit
    if project.plugins.has(f"{VANNIKTECH}*"):
        default = properties[0] or own
    elif publications or reading.records(_DEPLOYERS):
        named = _given(project.property("archivesBaseName")) if key == "artifact" else None
        default = own if publications else named or own
    else:
        default = None
    values = [default if value is None else value for value in explicit]
    value = values[0]
    if isinstance(value, Unknown) and key != "artifact" and value.likely == own:
        value = own  # whether or not the line runs
    if any(other != values[0] for other in values):
        value = Unknown("the module's publications differ in it", likely(value))
    if reading.unseen and explicit[0] is None:
        why = f"{reading.unseen[0].name} may set it, and could not be read"
        # Such scripts take the later names, and only the plugin surely takes the first.
        return Unknown(
            why, _first(*properties[1:], properties[0], value, own, _lesser(reading, key))
        )
    if value is not None and likely(value) not in (None, MISSING):
        return value
    guess = _first(*properties, own, _lesser(reading, key))
    if value is None and _is_plain(properties[0]) and (key == "artifact" or not _is_plain(own)):
        return properties[0]
    if value is None and key != "artifact" and _is_plain(own) and guess == own:
        return own
    return Unknown(getattr(value or own, "why", "no publication in the scripts names it"), guess)


def _lesser(reading: Reading, key: str) -> Value:
    pattern = r"android\.defaultConfig\.versionName"
    return last_of(reading.records(pattern)) if key == "version" else None


def _given(value: Value) -> Value:
    return None if value is MISSING else settle(value)


def _is_plain(value: Value) -> bool:
    return isinstance(value, str) and bool(value)


def _first(*values: Value) -> Value:
    return next(filter(_is_plain, map(likely, values)), MISSING)


def read_pom(reading: Reading) -> dict[str, Value]:
    """Only what is plain. Nothing that an app builds with depends on it."""
    project = reading.project
    has_properties = project.plugins.has(f"{VANNIKTECH}*")

    def from_properties(prefixes: str) -> Callable[[str], Value]:
        def look_up(field: str) -> Value:
            name = {"developerConnection": "dev_connection"}.get(field, field).upper()
            values = (project.property(f"POM_{prefix}{name}") for prefix in prefixes.split("|"))
            return next(filter(_is_plain, values), None) if has_properties else None

        return look_up

    def table(records: list[Record], fields: str, prefixes: str) -> dict[str, str]:
        found = {}
        for field in fields.split():
            value = last_of([record for record in records if record.name == field])
            if _is_plain(value := value or from_properties(prefixes)(field)):
                found[field.replace("Connection", "_connection")] = value
        return found

    def tables(name: str, fields: str, prefixes: str) -> list[dict[str, str]]:
        blocks = [record.inner for record in reading.records(rf"{_POM}\.{name}s\.{name}")] or [[]]
        found = [table(block, fields, prefixes) for block in blocks]
        return [each for at, each in enumerate(found) if each and each not in found[:at]]

    pom: dict[str, Value] = table(reading.records(rf"{_POM}\.\w+"), "name description url", "")
    licenses = tables("license", "name url", "LICENSE_|LICENCE_")
    pom["licenses"] = [each for each in licenses if "name" in each]
    pom["developers"] = tables("developer", "id name email url", "DEVELOPER_")
    scm = reading.records(rf"{_POM}\.scm\.\w+")
    pom["scm"] = table(scm, "connection developerConnection url", "SCM_")
    return {key: value for key, value in pom.items() if value}
