"""What goes into an AAR besides the native builds, and reading it from the source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent.errors import PackageError
from agent.model import Coordinates

_LITTER = {".git", ".gitattributes", ".gitignore", ".gitkeep", ".DS_Store"}


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """Paths given as strings are inside `tree`. The methods that read files block."""

    tree: Path  # may be another folder next time, so nothing is cached by its name
    coordinates: Coordinates
    namespace: str
    java: tuple[str, ...] = ()
    desktop_java: tuple[str, ...] | None = None  # the desktop JAR's roots, where they differ
    java_release: int = 8
    headers: str | None = None
    assets: str | None = None
    manifest: str | None = None
    proguard: tuple[str, ...] = ()
    jars: tuple[str, ...] = ()
    android_sdk: Path | None = None
    android_jar: Path | None = None  # wins over the SDK's
    min_sdk: int
    target_sdk: int
    loader: bool = False
    prefab: bool = False
    smoke_class: str | None = None

    @property
    def namespace_path(self) -> str:
        return self.namespace.replace(".", "/")

    def file(self, key: str, name: str) -> Path:
        """The file that the setting `key` names."""
        path = self._existing(key, name)
        if not path.is_file():
            raise PackageError(f"`{key}` names {name}, which is a folder. Name a file.")
        return path

    def folder(self, key: str, name: str | None, suffix: str = "") -> dict[str, Path]:
        """The files below the folder that the setting `key` names, by relative path."""
        if name is None:
            return {}
        root = self._existing(key, name)
        if not root.is_dir():
            raise PackageError(f"`{key}` names {name}, which is a file. Name a folder.")
        paths = self._walk(root, suffix, (root.resolve(),))
        return {path.relative_to(root).as_posix(): path for path in paths}

    def prebuilt_jars(self) -> dict[str, Path]:
        """The prebuilt jars by file name, in class path order."""
        jars: dict[str, Path] = {}
        for name in self.jars:
            path = self.file("jars", name)
            if jars.setdefault(path.name, path) != path:
                raise PackageError(f"`jars` names two files called {path.name}. Rename one.")
        return jars

    def find_android_jar(self) -> Path | None:
        """The one that was named, else the SDK's for `target_sdk`, else the SDK's newest."""
        if self.android_jar is not None:
            if not self.android_jar.is_file():
                raise PackageError(
                    f"`android_jar` names {self.android_jar}, which is no file. Correct the path."
                )
            return self.android_jar.absolute()
        if self.android_sdk is None:
            return None

        def rank(jar: Path) -> tuple[bool, list[int], str]:
            level = [int(number) for number in re.findall(r"\d+", jar.parent.name)]
            return level == [self.target_sdk], level, jar.parent.name

        jars = self.android_sdk.absolute().glob("platforms/android-*/android.jar")
        return max(jars, key=rank, default=None)

    def _existing(self, key: str, name: str) -> Path:
        path = self.tree.absolute() / name
        if not path.exists():
            raise PackageError(
                f"`{key}` names {name}, which is not in the source. Commit it, or correct the path."
            )
        self._require_inside(path, name)
        return path

    def _require_inside(self, path: Path, name: object) -> None:
        # A committed link must not get one of this machine's files published.
        if not path.exists() or not path.resolve().is_relative_to(self.tree.resolve()):
            raise PackageError(
                f"{name} leads outside the files that are packaged. Put the real file there."
            )

    def _walk(self, folder: Path, suffix: str, above: tuple[Path, ...]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path.name in _LITTER or not (path.name.endswith(suffix) or path.is_dir()):
                continue
            if path.is_symlink():
                self._require_inside(path, f"The link {path.relative_to(self.tree.absolute())}")
            if path.is_file():
                yield path
            elif path.is_dir() and path.resolve() not in above:
                yield from self._walk(path, suffix, (*above, path.resolve()))
