"""A folder with those of a commit's files that are packaged. Reading it blocks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.errors import PackageError
from agent.model import PathKind

_LITTER = {".git", ".gitattributes", ".gitignore", ".gitkeep", ".DS_Store"}
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+(ext-.*\n)*oid sha256:[0-9a-f]{64}\s")
Suffix = str | tuple[str, ...]


@dataclass(frozen=True)
class Export:
    tree: Path  # may be another folder next time, so nothing is cached by its name

    def file(self, key: str, name: str) -> Path:
        """The file that the setting `key` names."""
        return self._existing(key, name, "file")

    def folder(self, key: str, name: str | None, suffix: Suffix = "") -> dict[str, Path]:
        """The files below the folder that the setting `key` names, by relative path."""
        if name is None:
            return {}
        root = self._existing(key, name, "folder")
        paths = self._walk(root, suffix, (root.resolve(),))
        return {path.relative_to(root).as_posix(): path for path in paths}

    def folders(
        self, key: str, names: Sequence[str] | None, suffix: Suffix = ""
    ) -> dict[str, Path]:
        """The same of several folders. As in Gradle's source sets, a later one wins."""
        found = (self.folder(key, name, suffix) for name in names or ())
        return {name: path for each in found for name, path in each.items()}

    def _existing(self, key: str, name: str, kind: PathKind) -> Path:
        """The plan has checked the same, except behind links."""
        path = self.tree.absolute() / name
        if not (path.is_dir() if kind == "folder" else path.is_file()):
            lack = f"no {kind}" if path.exists() else "not in the source"
            raise PackageError(f"`{key}` names {name}, which is {lack}. Correct the path.")
        self._require_inside(path, name)
        return self._real(path) if kind == "file" else path

    def _real(self, path: Path) -> Path:
        if path.stat().st_size < 1024 and _LFS_POINTER.match(path.read_bytes()):
            raise PackageError(
                f"{path.relative_to(self.tree.absolute())} is a Git LFS pointer, and not the file "
                "itself. Mark it `filter=lfs` in .gitattributes, or commit the real file."
            )
        return path

    def _require_inside(self, path: Path, name: object) -> None:
        # A committed link must not get one of this machine's files published.
        if not path.exists() or not path.resolve().is_relative_to(self.tree.resolve()):
            raise PackageError(
                f"{name} leads outside the files that are packaged. Put the real file there."
            )

    def _walk(self, folder: Path, suffix: Suffix, above: tuple[Path, ...]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path.name in _LITTER or not (path.name.endswith(suffix) or path.is_dir()):
                continue
            if path.is_symlink():
                self._require_inside(path, f"The link {path.relative_to(self.tree.absolute())}")
            if path.is_file():
                yield self._real(path)
            elif path.is_dir() and path.resolve() not in above:
                yield from self._walk(path, suffix, (*above, path.resolve()))
