"""Asks a project's records for values, and keeps what could not be established."""

import re
from collections.abc import Callable
from typing import TypeVar

from agent.gradle.blocks import Record
from agent.gradle.known_plugins import is_known
from agent.gradle.project import Project
from agent.gradle.values import MISSING, File, Unknown, Value, flatten, likely

T = TypeVar("T")
# The blocks whose settings reach the release variant.
RELEASE = r"android\.(?:defaultConfig|buildTypes\.(?:release|\*))"
_REMOVING = r"\.remove(?:All)?"


class Reading:
    def __init__(self, project: Project) -> None:
        self.project, self.files = project, project.run.files
        self.unsure: dict[str, str] = {}  # why, by our configuration's key
        self.needs_gradle: dict[str, str] = {}  # what the module does, by a short name for it
        self.notes: list[str] = []
        own = project.plugins.applied.values()
        inherited = (a for p in project.lineage()[1:] for a in p.plugins.applied.values())
        # What may set values where we cannot see it.
        self.unseen = [each for each in own if each.is_script or not is_known(each.name)]
        self.unseen_above = [a for a in inherited if a.is_script and not a.only_publishes]

    def records(self, pattern: str) -> list[Record]:
        return [record for record in self.project.records if re.fullmatch(pattern, record.path)]

    def hidden_by(self, position: int = -1) -> str | None:
        """What may have changed a setting of the Android plugin since that record, unseen."""
        later = [a for a in self.unseen if a.position > position and not a.only_publishes]
        culprits = later or self.unseen_above * (position < 0)
        return f"{culprits[0].name} may set it, and could not be read" if culprits else None

    def last(self, pattern: str) -> Value:
        """A setting's value, or `None`."""
        records = [record for record in self.records(pattern) if record.values]
        value = last_of(records)
        why = self.hidden_by(records[-1].position if records else -1)
        return Unknown(why, likely(value)) if why else value

    def items(self, pattern: str) -> list[Value]:
        """The members of a list, or of several. Those that it may not have are unknown."""
        lists: dict[str, list[Value]] = {}
        for record in self.records(rf"(?:{pattern})(?:{_REMOVING})?"):
            path, removes = re.subn(f"{_REMOVING}$", "", record.path)
            members, doubt = lists.setdefault(path, []), record.doubt
            if removes:
                members[:] = _without(members, record)
                continue
            if record.replaces and (not doubt or doubt.is_likely):
                members[:] = [Unknown(doubt.why)] if doubt and members else []
            members += [doubt.taint(v) if doubt else v for v in flatten(record.values)]
        return [member for members in lists.values() for member in members]

    def take(self, key: str, value: Value, convert: Callable[[Value], T]) -> T | None:
        """The value, or a placeholder for it. `convert` raises for what the key cannot hold."""
        if isinstance(value, Unknown):
            self.unsure.setdefault(key, value.why)
        if (plain := likely(value)) is None or plain is MISSING:
            return None
        try:
            return convert(plain)
        except (TypeError, ValueError):
            self.unsure.setdefault(key, "the script gives a value that this key cannot hold")
            return None

    def is_on(self, pattern: str) -> bool:
        """Whether a switch is on, or may be."""
        value = last_of(self.records(pattern))
        return isinstance(value, Unknown) or value in (True, "true")

    def paths(self, key: str, values: list[Value]) -> list[str]:
        """Paths in the source. Gradle is needed for those that only it knows, or makes."""
        found = []
        for value in values:
            file = self.take(key, self.project.file(value), lambda file: file)
            is_made = file and file.path.startswith(f"{(self.project.folder / 'build').path}/")
            if file and is_made and not self.files.holds(file.path):
                self.needs_gradle[file.path] = f"takes generated files from {file.path}"
            elif isinstance(file, File) and file.is_inside:
                found.append(file.path)
            elif value is not None:
                why = self.unsure.get(key, "it is outside the source")
                self.needs_gradle[key] = f"names a path for `{key}` that is not known: {why}"
        return list(dict.fromkeys(found))


def _without(members: list[Value], removal: Record) -> list[Value]:
    gone = list(flatten(removal.values))
    if removal.doubt or not gone or any(isinstance(each, Unknown) for each in gone):
        return [Unknown(f"{removal.place} may remove from it", likely(each)) for each in members]
    return [each for each in members if likely(each) not in gone]


def last_of(records: list[Record]) -> Value:
    value = None
    for record in records:
        if record.values and not (record.doubt and record.values[0] == value):
            value = (
                record.doubt.taint(record.values[0], value) if record.doubt else record.values[0]
            )
    return value


def matching(pattern: str) -> Callable[[Value], str]:
    def convert(value: Value) -> str:
        if not (isinstance(value, str | int | float) and re.fullmatch(pattern, str(value), re.A)):
            raise ValueError
        return str(value)

    return convert
