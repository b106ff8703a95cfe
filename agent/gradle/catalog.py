"""Version catalogs: `libs.androidx.core`, `libs.versions.minSdk`, bundles and plugins."""

import re
import tomllib
from dataclasses import dataclass

from agent.gradle.values import MISSING, Arguments, Host, Unknown, Value, settle

_FINDERS = {
    "findLibrary": "",
    "findVersion": "versions.",
    "findBundle": "bundles.",
    "findPlugin": "plugins.",
}


def accessor(alias: object) -> str:
    return re.sub("[-_]", ".", str(alias))


@dataclass
class Catalog(Host):
    """A catalog, or the part of it below `prefix`. A library is a map, as scripts may write it."""

    entries: dict[str, Value]
    prefix: str = ""

    def get(self, name: str) -> Value:
        below = f"{self.prefix}.{accessor(name)}".lstrip(".")
        if self.prefix in self.entries and not any(k.startswith(below) for k in self.entries):
            return MISSING
        return Catalog(self.entries, below)

    def call(self, name: str, arguments: Arguments) -> Value:
        if name in _FINDERS:
            return Catalog(self.entries, _FINDERS[name] + accessor(settle(arguments.first)))
        return MISSING

    def settled(self) -> Value:
        return self.entries.get(self.prefix, Unknown(f"the version catalog has no {self.prefix}"))


def read_catalog(text: str) -> dict[str, Value]:
    """Of a file that Gradle would refuse, nothing is known."""
    try:
        return _entries(tomllib.loads(text))
    except (ValueError, AttributeError, TypeError, LookupError):
        return {}


def _entries(document: dict[str, Value]) -> dict[str, Value]:
    def table(name: str) -> dict[str, Value]:
        return {accessor(alias): value for alias, value in document.get(name, {}).items()}

    def version(value: Value) -> Value:
        if not isinstance(value, dict):
            return value
        if "ref" in value:
            return entries[f"versions.{accessor(value['ref'])}"]
        return value.get("strictly") or value.get("require") or value.get("prefer")

    entries: dict[str, Value] = {}
    for alias, value in table("versions").items():
        entries[f"versions.{alias}"] = version(value)
    for alias, value in table("libraries").items():
        fields = {"module": value} if isinstance(value, str) else value
        module = fields.get("module") or f"{fields['group']}:{fields['name']}"
        entries[alias] = {"version": version(fields.get("version"))}
        entries[alias] |= zip(("group", "name", "version"), module.split(":"), strict=False)
        entries[alias]["module"] = ":".join(module.split(":")[:2])
    for alias, names in table("bundles").items():
        entries[f"bundles.{alias}"] = [entries[accessor(name)] for name in names]
    for alias, value in table("plugins").items():
        name, _, number = (value if isinstance(value, str) else value["id"]).partition(":")
        number = number if isinstance(value, str) else version(value.get("version"))
        entries[f"plugins.{alias}"] = {"pluginId": name, "version": number}
    return entries
