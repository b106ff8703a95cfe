"""What `init` has found out about a tree, as the keys that it will write."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from agent.gradle.module import FOLDERS
from agent.recipes import RECIPES

_TESTS = r"(?i:tests?|testing|testdata)|test[A-Z]\w*|\w+(Tests?|[_-]tests?)"
_FOREIGN = r"\..*|build|cmake-build-.*|CMakeFiles|_deps|node_modules|third[_-]?party|3rdparty"
_ASIDES = r"vendor|extern(al)?|(?i:(example|sample|benchmark|demo)s?)"
_NOT_THE_LIBRARY = re.compile(f"{_TESTS}|{_FOREIGN}|{_ASIDES}")
_PATH_KEYS = {"module", "cmake_dir", "android_mk", "application_mk", "cargo_dir", "version_file"}
_PATH_KEYS |= {"headers", "manifest", "jars", "proguard", "prefab_modules", *FOLDERS}


@dataclass(kw_only=True)
class Guess:
    recipe: str
    name: str
    kind: str
    keys: dict[str, Any] = field(default_factory=dict)  # of [[project]], with paths in the source
    settings: dict[str, object]
    unsure: dict[str, str] = field(default_factory=dict)  # why, by a key of either file
    reasons: list[str] = field(default_factory=list)  # for the gradle recipe
    left_to_gradle: dict[str, Any] = field(default_factory=dict)  # keys that it has no use for
    notes: list[str] = field(default_factory=list)
    globs_everything: bool = False  # its build takes whatever sources lie below its top

    def paths(self) -> Iterator[str]:
        """All that the configuration names in the source."""
        yield from (each.path for each in RECIPES[self.recipe].model_construct(**self.keys).paths())
        for value in (value for key, value in self.keys.items() if key in _PATH_KEYS):
            found: list[str] = []
            _mapped(found.append, value)
            yield from found

    def below(self, prefix: str) -> "Guess":
        """With its paths as seen from a folder above."""

        def moved(path: str) -> str:
            return posixpath.normpath(f"{prefix}/{path}")

        keys = {k: _mapped(moved, v) if k in _PATH_KEYS else v for k, v in self.keys.items()}
        return replace(self, keys=keys)


def _mapped(function: Callable[[str], object], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: function(path) for name, path in value.items()}
    return [function(path) for path in value] if isinstance(value, list) else function(value)


def is_own(folder: str) -> bool:
    """Whether it is no folder of tests, examples or third-party code."""
    return not any(map(_NOT_THE_LIBRARY.fullmatch, PurePosixPath(folder).parts))


def name_from(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-") or "library"


def group_from(package: str | None) -> str:
    if not (package and re.fullmatch(r"\w+(\.\w+)+", package, re.ASCII)):
        return "com.example"
    return package.rpartition(".")[0] if package.count(".") > 1 else package


def first(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text)) else None


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def parent(path: str) -> str:
    return posixpath.dirname(path) or "."
