"""The nested blocks of Gradle's language, which record whatever a script sets in them.

No block knows its members. `android { defaultConfig { minSdk 21 } }` and its many other spellings
all leave one record, with the path `android.defaultConfig.minSdk`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent.gradle.library import METHODS, OPERATORS, Static
from agent.gradle.methods import LOOPS
from agent.gradle.values import (
    MISSING,
    Arguments,
    Builtin,
    Doubt,
    Host,
    Unknown,
    Value,
    lift,
    settle,
)

if TYPE_CHECKING:
    from agent.gradle.project import Project

ANY = "*"  # in a path: every member of a container
_BY_NAME = {"getByName", "named", "create", "register", "maybeCreate", "findByName", "getAt"}
_EVERY = {"all", "configureEach", "whenTaskAdded", "whenObjectAdded", "matching", *LOOPS}
_ITSELF = {"configure", "call", "invoke"}
_ADDING = {"add", "addAll", "from", "put", "putAll", "plusAssign"}
_TEXTS = {
    "version",
    "versionName",
    "group",
    "groupId",
    "artifactId",
    "archivesBaseName",
    "namespace",
}
_RUN_LATER = {"doFirst", "doLast", "onlyIf", "withXml"}
# Scripts name these at any depth, and Gradle finds them in the enclosing block.
_OF_ANDROID = {"namespace", "sourceSets", "buildTypes", "compileOptions", "buildFeatures"}
_OF_ANDROID |= {"packagingOptions", "packaging", "defaultConfig", "productFlavors", "ndkVersion"}
_OF_ANDROID |= {"prefab", "lint", "signingConfigs", "buildToolsVersion", "publishing"}
_OF_ANDROID |= {"kotlinOptions", "lintOptions", "testOptions", "compileSdk", "compileSdkVersion"}
_OF_PROJECT = {"dependencies", "repositories", "configurations", "kotlin", "java", "base"}
_OF_PROJECT |= {"group", "version", "archivesBaseName", "description", "mavenPublishing"}
_OF_PROJECT |= {"uploadArchives", "install", "artifacts", "signing", "bintray"}
_ALIASES = {
    "minSdkVersion": "minSdk",
    "targetSdkVersion": "targetSdk",
    "packagingOptions": "packaging",
    "srcDir": "srcDirs",
    "directories": "srcDirs",
    "consumerProguardFile": "consumerProguardFiles",
    "abiFilter": "abiFilters",
}


@dataclass
class Record:
    path: str
    values: list[Value]
    named: dict[str, Value]
    replaces: bool  # as `=` does; a call adds to a list
    doubt: Doubt | None
    place: str
    position: int  # among its project's records
    references: list[str] = field(default_factory=list)  # the names among its values, as of tasks
    inner: list[Record] = field(default_factory=list)  # what its block recorded

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def value(self) -> Value:
        value = self.values[0] if self.values else None
        return self.doubt.taint(value) if self.doubt else value


@dataclass
class Block(Host):
    project: Project
    path: tuple[str, ...] = ()

    def child(self, name: str) -> Block:
        name = re.sub(r"^(?:is|get|set)([A-Z])(?=[a-z])", lambda m: m[1].lower(), name)
        path, name = self.path, _ALIASES.get(name, name).replace(".", "_")
        in_android = path[:1] == ("android",) and path[-1] != "buildFeatures"
        if (in_android and name in _OF_ANDROID) or (path, name) == (("kotlin",), "sourceSets"):
            path = ("android",)
        elif name == "ndk" and "externalNativeBuild" in path:
            path = path[: path.index("externalNativeBuild")]
        elif name in _OF_PROJECT and path in (("android",), ("android", "defaultConfig")):
            path = ()
        elif path == ("android", "publishing") and name in ("publications", "repositories"):
            path = ("publishing",)
        elif name == "group" and path[:2] == ("publishing", "publications") and len(path) == 3:
            path = ()
        return Block(self.project, (*path, name))

    def record(self, arguments: Arguments, *, replaces: bool = False) -> Record:
        run, records = self.project.run, self.project.records
        values = [settle(value) for value in arguments.values]
        for each in arguments.values:
            if isinstance(each, Made) and each.made and each.path[-1] != "release":  # of an SDK
                each.made.path = "()"  # a function's value, and so no setting
        values = [list(value) if isinstance(value, list) else value for value in values]
        path = ".".join(self.path)
        made = Record(path, values, arguments.named, replaces, run.doubt, run.place, len(records))
        for value in arguments.values:
            members = value if isinstance(value, list) else [value]
            made.references += [v.path[-1] if isinstance(v, Block) else str(v) for v in members]
        records.append(made)
        if values:
            self.project.latest[made.path] = made
        if arguments.closure and not _RUN_LATER & {*self.path}:
            start = len(records)
            arguments.closure(self, delegate=self)
            made.inner = records[start:]
        return made

    def find(self, name: str) -> Value:
        child = self.child(name)
        is_own = name == "name" and self.path[-1:] == (ANY,)
        return child if is_own or ".".join(child.path) in self.project.latest else MISSING

    def get(self, name: str) -> Value:
        if name in ("project", "ext", "extra"):
            return self.project.get(name)
        if name[:1].isupper() and name[1:2].islower() and self.path[:1] != ("android",):
            return Static(name)  # the end of a class's full name
        return self.child(name)

    def set(self, name: str, value: Value, *, adds: bool = False) -> Value:
        if adds and name in _TEXTS:
            value, adds = lift(OPERATORS["+"], self.child(name), value), False
        return self.child(name).record(Arguments([value]), replaces=not adds)

    def call(self, name: str, arguments: Arguments) -> Value:
        first, has_block = settle(arguments.first), bool(arguments.closure)
        if name.startswith("get") and not (arguments.values or has_block):
            return self.child(name) if name[3:] else self
        if name == "afterEvaluate" and arguments.closure:
            return self.project.after_evaluation(arguments.closure, MISSING)
        if name == "finalizeDsl" and (closure := arguments.closure):
            android = self.project.get("android")
            return self.project.after_evaluation(Builtin(lambda _: closure(android)), MISSING)
        if self.project.has_method(name, self.path):
            return self.project.call(name, arguments)
        is_lookup = name in ("get", "getAt") and ".".join(self.path) not in self.project.latest
        if name in METHODS and not (has_block or is_lookup):
            return MISSING  # it is about the block's value
        if name in _BY_NAME or name == "get":
            block = self.child(first if isinstance(first, str) else ANY)
            arguments = Arguments(closure=arguments.closure)
        elif name == "withType":
            kind = arguments.type or getattr(arguments.first, "name", ANY).partition(".")[0]
            block = self.child(kind if self.path == ("tasks",) else ANY)
            arguments = Arguments(closure=arguments.closure)
        elif name in _EVERY and has_block:
            is_chosen = self.path[-1:] == (ANY,) or (self.path[:1] == ("tasks",) and self.path[1:])
            block = self if is_chosen else self.child(ANY)
            if name in ("matching", "filter", "findAll", "any"):
                return block
        elif name in _ITSELF or name in _ADDING or name in ("set", "clear", "assign"):
            block = self
        else:
            block = self.child(name)
        replaces = name in ("clear", "assign") or bool(re.match("set($|[A-Z])", name))
        if arguments.values and isinstance(arguments.first, Static) and has_block:
            arguments = Arguments(closure=arguments.closure)  # `release(MavenPublication) { }`
        made = block.record(arguments, replaces=replaces)
        return Made(self.project, block.path, made)

    def settled(self) -> Value:
        if latest := self.project.latest.get(".".join(self.path)):
            return latest.value
        if self.path == ("android", "buildTypes", ANY, "name"):
            return "release"  # the only one that is read
        return Unknown(f"{'.'.join(self.path)} is not defined in the scripts")


@dataclass
class Made(Block):
    """What a call gives: `implementation("a:b:1").exclude(...)` goes on with that dependency."""

    made: Record | None = None

    def call(self, name: str, arguments: Arguments) -> Value:
        start = len(self.project.records)
        result = (
            Block(self.project, self.path).call(name, arguments) if name not in METHODS else MISSING
        )
        if self.made:
            self.made.inner += self.project.records[start:]
        return result

    def settled(self) -> Value:
        return Unknown(f"it depends on {self.path[-1]}()")
