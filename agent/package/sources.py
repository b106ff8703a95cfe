"""Gathers all that javac and javadoc read, and names it by its content. All of it blocks."""

import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from agent import __version__, files
from agent.errors import PackageError
from agent.package.export import Export
from agent.package.jdk import Jdk, find_jdk

TEMPLATES = Path(__file__).parent / "java"
GET_ANDROID_JAR = (
    "Set `android_jar`, or point ANDROID_HOME at an SDK that has a platform "
    "(sdkmanager 'platforms;android-34')."
)
# The packages that android.jar has and a JDK lacks.
ANDROID_PACKAGES = r"\b(?:android|dalvik|javax\.microedition|org\.(?:json|xmlpull|apache\.http))\b"
USES_ANDROID = re.compile(rf"{ANDROID_PACKAGES}\.".encode())


@dataclass(frozen=True)
class Sources:
    tree: Path
    release: int
    written: dict[str, Path]  # the project's files, by path below their root
    generated: dict[str, bytes] = field(default_factory=dict)
    visible: dict[str, bytes] = field(default_factory=dict)  # may be used, but get no class file
    class_path: tuple[Path, ...] = ()

    @cached_property
    def jdk(self) -> Jdk | None:
        """None where there is nothing to compile."""
        return find_jdk() if self.written or self.generated else None

    def key(self, flags: Sequence[str]) -> str:
        """Equal keys promise the same output of the tool that takes those flags."""
        paths = self.written.items()
        return files.digest(
            [(name, path.relative_to(self.tree), files.file_digest(path)) for name, path in paths],
            [files.remembered_digest(jar) for jar in self.class_path],
            [self.generated, self.visible, self.release, flags],
            [__version__, self.jdk and self.jdk.identity],
        )

    def stage(self, scratch: Path) -> list[str | Path]:
        """Write the generated files. Returns what javac and javadoc both take, run in `tree`."""
        for folder, texts in (("generated", self.generated), ("visible", self.visible)):
            (scratch / folder).mkdir()
            for name, text in texts.items():
                files.write_atomically(scratch / folder / name, text)
        # An empty class path would mean $CLASSPATH, or the current folder.
        class_path = os.pathsep.join(map(self._listed, self.class_path or [scratch / "visible"]))
        return [
            *("--release", str(self.release), "-encoding", "UTF-8"),
            *("-classpath", class_path, "-sourcepath", self._listed(scratch / "visible")),
            *(f"./{path.relative_to(self.tree)}" for path in self.written.values()),
            *(scratch / "generated" / name for name in self.generated),
        ]

    def _listed(self, path: Path) -> str:
        """A colon in the state folder's path would split an entry of a class path."""
        if os.pathsep not in str(path):
            return str(path)
        return os.path.relpath(path.resolve(), self.tree.resolve())


def find_android_jar(named: Path | None, sdk: Path | None, level: int) -> Path | None:
    """The one that was named, else the SDK's for that API level, else the SDK's newest."""
    if named and not named.is_file():
        raise PackageError(f"`android_jar` names {named}, which is no file. Correct the path.")
    if named or not sdk:
        return named

    def rank(jar: Path) -> tuple[bool, list[int], str]:
        numbers = [int(number) for number in re.findall(r"\d+", jar.parent.name)]
        return numbers == [level], numbers, jar.parent.name

    return max(sdk.absolute().glob("platforms/android-*/android.jar"), key=rank, default=None)


def jar_entries(jar: Path) -> list[str]:
    try:
        with zipfile.ZipFile(jar) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        raise PackageError(
            f"{jar.name} is not a jar. If it is stored in Git LFS, install git-lfs; "
            "otherwise commit the real file."
        ) from None


def written_sources(source: Export, roots: Sequence[str]) -> dict[str, Path]:
    written: dict[str, Path] = {}
    seen: set[Path] = set()
    for root in roots:
        for name, path in source.folder("java", root, ".java").items():
            # Android has no modules, and one descriptor would put javac into module mode.
            if path.name == "module-info.java" or path in seen:
                continue
            seen.add(path)
            if written.setdefault(name, path) != path:
                raise PackageError(
                    f"{name} is in two of the Java roots ({', '.join(roots)}). Keep one of them."
                )
    return written


def from_template(namespace: str, name: str, written: dict[str, Path]) -> dict[str, bytes]:
    path = f"{namespace.replace('.', '/')}/{name}.java"
    if path in written:
        raise PackageError(
            f"The source has its own {path}, which `loader = true` would generate. "
            "Remove the file, or set `loader = false`."
        )
    template = (TEMPLATES / f"{name}.java").read_text(encoding="utf-8")
    return {path: template.replace("__NAMESPACE__", namespace).encode()}
