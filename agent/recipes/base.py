"""What a recipe is given, and what it gives back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from agent.config.pom import Dependency, Pom
from agent.config.project import Project
from agent.config.settings import Settings
from agent.model import AbiResult, Coordinates, Toolchain, UnusedModules
from agent.process.output import BuildLog
from agent.process.tool import Argv
from agent.recipes.request import AbiRequest
from agent.store.cache import Cache


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a variant's parts are, and what it is published as."""

    group: str
    artifact: str
    namespace: str
    java: tuple[str, ...] = ()
    desktop_java: tuple[str, ...] | None = None  # where those roots differ
    version_file: str | None = None
    jni_headers: bool = False  # the native build is given those of our javac
    # Where the project's own tools compile the Java, the roots to try our javac on for the headers.
    jni_header_roots: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # gitignore patterns for files that the native build never reads
    unused_modules: UnusedModules = field(default_factory=UnusedModules)
    pom: Pom
    dependencies: tuple[Dependency, ...] = ()


@dataclass(frozen=True)
class Standalone:
    """How the `package` command departs from a daemon's run."""

    build_dirs: Path  # each ABI builds in <abi>/<config> here
    repository: Path  # takes the place of the embedded one, and may be overwritten
    version_suffix: str = ""
    in_place: bool = False
    tagged: bool = False  # the tree is exactly a commit that has a tag


@dataclass(frozen=True)
class Variant:
    """A project with one settings file, as that was when it was read."""

    project: Project
    name: str
    settings: Settings
    layout: Layout
    ops_config: str | None = None
    warnings: tuple[str, ...] = ()
    standalone: Standalone | None = None


@dataclass(frozen=True)
class Tools:
    toolchain: Toolchain
    ndk: Path | None = None
    warnings: tuple[str, ...] = ()
    # What else of this machine the build depends on, by the names that a log gives them.
    inputs: Mapping[str, object] = field(default_factory=dict)


class Runner(Protocol):
    async def __call__(
        self,
        argv: Argv,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        """Run a build command into the log, by default in the checkout, or raise `BuildError`."""


@dataclass(frozen=True, kw_only=True)
class Job:
    request: AbiRequest
    tools: Tools
    source: Path  # a checkout that nobody else uses meanwhile
    build_dir: Path  # kept from build to build
    workspace: Path  # this ABI's own, for files beside those two
    out: Path  # empty at the start
    jni_headers: Path | None
    jobs: int
    cache: Cache
    log: BuildLog
    warn: Callable[[str], None]  # shown at once, and again whenever the result is reused
    run: Runner
    # Runs a Ninja that takes its jobs from the machine's pool, where that is safe, and says
    # whether it did. The command must not name a number of jobs.
    run_pooled: Callable[[Argv], Awaitable[bool]]


@dataclass(frozen=True)
class Outputs:
    """Files as the build left them, by the names that they get in the result."""

    libraries: dict[str, Path]
    headers: dict[str, Path] = field(default_factory=dict)
    executables: dict[str, Path] = field(default_factory=dict)
    commit: str | None = None  # where the libraries have it written into them


@dataclass(frozen=True, kw_only=True)
class Packaging:
    """For a recipe that packages with the project's own tools."""

    variant: Variant
    coordinates: Coordinates
    results: Sequence[AbiResult]
    cache: Cache
    source: Path
    out: Path
    run: Runner


# Returns the files by classifier: the AAR under None, and maybe "sources" and "javadoc" jars.
Packager = Callable[[Packaging], Awaitable[dict[str | None, Path]]]


class Recipe(ABC):
    def layout(self, project: Project, variant: str, settings: Settings) -> Layout:
        """May raise `ConfigError`. Runs in the daemon, which may have no toolchain."""
        assert project.group
        artifact = project.artifact or project.name
        return Layout(
            group=project.group,
            artifact=artifact_id(artifact, variant, settings),
            namespace=project.namespace or _as_package(f"{project.group}.{artifact}"),
            java=project.java or (),
            version_file=None if project.version else project.version_file or "VERSION_NUMBER",
            jni_headers=project.jni_headers,
            ignore=project.ignore,
            pom=project.pom or Pom(),
            dependencies=project.dependencies,
        )

    def check(self, variant: Variant) -> list[str]:
        """Raise `ConfigError` for settings that cannot work, and return warnings. Blocks."""
        if variant.ops_config is not None:
            return ["include_ops_by_config: only the onnxruntime recipe uses this"]
        return []

    def packager(self, variant: Variant, holds: Callable[[str], bool]) -> Packager | None:
        """None leaves packaging to the agent. `holds` says whether the source has a path."""
        return None

    @abstractmethod
    def tools(self, request: AbiRequest) -> Tools:
        """Find the toolchain, or raise `BuildError`. Blocks, and precedes every cache lookup."""

    @abstractmethod
    async def build(self, job: Job) -> Outputs: ...


def artifact_id(base: str, variant: str, settings: Settings) -> str:
    return settings.artifact_id or (base if variant == "default" else f"{base}-{variant}")


def _as_package(name: str) -> str:
    return re.sub(r"(^|\.)(?=\d)", r"\1_", name.replace("-", "_"))
