"""A Gradle project, as its scripts see it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from pathspec import GitIgnoreSpec

from agent.gradle.blocks import Block, Record
from agent.gradle.library import OPERATORS, Static
from agent.gradle.plugins import Plugins
from agent.gradle.values import (
    MISSING,
    Arguments,
    Builtin,
    Closure,
    File,
    Host,
    Unknown,
    Value,
    flatten,
    lift,
    likely,
    settle,
    text_of,
)

if TYPE_CHECKING:
    from agent.gradle.build import Build

_ITSELF = ("project", "providers", "layout", "extensions", "the")
_BLOCKS = ("android", "tasks", "publishing", "configurations", "components", "androidComponents")
# Where one of these cannot be read, anything may be set.
_DECISIVE = {"android", "apply", "plugins", "publishing", "mavenPublishing", "afterEvaluate"}
_DECISIVE |= {"allprojects", "subprojects"}
_OWN = ("group", "version", "description", "archivesBaseName")
_EXTENSIONS = {
    r"(Library|Base|Common|Tested|BaseAppModule|App(lication)?)Extension": "android",
    "PublishingExtension": "publishing",
    "MavenPublishBaseExtension": "mavenPublishing",
    r"Kotlin\w*Extension": "kotlin",
    "JavaPluginExtension": "java",
    "BasePluginExtension": "base",
}
_ONLY_IN_DEPENDENCIES = ("platform", "enforcedPlatform", "kotlin")


class Project(Host):
    def __init__(self, build: Build, parent: Project | None, name: Value, folder: File) -> None:
        self.build, self.run = build, build.run
        self.parent, self.name, self.folder = parent, name, folder
        self.key: str = f"{parent.key.rstrip(':')}:{name}" if parent else ":"  # as included
        self.script_name: str | None = None
        self.extra: dict[str, Value] = {}
        self.records: list[Record] = []
        self.latest: dict[str, Record] = {}  # by path
        self.plugins = Plugins(self)
        self.later: list[Callable[[], Value]] = []  # its `afterEvaluate` blocks
        self.is_configured = False
        self._top = Block(self)

    def lineage(self) -> list[Project]:
        return [self, *(self.parent.lineage() if self.parent else [])]

    def property(self, name: str) -> Value:
        if name in _OWN and name in self.latest:
            return self.latest[name].value
        for each in self.lineage():
            if name in each.extra:
                return each.extra[name]
        return MISSING

    def _hidden_or(self, absent: Value) -> Value:
        """For a property that we do not have, which a script that we could not read may set."""
        hidden = (each.extra[MISSING] for each in self.lineage() if MISSING in each.extra)
        return next((Unknown(each.why, likely(absent)) for each in hidden), absent)

    def after_evaluation(self, block: Closure, delegate: Value) -> None:
        doubt = self.run.doubt
        self.later.append(lambda: self.build.resume(doubt, lambda: block(self, delegate=delegate)))

    def find(self, name: str) -> Value:
        root = self.build.root
        known: dict[str, Value] = {
            "rootProject": root,
            "parent": self.parent,
            "name": self.name,
            "path": self.key,
            "projectDir": self.folder,
            "projectDirectory": self.folder,
            "rootDir": root.folder,
            "buildDir": self.folder / "build",
            "buildDirectory": self.folder / "build",
            "plugins": self.plugins,
            "pluginManager": self.plugins,
            "projects": _Accessor(root),
            "subprojects": self.build.below(self),
            "allprojects": [self, *self.build.below(self)],
        }
        known |= dict.fromkeys(_ITSELF, self) | dict.fromkeys(("ext", "extra"), self.extra)
        if name in known or name in self.build.catalogs:
            return known.get(name, self.build.catalogs.get(name))
        if name == "properties":
            return {k: v for each in reversed(self.lineage()) for k, v in each.extra.items()}
        if name in _BLOCKS and (name not in self.extra or self.plugins.has("com.android.*")):
            return self._top.get(name)
        found = self.property(name)
        if found is MISSING and name in ("version", "group"):
            return Unknown(f"the project has no {name}")
        return found

    def get(self, name: str) -> Value:
        return self._top.child(name) if (found := self.find(name)) is MISSING else found

    def set(self, name: str, value: Value, *, adds: bool = False) -> Value:
        if adds and name in _OWN:
            value, adds = lift(OPERATORS["+"], self.property(name), value), False
        if name == "name":
            self.name = self.run.tainted(settle(value), self.name)
        elif name == "projectDir" and isinstance(folder := self.build.root.file(value), File):
            self.folder = folder
        elif name == "buildFileName":
            self.script_name = str(settle(value))
        elif owner := next((p for p in self.lineage() if name in p.extra), None):
            self.run.store(self.extra if name in _OWN else owner.extra, name, value, adds=adds)
        elif name not in _OWN:  # Groovy makes it a variable of the script
            self.run.store(self.extra, name, value, adds=adds)
        return self._top.set(name, value, adds=adds)

    def file(self, *names: Value) -> Value:
        def join(*parts: Value) -> File:
            found = self.folder
            for part in parts:
                found /= text_of(part)
            return found

        return lift(join, *names)

    def has_method(self, name: str, inside: tuple[str, ...]) -> bool:
        """Whether a call in one of its blocks is meant for the project."""
        if name in _ONLY_IN_DEPENDENCIES:
            return inside == ("dependencies",)
        if name == "project":
            return "pom" not in inside
        is_own = name in self._methods(Arguments()) and name not in ("configure", "task")
        return bool(inside) and (is_own or isinstance(self.property(name), Closure))

    def call(self, name: str, arguments: Arguments) -> Value:
        if name in _DECISIVE and isinstance(arguments.first, Unknown):
            return self.plugins.note_unread(
                f"the {name} block of {self.run.place.rpartition(':')[0]}"
            )
        if method := self._methods(arguments).get(name):
            return method()
        if name in _ONLY_IN_DEPENDENCIES and arguments.values:
            return _notation(name, arguments)
        if isinstance(function := self.property(name), Closure):
            return function(*filter(None, [arguments.named]), *arguments.values)
        if name in ("getByType", "findByType", "getByName", "findByName", "the"):
            return self._extension(arguments)
        is_getter = name.startswith("get") and not arguments.values
        if is_getter and (found := self.find(name[3:4].lower() + name[4:])) is not MISSING:
            return found
        return self._top.call(name, arguments)

    def _methods(self, arguments: Arguments) -> dict[str, Callable[[], Value]]:
        first, block = settle(arguments.first), arguments.closure

        def each(targets: Value) -> None:
            for target in flatten(targets) if block else ():
                assert block
                block(target, delegate=target)

        def look_up(absent: Value) -> Value:
            absent = self._hidden_or(absent)
            return lift(lambda key: absent if (v := self.property(key)) is MISSING else v, first)

        def has() -> Value:
            if first in ("android", "namespace"):  # the second is asked of the Android plugin
                return self.plugins.has("com.android.*")
            return lift(
                lambda key: self.property(key) is not MISSING or self._hidden_or(False), first
            )

        def project() -> Value:
            found = self.build.project(arguments.named.get("path", first), self)
            each(found)
            return found

        def extension() -> None:
            if isinstance(first, list):
                each(first)
            elif block:
                block(found := self._extension(arguments), delegate=found)

        undefined = Unknown(f"the property {first} is not defined in the source")
        return {
            "file": lambda: self.file(*arguments.values[:1]),
            "File": lambda: self.file(*arguments.values),
            "files": lambda: [self.file(name) for name in flatten(arguments.values)],
            "fileTree": lambda: self._file_tree(arguments),
            "fileContents": lambda: first,
            "findProperty": lambda: look_up(None),
            "gradleProperty": lambda: look_up(None),
            "property": lambda: look_up(undefined),
            "getProperty": lambda: look_up(undefined),
            "hasProperty": has,
            "setProperty": lambda: self.set(
                str(first), arguments.values[-1:] and arguments.values[-1]
            ),
            "environmentVariable": lambda: Static("System").call("getenv", arguments),
            "systemProperty": lambda: Static("System").call("getenv", arguments),
            "provider": lambda: block() if block else first,
            "project": project,
            "findProject": lambda: (
                None
                if isinstance(found := project(), Unknown) and not self.build.may_include_more
                else found
            ),
            "rootProject": lambda: each(self.build.root),
            "allprojects": lambda: each([self, *self.build.below(self)]),
            "subprojects": lambda: each(self.build.below(self)),
            "afterEvaluate": lambda: self.after_evaluation(block, self) if block else None,
            "configure": extension,
            "ext": lambda: each([self.extra]),
            "plugins": lambda: self.plugins.block(block) if block else None,
            "apply": lambda: self.plugins.apply(arguments),
            "task": lambda: self._top.get("tasks").call("create", arguments),
        }

    def _extension(self, arguments: Arguments) -> Value:
        kind = arguments.type or str(getattr(arguments.first, "name", arguments.first))
        if "VersionCatalog" in kind:
            return dict.fromkeys(("named", "find"), Builtin(self.build.catalogs.__getitem__))
        if kind == "LibrariesForLibs":
            return self.get("libs")
        known = (name for pattern, name in _EXTENSIONS.items() if re.match(pattern, kind))
        return self._top.get(next(known, kind[:1].lower() + kind[1:]))

    def _file_tree(self, arguments: Arguments) -> Value:
        options = arguments.first if isinstance(arguments.first, dict) else arguments.named
        options = {
            key.removesuffix("s"): value for key, value in options.items() if key is not MISSING
        }
        folder = self.file(options.get("dir", arguments.first))
        inner = Block(self, ("fileTree",)).record(Arguments(closure=arguments.closure)).inner

        def patterns(key: str) -> list[str]:
            given = [options.get(key, []), *(r.values for r in inner if r.name.startswith(key))]
            return ["/" + pattern for pattern in flatten(given)]

        def matches(folder: File) -> list[File]:
            spec = GitIgnoreSpec.from_lines(
                [*(patterns("include") or ["*"]), *("!" + each for each in patterns("exclude"))]
            )
            start = 0 if folder.path == "." else len(folder.path) + 1
            return [
                File(p) for p in self.run.files.under(folder.path) if spec.match_file(p[start:])
            ]

        return lift(matches, folder)


def _notation(name: str, arguments: Arguments) -> Value:
    first, *rest = map(settle, arguments.values)
    if name != "kotlin":
        return {"platform": first}
    version = rest[0] if rest else arguments.named.get("version")
    module = lift(lambda text: f"kotlin-{text}", first)
    return {"group": "org.jetbrains.kotlin", "name": module, "version": version}


class _Accessor(Host):
    """`projects.coreUtil` is `project(":core-util")`."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def get(self, name: str) -> Value:
        for child in self._project.build.below(self._project):
            plain = re.sub("[-_]", "", str(child.name)).lower()
            if child.parent is self._project and plain == name.lower():
                return _Accessor(child)
        return Unknown(f"the build has no project {name}")

    def settled(self) -> Value:
        return self._project
