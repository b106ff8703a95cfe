"""Gathers all that the compilers read, and names it by its content. All of it blocks."""

import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from agent import __version__, files
from agent.errors import PackageError
from agent.package.android_api import AndroidApi
from agent.package.export import Export
from agent.package.jdk import Jdk, find_jdk

TEMPLATES = Path(__file__).parent / "java"


@dataclass(frozen=True)
class Sources:
    """Java and Kotlin together, since each compiler has to see the other's classes."""

    tree: Path
    release: int
    written: Mapping[str, Path]  # the project's files, by path below their root
    generated: Mapping[str, bytes] = field(default_factory=dict)
    visible: Mapping[str, bytes] = field(default_factory=dict)  # may be used, but get no class file
    jars: tuple[Path, ...] = ()  # the project's prebuilt classes
    libraries: tuple[Path, ...] = ()  # the classes of its dependencies
    platform: AndroidApi | None = None
    kotlin_classes: Path | None = None  # a folder, once kotlinc has made it
    resources: Mapping[str, Path] = field(default_factory=dict)  # for classes.jar
    prebuilt: Mapping[str, Path] = field(default_factory=dict)  # sources of classes in `jars`
    has_loader: bool = False

    @cached_property
    def jdk(self) -> Jdk | None:
        """None where there is nothing to compile."""
        return find_jdk() if self.written or self.generated else None

    def has(self, suffix: str) -> bool:
        return any(name.endswith(suffix) for name in (*self.written, *self.generated))

    def key(self, flags: Sequence[object]) -> str:
        """Equal keys promise the same output of the tool that takes those flags."""
        groups = (group.items() for group in (self.written, self.resources, self.prebuilt))
        return files.digest(
            [
                [
                    (name, path.relative_to(self.tree), files.file_digest(path))
                    for name, path in each
                ]
                for each in groups
            ],
            [files.remembered_digest(jar) for jar in self._jars()],
            [self.generated, self.visible, self.release, flags],
            [self.platform and self.platform.has_java],
            [self.kotlin_classes and self.kotlin_classes.name],  # which is its hash
            [__version__, self.jdk and self.jdk.identity],
        )

    def stage(self, scratch: Path, suffix: str | tuple[str, ...]) -> list[str | Path]:
        """Write the generated files. Returns the sources of one kind, as seen from `tree`."""
        for folder, texts in (("generated", self.generated), ("visible", self.visible)):
            (scratch / folder).mkdir()
            for name, text in texts.items():
                files.write_atomically(scratch / folder / name, text)
        own = (path for name, path in self.written.items() if name.endswith(suffix))
        return [
            *(f"./{path.relative_to(self.tree)}" for path in own),
            *(scratch / "generated" / name for name in self.generated if name.endswith(suffix)),
        ]

    def class_path(self, scratch: Path) -> str:
        """Never empty, which would mean $CLASSPATH, or the current folder."""
        entries = [*filter(None, [self.kotlin_classes]), *self._jars()]
        return self.listed(entries or [scratch / "visible"])

    def compiler_reads(self) -> list[Path]:
        """What a compiler needs from outside `tree`."""
        folders = (self.jdk.home if self.jdk else None, self.kotlin_classes)
        return [*filter(None, folders), *self._jars()]

    def _jars(self) -> list[Path]:
        return [*self.jars, *self.libraries, *([self.platform.jar] if self.platform else [])]

    def listed(self, paths: Iterable[Path]) -> str:
        """A colon in the state folder's path would split an entry of a class path."""
        return os.pathsep.join(
            os.path.relpath(path.resolve(), self.tree.resolve())
            if os.pathsep in str(path)
            else str(path.absolute())
            for path in paths
        )


def has_entry(jar: Path, name: str) -> bool:
    return _has_entry(jar, files.remembered_digest(jar), name)


@lru_cache(maxsize=16)  # listing a recent android.jar takes a tenth of a second
def _has_entry(jar: Path, _digest: str, name: str) -> bool:
    return name in jar_entries(jar)


def jar_entries(jar: Path) -> list[str]:
    try:
        with zipfile.ZipFile(jar) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        raise PackageError(
            f"{jar.name} is not a jar. If it is stored in Git LFS, install git-lfs; "
            "otherwise commit the real file."
        ) from None


def written_sources(source: Export, roots: Sequence[str], suffix: str) -> dict[str, Path]:
    written: dict[str, Path] = {}
    seen: set[Path] = set()
    for root in roots:
        for name, path in source.folder("java", root, suffix).items():
            # Android has no modules, and one descriptor would put javac into module mode.
            if path.name == "module-info.java" or path in seen:
                continue
            seen.add(path)
            if suffix == ".kt" and name in written:  # a Kotlin file's name need not be its class's
                name = f"{root}/{name}"
            if written.setdefault(name, path) != path:
                raise PackageError(
                    f"{name} is in two of the Java roots ({', '.join(roots)}). Keep one of them."
                )
    return written


def from_template(namespace: str, name: str, written: Mapping[str, Path]) -> dict[str, bytes]:
    path = f"{namespace.replace('.', '/')}/{name}.java"
    if path in written:
        raise PackageError(
            f"The source has its own {path}, which `loader = true` would generate. "
            "Remove the file, or set `loader = false`."
        )
    template = (TEMPLATES / f"{name}.java").read_text(encoding="utf-8")
    return {path: template.replace("__NAMESPACE__", namespace).encode()}
