"""One Gradle build: its settings script, its projects, and the order in which they are read."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import PurePosixPath

from agent.gradle.blocks import Block
from agent.gradle.catalog import Catalog, accessor, read_catalog
from agent.gradle.files import Files, properties
from agent.gradle.interpreter import Interpreter, TooInvolved
from agent.gradle.plugins import Requests
from agent.gradle.project import Project
from agent.gradle.values import (
    MISSING,
    Arguments,
    Doubt,
    File,
    Host,
    Unknown,
    Value,
    flatten,
    settle,
)

SCRIPTS = ("build.gradle", "build.gradle.kts")
SETTINGS = ("settings.gradle", "settings.gradle.kts")
_CATALOG = "gradle/libs.versions.toml"


def find_project(files: Files, folder: str) -> Project:
    """The project in a folder, read. Its build is the nearest that includes it, else its own."""
    for build in _builds_above(files, folder):
        if found := next((p for p in build.projects.values() if p.folder.path == folder), None):
            return build.configured(found)
    # A settings script may include its folders in a way that we cannot follow.
    if (nearest := next(_builds_above(files, folder), None)) and nearest.may_include_more:
        found = nearest.include(posixpath.relpath(folder, nearest.top.path))
        found.extra |= nearest.properties_in(found.folder)
        return nearest.configured(found)
    alone = Build(files, folder)
    return alone.configured(alone.root)


def is_included(files: Files, project: Project) -> bool:
    """False for a module that the settings script above it leaves out."""
    folders = (project.folder / name for name in SETTINGS)
    is_top = any(files.is_file(each.path) for each in folders)
    return bool(project.parent or is_top or not any(_builds_above(files, project.folder.path)))


def first_files(folder: str) -> list[str]:
    """What reading a module begins with, where it exists."""
    names = (*SCRIPTS, *SETTINGS, "gradle.properties", _CATALOG, "src/main/AndroidManifest.xml")
    tops = (PurePosixPath(folder), *PurePosixPath(folder).parents)
    return [str(top / name) for top in tops for name in names]


def _builds_above(files: Files, folder: str) -> Iterator["Build"]:
    for top in map(str, (PurePosixPath(folder), *PurePosixPath(folder).parents)):
        if any(files.is_file((File(top) / name).path) for name in SETTINGS):
            yield Build(files, top)


class Build(Host):
    """It is also what a settings script configures."""

    def __init__(self, files: Files, top: str) -> None:
        self.run, self.top, self._files = Interpreter(files), File(top), files
        self.catalogs: dict[str, Value] = {}
        self.plugin_versions: dict[str, Value] = {}
        self.may_include_more = False
        self._plugin_builds = [self.top / "buildSrc"]
        self.projects: dict[str, Project] = {}
        unnamed = Unknown("no settings script names the root project")
        self.root = Project(self, None, posixpath.basename(top).strip(".") or unnamed, self.top)
        self.projects[":"] = self.root
        self.root.extra |= self.properties_in(self.top)
        self._add_catalog("libs", self.top / _CATALOG)
        self._run_first(self.top, SETTINGS, self, self.root)
        self._read_declared_catalogs()
        for project in self.below(self.root):
            project.extra |= self.properties_in(project.folder)

    def properties_in(self, folder: File) -> dict[str, str]:
        """With the root's, of which each project gets a copy."""
        texts = (self._files.text((each / "gradle.properties").path) for each in (self.top, folder))
        return properties("\n\n".join(filter(None, texts)))

    def _run_first(self, folder: File, names: tuple[str, ...], host: Host, owner: Project) -> None:
        scripts = ((folder / name).path for name in names)
        if script := next(filter(self._files.is_file, scripts), None):
            self._guarded(owner, script, lambda: self.run.run(script, host))

    def _guarded(self, owner: Project, script: str, action: Callable[[], Value]) -> None:
        try:
            action()
        except (TooInvolved, RecursionError):
            self.run.doubt = None
            owner.plugins.note_unread(script)

    def configured(self, project: Project) -> Project:
        if project.parent:
            self.configured(project.parent)
        elif not project.is_configured:
            self._read_constants()
        if not project.is_configured:
            project.is_configured = True
            names = (project.script_name,) if project.script_name else SCRIPTS
            self._run_first(project.folder, names, project, project)
            for action in project.later:  # which may add to the list
                self._guarded(project, f"afterEvaluate of {project.key}", action)
        return project

    def resume(self, doubt: Doubt | None, action: Callable[[], Value]) -> None:
        self.run.doubt = doubt
        action()
        self.run.doubt = None

    def below(self, project: Project) -> list[Project]:
        return [each for each in self.projects.values() if project in each.lineage()[1:]]

    def project(self, key: Value, start: Project) -> Value:
        if isinstance(key, str) and not key.startswith(":"):
            key = f"{start.key.rstrip(':')}:{key}"
        found = self.projects.get(key) if isinstance(key, str) else None
        return found or Unknown(f"the build has no project {key}")

    def include(self, key: str) -> Project:
        project = self.root
        for name in filter(None, re.split("[:/]", key)):
            child = Project(
                self, project, name, self.top / project.key[1:].replace(":", "/") / name
            )
            project = self.projects.setdefault(child.key, child)
        return project

    @cached_property
    def _plugin_sources(self) -> list[str]:
        folders = (self._files.under(folder.path) for folder in self._plugin_builds)
        return [path for paths in folders for path in paths if "/src/main/" in path]

    def convention(self, plugin: str) -> str | None:
        """The script in buildSrc, or in an included build, that is this plugin."""
        endings = tuple(
            f"/{name}.gradle{suffix}"
            for name in (plugin, plugin.replace(".", "/"))
            for suffix in ("", ".kts")
        )
        return next((path for path in self._plugin_sources if path.endswith(endings)), None)

    def _read_constants(self) -> None:
        # Twice, since one file may use what a later one defines.
        for path in [
            p for p in self._plugin_sources if p.endswith((".kt", ".groovy", ".java"))
        ] * 2:

            def read(path: str = path) -> None:
                self.run.shared |= self.run.run(path, MISSING)

            self._guarded(self.root, path, read)

    def _add_catalog(self, name: str, file: Value) -> None:
        if isinstance(file, File) and (text := self._files.text(file.path)) is not None:
            self.catalogs.setdefault(name, Catalog({})).entries.update(read_catalog(text))

    def _read_declared_catalogs(self) -> None:
        for record in self.root.records:
            if found := re.fullmatch(r"settings\..*versionCatalogs\.(\w+)(\.\w+)?", record.path):
                name, values = found[1], list(flatten(record.values))
                entries = self.catalogs.setdefault(name, Catalog({})).entries
                if not found[2]:
                    self._add_catalog(name, next(iter(values), None))
                elif found[2] == ".version" and len(values) == 2:
                    entries[f"versions.{accessor(values[0])}"] = values[1]
                elif found[2] == ".library" and len(values) == 2:
                    entries[accessor(values[0])] = values[1]

    def find(self, name: str) -> Value:
        known = {"settings": self, "settingsDir": self.top}
        return known.get(name) or self.root.find(name)

    def get(self, name: str) -> Value:
        return self._block.get(name) if (found := self.find(name)) is MISSING else found

    @property
    def _block(self) -> Block:
        return Block(self.root, ("settings",))

    def call(self, name: str, arguments: Arguments) -> Value:
        values = list(flatten(arguments.values))
        if name == "include":
            self.may_include_more |= not all(isinstance(value, str) for value in values)
            return [self.include(value) for value in values if isinstance(value, str)]
        if name == "apply":
            script = self.root.file(arguments.named.get("from"))
            if isinstance(script, File) and self._files.is_file(script.path):
                return self.run.run(script.path, self)
            self.may_include_more = True
            return None
        if name == "plugins":  # those of the settings do not make a library
            return None
        if name == "pluginManagement" and arguments.closure:
            return arguments.closure(delegate=_PluginManagement(self))
        if name == "includeBuild":
            if isinstance(folder := self.root.file(settle(arguments.first)), File):
                self._plugin_builds.append(folder)
            return None
        return self._block.call(name, arguments)


class _PluginManagement(Host):
    """Its repositories serve plugins, and not the library."""

    def __init__(self, build: Build) -> None:
        self._build = build

    def call(self, name: str, arguments: Arguments) -> Value:
        if name == "plugins" and arguments.closure:
            arguments.closure(delegate=Requests(self._build.plugin_versions))
        return self._build.call(name, arguments) if name == "includeBuild" else None
