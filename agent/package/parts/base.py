"""What a part is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from pathlib import Path
from posixpath import normpath
from typing import ClassVar, Self

from agent.backoff import NO_RETRY, Backoff
from agent.config.fields import KeyGroup
from agent.config.pom import Dependency
from agent.model import AbiResult, Blob, Coordinates
from agent.package.android_api import AndroidApi
from agent.package.archive import Content, Deflated
from agent.package.compilers import Compilers
from agent.package.export import Export
from agent.package.maven.library import Library
from agent.package.sources import Sources
from agent.package.symbols import Symbols
from agent.process.runner import Runners
from agent.store.cache import Cache
from agent.threads import in_thread


class Stage(IntEnum):
    """When a part is made."""

    DEPENDENCIES = auto()  # first, since the native build waits for their prefab packages
    CLASSES = auto()  # next, since it may wait for the JNI headers too
    SOURCES = auto()  # while the native build runs
    LIBRARIES = auto()  # after it


@dataclass(frozen=True)
class Identity:
    """What a publication calls itself, the API levels that it is for, and the SDK that has them."""

    coordinates: Coordinates
    namespace: str
    min_sdk: int
    target_sdk: int
    sdk: Path | None = None
    is_debug: bool = False


@dataclass(frozen=True, kw_only=True)
class Assembly:
    """What the parts of one publication work with."""

    identity: Identity
    suffix: str = ""  # tells its logs from those of the run's other publications
    source: Export  # the paths that the parts have named
    dependencies: Sequence[Dependency] = ()  # as the project names them
    libraries: Sequence[AbiResult] = ()  # known from `Stage.LIBRARIES` on
    out: Path  # an empty folder, which lasts until the run ends
    cache: Cache
    runners: Runners
    compilers: Compilers = field(default_factory=Compilers)
    retry: Backoff = NO_RETRY  # for downloads
    fresh: bool = False  # nothing in the cache is to be trusted


@dataclass(frozen=True)
class Contents:
    """What the parts have made so far."""

    entries: Mapping[str, Content] = field(default_factory=dict)  # of the main archive
    archive: Path | None = None  # the main archive, once it is written
    attachments: Mapping[str, Path] = field(default_factory=dict)  # by `classifier.extension`
    jars: tuple[Path, ...] = ()  # all classes that are shipped, in class path order
    libraries: tuple[Library, ...] = ()  # the dependencies, resolved
    platform: AndroidApi | None = None
    package: str | None = None  # the manifest's
    symbols: Symbols = field(default_factory=Symbols)  # of the AAR's own resources
    generated: Mapping[str, bytes] = field(default_factory=dict)  # sources, by path
    visible: Mapping[str, bytes] = field(default_factory=dict)  # sources that get no class file
    java: Sources | None = None
    jni_headers: Path | None = None
    native: Mapping[str, Blob] = field(default_factory=dict)  # the libraries that are shipped
    headers: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)  # by ABI
    dependencies: tuple[Dependency, ...] = ()  # for the POM, beside those that the project names
    warnings: tuple[str, ...] = ()

    def paths(self) -> Iterator[Path]:
        """The files from which the archives are made."""
        for content in (*self.entries.values(), *self.attachments.values(), *self.jars):
            if not isinstance(content, bytes):
                yield content.path if isinstance(content, Deflated) else content

    def with_entries(self, entries: Mapping[str, Content]) -> Self:
        return replace(self, entries={**self.entries, **entries})

    def with_generated(self, sources: Mapping[str, bytes]) -> Self:
        return replace(self, generated={**self.generated, **sources})

    def with_warnings(self, *warnings: str) -> Self:
        return replace(self, warnings=(*self.warnings, *warnings))

    def with_attachment(self, name: str, path: Path) -> Self:
        return replace(self, attachments={**self.attachments, name: path})


class Part(KeyGroup):
    """One kind of content. Its fields are its keys in a [[project]] table."""

    stage: ClassVar[Stage] = Stage.SOURCES
    # For each key, the paths in a Gradle source set that stand in for it when it is not set.
    in_source_set: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    @property
    def due(self) -> Stage:
        """The parts after it wait for it, whatever their own stage."""
        return self.stage

    @property
    def needs_symbols(self) -> bool:
        """Whether it wants the unstripped libraries, among each result's `products`."""
        return False

    def within(self, module: str, holds: Callable[[str], bool]) -> Self:
        """With the folders that the Gradle module has in this commit. May raise `PackageError`."""
        found = {}
        for key, names in self.in_source_set.items():
            paths = (normpath(f"{module}/src/{s}/{n}") for s in ("main", "release") for n in names)
            if getattr(self, key) is None:
                found[key] = tuple(filter(holds, paths)) or None
        return self.model_copy(update=found)

    def java_roots(self) -> Sequence[str]:
        """Java and Kotlin files below these reach a native build only through the JNI headers."""
        return ()

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        """Enough for a part that only adds files. May block."""
        return {}

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        return earlier.with_entries(await in_thread(self.entries, assembly, earlier))

    async def test(self, assembly: Assembly, contents: Contents) -> None:
        """Raise an `AgentError` to refuse the finished publication."""
