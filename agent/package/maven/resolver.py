"""The files of a class path. jgo reads the POMs and walks the graph. All of it blocks.

Two things are Gradle's way, and not Maven's or jgo's: the highest version that anyone asks for
wins, and what a dependency needs only at run time is not there to compile against.
"""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from html.entities import name2codepoint
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from jgo import maven

from agent.config.pom import Dependency, Pom
from agent.errors import PackageError
from agent.model import Coordinates
from agent.publish import metadata
from agent.publish.pom import render_pom
from agent.publish.versions import in_order

_SAFE = re.compile(r"(?!.*\.\.)\w[\w.+~-]*")  # a POM's words become paths
_TAGS = ("groupId", "artifactId", "version")
_RELOCATION = "distributionManagement/relocation"
_Module = tuple[str, str]


@dataclass(frozen=True)
class Resolved:
    coordinates: Coordinates
    extension: str
    file: Path


@dataclass
class Resolver:
    first: Callable[[str, bool], Path | None]  # a file by its path, and whether it may change
    every: Callable[[str], list[Path]]
    scopes: tuple[str, ...] = ("compile",)  # those of the dependencies' own that are followed
    _raised: dict[_Module, str] = field(default_factory=dict)
    _found: dict[str, Path | None] = field(default_factory=dict)
    _versions: dict[_Module, set[str]] = field(default_factory=dict)

    def class_path(self, dependencies: Sequence[Dependency]) -> list[Resolved]:
        """The nearest dependencies come first."""
        direct = [d if d.is_bom else d.model_copy(update={"scope": None}) for d in dependencies]
        pom = maven.POM(render_pom(Coordinates("-", "-", "0"), "pom", Pom(), direct).decode())
        try:
            graph = self._graph(pom)
        except (ValueError, AssertionError, RuntimeError, AttributeError) as error:
            raise PackageError(
                f"The dependencies cannot be resolved: {error}. Check `dependencies`."
            ) from None
        return list(dict.fromkeys(found for each in graph if (found := self._file_of(each))))

    def _graph(self, pom: maven.POM) -> list[maven.Dependency]:
        """Walk it again until nothing in it asks for a higher version than was chosen."""
        context = _Context(self)
        while True:
            root = maven.Model(pom, context)
            graph, _ = root.dependencies()
            graph = [each for each in graph if each.scope in self.scopes]
            # The walk passes over a POM that it cannot use. Here that is an error.
            models = [maven.Model(d.artifact.component.pom(), context) for d in graph]
            modules = {(each.groupId, each.artifactId) for each in graph}
            before = dict(self._raised)
            asked = (each for model in models for each in model.deps.values() if not each.optional)
            for each in (*graph, *asked, *root.dep_mgmt.values()):
                module = each.groupId, each.artifactId
                if module in modules and "${" not in each.version:
                    self._raised[module] = self.chosen(*module, each.version).version
            if self._raised == before:
                return graph

    def chosen(self, group: str, artifact: str, wanted: str) -> Coordinates:
        for word in (group, artifact):
            _require_safe(word, f"{group}:{artifact}")
        version = self._concrete((group, artifact), wanted)
        _require_safe(version, f"{group}:{artifact}:{version}")
        highest = in_order([version, self._raised.get((group, artifact), version)])[-1]
        return Coordinates(group, artifact, highest)

    def _concrete(self, module: _Module, wanted: str) -> str:
        if exact := re.fullmatch(r"\[([^,]+)\]", wanted):
            return exact[1].strip()
        if ranges := re.findall(r"[\[(][^\])]*[\])]", wanted):
            listed = self._listed(module)
            fitting = [v for v in listed if any(maven.version_in_range(v, r) for r in ranges)]
        elif wanted.endswith("+") or wanted in ("latest.release", "RELEASE"):
            prefix = wanted[:-1] if wanted.endswith("+") else ""
            fitting = [v for v in self._listed(module) if v.startswith(prefix)]
        else:
            return wanted
        if not fitting:
            raise PackageError(
                f"No repository lists a release of {':'.join(module)} that fits {wanted}. "
                "Check `dependencies` and `repositories`."
            )
        return in_order(fitting)[-1]

    def _listed(self, module: _Module) -> Iterable[str]:
        if module not in self._versions:
            lists = self.every(f"{_folder(*module)}/maven-metadata.xml")
            self._versions[module] = {
                v for f in lists for v in metadata.versions_in(f.read_bytes())
            }
        return [each for each in self._versions[module] if not each.endswith("-SNAPSHOT")]

    def pom_of(self, coordinates: Coordinates) -> "_Pom":
        try:
            return _Pom(self._require(coordinates, ".pom"))
        except (ParseError, LookupError) as error:
            raise PackageError(
                f"The POM of {coordinates} is not well-formed XML: {error}. Check `repositories`."
            ) from None

    def _file_of(self, dependency: maven.Dependency) -> Resolved | None:
        coordinates = self.chosen(dependency.groupId, dependency.artifactId, dependency.version)
        pom = self.pom_of(coordinates)
        if dependency.type == "pom" or pom.element(_RELOCATION) is not None:
            return None  # it only stands for its own dependencies
        packaging = pom.value("packaging")
        extension = "aar" if "aar" in (dependency.type, packaging) else "jar"
        ending = f"-{dependency.classifier}" if dependency.classifier else ""
        _require_safe(f"x{ending}", f"{coordinates}:{dependency.classifier}")
        get = self._get if (packaging, extension) == ("pom", "jar") else self._require
        file = get(coordinates, f"{ending}.{extension}")
        return Resolved(coordinates, extension, file) if file else None

    def _require(self, coordinates: Coordinates, ending: str) -> Path:
        if not (file := self._get(coordinates, ending)):
            raise PackageError(
                f"No repository has {coordinates.artifact}-{coordinates.version}{ending}, of "
                f"{coordinates}, which `dependencies` names or one of those needs. Correct it, or "
                "add its repository to `repositories`."
            )
        return file

    def _get(self, coordinates: Coordinates, ending: str) -> Path | None:
        version = coordinates.version
        folder = f"{_folder(coordinates.group, coordinates.artifact)}/{version}"
        listing = coordinates.is_snapshot and self._find(f"{folder}/maven-metadata.xml", True)
        if listing and (stamp := metadata.stamp_in(listing.read_bytes())):
            version = f"{version.removesuffix('SNAPSHOT')}{stamp.timestamp}-{stamp.build}"
            _require_safe(version, str(coordinates))
        path = f"{folder}/{coordinates.artifact}-{version}{ending}"
        return self._find(path, version.endswith("-SNAPSHOT"))

    def _find(self, path: str, changes: bool) -> Path | None:
        if path not in self._found:
            self._found[path] = self.first(path, changes)
        return self._found[path]


