"""What a recipe is asked, and what it gives back."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from agent.config.fields import KeyGroup
from agent.config.pom import Dependency, Pom
from agent.config.project import Project
from agent.config.settings import Settings
from agent.model import Toolchain, UnusedModules
from agent.package.parts.base import Part
from agent.process.failures import Signature
from agent.process.runner import Runner
from agent.process.tool import Argv
from agent.store.cache import Cache

if TYPE_CHECKING:  # a request holds its recipe
    from agent.recipes.request import AbiRequest, NativeBuild


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What a recipe knows of its kind of project. The project's own keys win over it."""

    artifact: str | None = None
    namespace: str | None = None
    pom: Pom = field(default_factory=Pom)
    dependencies: tuple[Dependency, ...] = ()  # of the AAR, beside the project's
    jni_headers: bool = False
    ignore: tuple[str, ...] = ()
    unused_modules: UnusedModules = field(default_factory=UnusedModules)
    warnings: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Planning:
    """For a recipe that has a say in the parts of a publication."""

    project: Project
    settings: Settings
    is_aar: bool
    dependencies: tuple[Dependency, ...]
    holds: Callable[[str], bool]  # whether the commit has a path
    warn: Callable[[str], None]


@dataclass(frozen=True)
class Tools:
    toolchain: Toolchain
    ndk: Path | None = None
    warnings: tuple[str, ...] = ()
    # What else of this machine the build depends on, by the names that a log gives them.
    inputs: Mapping[str, object] = field(default_factory=dict)
    launcher: Path | None = None  # the compiler cache; a recipe leaves this to `tools_of`
    places: tuple[Path, ...] = ()  # what else of this machine a sandbox has to show


@dataclass(frozen=True)
class Workspace:
    """One ABI's private folders, which last from build to build."""

    request: AbiRequest
    root: Path  # also for a recipe's own files

    @property
    def source(self) -> Path:
        """A checkout that nobody else uses meanwhile."""
        return self.request.in_place or self.root / "source"

    @property
    def build_dir(self) -> Path:
        return self.request.build_dir or self.root / "build"

    @property
    def out(self) -> Path:
        """Empty at the start of each build."""
        return self.root / "out"

    @property
    def jni_headers(self) -> Path | None:
        return None if self.request.jni_headers is None else self.root / "jni-headers"

    @property
    def writable(self) -> tuple[Path, ...]:
        """For a build in the sandbox, which can only read the rest of `root`."""
        return self.source, self.build_dir, self.out

    def may_remove(self, path: Path) -> bool:
        """For a path that a build has named. One in the sandbox is trusted only with its own."""
        real = path.resolve()
        is_own = any(top.resolve() in real.parents for top in self.writable)
        return is_own or not self.request.isolation


@dataclass(frozen=True, kw_only=True)
class Job(Workspace):
    tools: Tools
    jobs: int
    cache: Cache
    warn: Callable[[str], None]  # shown at once, and again whenever the result is reused
    run: Runner  # by default in `source`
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
    products: dict[str, Path] = field(default_factory=dict)  # kept as they are, for its own parts
    unstripped: dict[str, Path] = field(default_factory=dict)  # only their symbols are kept

    def paths(self) -> list[Path]:
        groups = (self.libraries, self.headers, self.executables, self.products, self.unstripped)
        return [path for group in groups for path in group.values()]


class Steps(Enum):
    """What the agent may assume of the files that a build reads."""

    SCRIPT = auto()  # a script of the project's runs the build tool, and may read anything
    CMAKE = auto()  # the recipe drives CMake; the project may add commands to it
    KNOWN = auto()  # so it does, in a project whose commands are known to declare their inputs
    CARGO = auto()  # the recipe has cargo build the project's own crates anew in each build


class Recipe(KeyGroup):
    """An instance is the recipe's options: its fields are its keys in a [[project]] table.

    It travels to a worker whole, and all of it is in the fingerprint.
    """

    name: ClassVar[str]
    steps: ClassVar[Steps] = Steps.SCRIPT
    # The beginnings of paths that known steps read without telling the build tool.
    read_unseen: ClassVar[tuple[str, ...]] = ()
    download_list: ClassVar[str] = ""  # a file with URLs, which the agent fetches for the build
    # Whether the folder that `check` is given can choose a program for it to run.
    check_obeys_the_source: ClassVar[bool] = False
    default_group: ClassVar[str | None] = None
    failures: ClassVar[tuple[Signature, ...]] = ()
    # A change to any other option empties the build folder.
    harmless_to_build_folder: ClassVar[tuple[str, ...]] = ()
    omission_advice: ClassVar[str] = ""
    # The name of its one build, if that makes all ABIs. No other run reuses such a result.
    sole_target: ClassVar[str | None] = None

    @abstractmethod
    def tools(self, build: NativeBuild) -> Tools:
        """Find the toolchain, or raise `BuildError`. Blocks, and precedes every cache lookup."""

    @abstractmethod
    async def build(self, job: Job) -> Outputs: ...

    def conventions(self, project: Project, settings: Settings, ops: str | None) -> Conventions:
        """Raises `ConfigError` for settings that cannot work. `ops` is the text of the operator
        configuration. Blocks, and runs in the daemon, which may have no toolchain."""
        unused = "include_ops_by_config: this recipe does not use it"
        return Conventions(warnings=[] if ops is None else [unused])

    def parts(self, usual: tuple[Part, ...], planning: Planning) -> tuple[Part, ...]:
        """May raise `PackageError`. Blocks."""
        return usual

    def likely_inputs(self, folder: Path, params: Sequence[str]) -> Sequence[str] | None:
        """Words that may name files in the user's `folder`. A run warns of those that its commit
        lacks, unless this is None. Blocks."""
        return params

    async def check(self, build: NativeBuild, folder: Path | None) -> list[str]:
        """What `check` can tell beyond `tools`: warnings, or else an `AgentError`."""
        return []

    @classmethod
    def recognise(cls, folder: Path, paths: Sequence[str]) -> tuple[str, list[str]] | None:
        """For `init`: what to call a tree of this recipe's own kind, and its `build_params`."""
        return None
