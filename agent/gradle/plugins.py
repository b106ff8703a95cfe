"""The plugins and scripts that a project applies. Those in the source are read with it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from agent.gradle.library import Static
from agent.gradle.values import (
    MISSING,
    Arguments,
    Builtin,
    Closure,
    File,
    Host,
    Unknown,
    Value,
    likely,
    settle,
)

if TYPE_CHECKING:
    from agent.gradle.project import Project

_PUBLISHING = (
    "publish|maven|mvn|bintray|jcenter|sonatype|nexus|artifactory|jitpack|upload|deploy|install|"
    "release"
)
_BARE = ("signing", "java", "idea", "jacoco", "base", "checkstyle", "pmd")
_FULL_NAMES = {
    "android-library": "com.android.library",
    "LibraryPlugin": "com.android.library",
    "BasePlugin": "com.android.*",
    "AndroidBasePlugin": "com.android.*",
    "com.android.base": "com.android.*",
    "android": "com.android.application",
    "MavenPublishPlugin": "maven-publish",
}


@dataclass
class Applied:
    """A plugin, or a script that could not be read."""

    name: str
    position: int  # how many records the project had by then
    is_script: bool = False

    @property
    def publishes(self) -> bool:
        """As far as its name says."""
        return bool(re.search(_PUBLISHING, self.name.rpartition("/")[2].lower()))

    @property
    def only_publishes(self) -> bool:
        return self.is_script and self.publishes


class Plugins(Host):
    def __init__(self, project: Project) -> None:
        self._project, self._run = project, project.run
        self.applied: dict[str, Applied] = {}
        self._read: set[str] = set()
        self._waiting: list[tuple[str, Closure]] = []

    def has(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in (*self.applied, *self._read))

    def block(self, closure: Closure) -> None:
        """`plugins { ... }`, in which `apply false` takes back the line's request."""
        requests = Requests(self._project.build.plugin_versions)
        closure(delegate=requests)
        for name in requests.names:
            self._add(name)

    def call(self, name: str, arguments: Arguments) -> Value:
        plugin = _full_name(arguments.type or _name_of(arguments.first))
        if name == "apply":
            self._add(arguments.type or arguments.first)
        elif name in ("hasPlugin", "findPlugin"):
            return self.has(plugin)
        elif name in ("withId", "withPlugin", "withType"):

            def when_applied(closure: Closure) -> None:
                if self.has(plugin):
                    closure(Static(plugin))
                else:
                    self._waiting.append((plugin, closure))

            if not arguments.closure:
                return dict.fromkeys(("configureEach", "all"), Builtin(when_applied))
            when_applied(arguments.closure)
        else:
            return MISSING
        return None

    def apply(self, arguments: Arguments) -> None:
        """The project's `apply`."""
        options = dict(arguments.named)
        if arguments.closure:
            arguments.closure(delegate=_Options(self))
        if plugin := options.get("plugin", arguments.type):
            self._add(plugin)
        if "from" in options:
            self._add_script(options["from"])

    def _add_script(self, source: Value) -> None:
        script = self._project.file(source)
        if isinstance(script, File) and self._run.files.is_file(script.path):
            self._run.run(script.path, self._project)
        else:
            is_remote = "://" in str(source) or not isinstance(script, File)
            name = re.sub(r"//[^/]*@|\?.*", "", _name_of(source)) if is_remote else script.path
            self.note_unread(name)

    def note_unread(self, script: str) -> None:
        self._note(script, is_script=True)
        if not self.applied[script].only_publishes:
            self._project.extra[MISSING] = Unknown(f"{script} may set it")

    def _add(self, plugin: Value) -> None:
        name = _full_name(_name_of(plugin))
        if self.has(name):
            return
        if script := self._project.build.convention(name):
            self._read.add(name)
            self._run.run(script, self._project)
        else:
            self._note(name)
        for _, closure in [each for each in self._waiting if fnmatchcase(name, each[0])]:
            closure(Static(name))

    def _note(self, name: str, *, is_script: bool = False) -> None:
        self.applied[name] = Applied(name, len(self._project.records), is_script)


def _name_of(plugin: Value) -> str:
    if isinstance(plugin, Static):
        return plugin.name.removesuffix(".java").removesuffix(".class")
    plugin = settle(plugin)
    if isinstance(plugin, Unknown) and plugin.likely is MISSING:
        return f"unknown ({plugin.why})"
    plugin = likely(plugin)
    return str(plugin.get("pluginId") if isinstance(plugin, dict) else plugin)


def _full_name(name: str) -> str:
    name = re.sub(r"^kotlin-(?=android|kapt|multiplatform)", "org.jetbrains.kotlin.", name)
    return _FULL_NAMES.get(name, name.removeprefix("org.gradle."))


class Requests(Host):
    def __init__(self, versions: dict[str, Value]) -> None:
        self._versions = versions
        self.names: list[Value] = []

    def find(self, name: str) -> Value:
        """Kotlin names Gradle's own plugins bare."""
        if "-" in name or "." in name or name in _BARE:
            self.names.append(name)
            return self
        return MISSING

    def call(self, name: str, arguments: Arguments) -> Value:
        if name in ("id", "alias"):
            self.names.append(arguments.first)
            if isinstance(entry := settle(arguments.first), dict) and entry.get("version"):
                self._versions[_name_of(entry)] = entry["version"]
        elif name == "version" and self.names:
            self._versions[_name_of(self.names[-1])] = settle(arguments.first)
        elif name == "kotlin":
            self.names.append(f"org.jetbrains.kotlin.{settle(arguments.first)}")
        elif name == "apply" and settle(arguments.first) is False:
            del self.names[-1:]
        return self if name in ("id", "alias", "kotlin", "apply", "version") else MISSING


class _Options(Host):
    """`apply { plugin("x"); from("y") }`."""

    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins

    def call(self, name: str, arguments: Arguments) -> Value:
        if name not in ("plugin", "from"):
            return MISSING
        return self._plugins.apply(Arguments(named={name: settle(arguments.first)}))