def _folder(group: str, artifact: str) -> str:
    return f"{group.replace('.', '/')}/{artifact}"


def _require_safe(word: str, whole: str) -> None:
    if not _SAFE.fullmatch(word):
        raise PackageError(
            f"A POM names {whole!r}, which are no Maven coordinates. Name a good version of it "
            "in `dependencies`, or put it among the `exclusions`."
        )


class _Pom(maven.POM):
    """With what Maven reads and jgo does not."""

    def __init__(self, path: Path) -> None:
        def as_number(entity: re.Match[bytes]) -> bytes:
            number = name2codepoint.get(entity[1].decode())
            return b"&#%d;" % number if number else entity[0]

        text: Any = io.BytesIO(re.sub(rb"&(\w+);", as_number, path.read_bytes()))
        super().__init__(text)
        self.source = path

    @property
    def properties(self) -> dict[str, str]:
        known: dict[str, str | None] = {}
        for tag in _TAGS:
            own, parents = getattr(self, tag), self.value(f"parent/{tag}")
            known |= {f"pom.{tag}": own, f"parent.{tag}": parents, f"project.parent.{tag}": parents}
        return {name: value for name, value in known.items() if value} | super().properties


class _Context(maven.MavenContext):
    """Has jgo read every POM through a `Resolver`, and nothing from the network or ~/.m2."""

    def __init__(self, owner: Resolver) -> None:
        super().__init__(remote_repos={}, offline=True)
        self.owner = owner
        self._parents: dict[Path | str, Path | str] = {}

    def project(self, groupId: str, artifactId: str) -> maven.Project:
        return _Project(self, groupId, artifactId)

    def pom_parent(self, pom: maven.POM) -> maven.POM | None:
        if pom.element("parent") is None:
            return None
        names = (pom.value(f"parent/{tag}") or "" for tag in _TAGS)
        parent = self.owner.chosen(*(name.strip() for name in names))
        found = self.owner.pom_of(parent)
        self._parents[pom.source] = step = found.source
        while step != pom.source and step in self._parents:
            step = self._parents[step]
        if step == pom.source:
            raise PackageError(f"{parent} is among its own parents. Check `repositories`.")
        return found

    def pom_dependencies(self, pom: maven.POM, managed: bool = False) -> list[maven.Dependency]:
        listed = super().pom_dependencies(pom, managed)
        if managed:  # a BOM's version holds whether or not anyone says that it is an AAR
            twins = [d for d in super().pom_dependencies(pom, True) if d.type in ("jar", "aar")]
            for twin in twins:
                twin.artifact.packaging = "aar" if twin.type == "jar" else "jar"
            return [*listed, *twins]
        if pom.element(_RELOCATION) is not None:
            group, artifact, version = (
                pom.value(f"{_RELOCATION}/{tag}") or getattr(pom, tag) for tag in _TAGS
            )
            return [maven.Dependency(self.project(group, artifact).at_version(version).artifact())]
        return [each for each in listed if each.scope in (None, *self.owner.scopes)]


class _Project(maven.Project):
    def at_version(self, version: str) -> maven.Component:
        return _Component(self, version)


class _Component(maven.Component):
    @property
    def resolved_version(self) -> str:
        return self.version

    def pom(self) -> maven.POM:
        context: Any = self.context
        owner: Resolver = context.owner
        return owner.pom_of(owner.chosen(self.groupId, self.artifactId, self.version))
