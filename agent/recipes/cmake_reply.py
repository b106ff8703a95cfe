"""What CMake's file API says about a build folder. All of it blocks."""

import json
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent import files
from agent.recipes.toolchain import signature

_API = ".cmake/api/v1"
_CLIENT = "client-aar-agent"
_MARK = "aar-agent-configured"


@dataclass(frozen=True)
class Target:
    name: str
    type: str
    file: Path | None
    linked: list[Path]  # the shared libraries that its link command names by their paths
    searched: list[Path]  # where the linker may find those that it names with -l

    @property
    def shipped(self) -> Path | None:
        """Its file, if that is a library, or a program that Android installs as one."""
        is_disguised = self.type == "EXECUTABLE" and self.file and self.file.match("lib*.so")
        is_library = self.type in ("SHARED_LIBRARY", "MODULE_LIBRARY")
        return self.file if is_library or is_disguised else None


def prepare(top: Path, build_dir: Path, may_remove: Callable[[Path], bool]) -> None:
    """Ask for the replies. Drop CMake's cache after a configure that failed, or when a CMake file
    has changed, in the source or outside it: the cache would keep the old default of an `option()`.

    Objects stay, and are reused where their command lines come out the same. Libraries go, since
    some may no longer be built.
    """
    for kind in ("codemodel-v2", "cmakeFiles-v1"):
        files.write_atomically(build_dir / _API / "query" / _CLIENT / kind, b"")
    if not _is_marked(top, build_dir):
        files.remove(build_dir / "CMakeCache.txt")
        for target in targets(build_dir, None):
            if target.shipped and may_remove(target.shipped):
                files.remove(target.shipped)
    files.remove(build_dir / _MARK)


def mark_configured(top: Path, build_dir: Path) -> None:
    files.write_atomically(build_dir / _MARK, _state_of(top, build_dir).encode())


def is_configured(top: Path, build_dir: Path) -> bool:
    """Whether the last configure succeeded, and its cache and what it read still stand."""
    return (build_dir / "CMakeCache.txt").is_file() and _is_marked(top, build_dir)


def _is_marked(top: Path, build_dir: Path) -> bool:
    mark = build_dir / _MARK
    return mark.exists() and mark.read_text() == _state_of(top, build_dir)


def _state_of(top: Path, build_dir: Path) -> str:
    return files.digest([signature(path) for path in files_read(top, build_dir)])


def files_read(top: Path, build_dir: Path) -> list[Path]:
    """By the last configure, less CMake's own and those that it wrote."""
    inputs = _reply(build_dir, "cmakeFiles-v1").get("inputs", [])
    return [top / i["path"] for i in inputs if not (i.get("isGenerated") or i.get("isCMake"))]


def modules_read(build_dir: Path) -> set[str]:
    """The names of CMake's own files that the last configure read, such as FindZLIB."""
    inputs = _reply(build_dir, "cmakeFiles-v1").get("inputs", [])
    return {Path(each["path"]).stem for each in inputs if each.get("isCMake")}


def ninja_of(build_dir: Path) -> str | None:
    """The program that `cmake --build` would start, if that is a Ninja for one configuration."""
    is_ninja = cached(build_dir, "CMAKE_GENERATOR") == "Ninja"
    return cached(build_dir, "CMAKE_MAKE_PROGRAM") if is_ninja else None


def was_made_by(cmake: Path, build_dir: Path) -> bool:
    """Whether the folder has a cache, and it is this CMake's."""
    return cached(build_dir, "CMAKE_COMMAND") == str(cmake.resolve())


def cached(build_dir: Path, name: str) -> str | None:
    cache = build_dir / "CMakeCache.txt"
    text = os.fsdecode(cache.read_bytes()) if cache.is_file() else ""
    found = re.search(rf"\n{name}:\w+=(.+)", text)
    return found[1] if found else None


def targets(build_dir: Path, config: str | None) -> list[Target]:
    configurations = _reply(build_dir, "codemodel-v2").get("configurations", [{"targets": []}])
    chosen = next((c for c in configurations if c.get("name") == config), configurations[0])
    return [_target(_read(build_dir, each["jsonFile"]), build_dir) for each in chosen["targets"]]


def _target(reply: Any, build_dir: Path) -> Target:
    parts = reply.get("link", {}).get("commandFragments", [])
    words = [word for part in parts for word in shlex.split(part["fragment"])]
    folders, names = ([w[2:] for w in words if w.startswith(flag)] for flag in ("-L", "-l"))
    return Target(
        reply["name"],
        reply["type"],
        build_dir / reply["artifacts"][0]["path"] if reply.get("artifacts") else None,
        linked=[build_dir / word for word in words if word.endswith(".so")],
        searched=[build_dir / folder / f"lib{name}.so" for folder in folders for name in names],
    )


def _reply(build_dir: Path, kind: str) -> Any:
    index = max((build_dir / _API / "reply").glob("index-*.json"), default=None)
    if index is None:
        return {}
    answer = _read(build_dir, index.name)["reply"].get(_CLIENT, {}).get(kind, {})
    return _read(build_dir, answer["jsonFile"]) if "jsonFile" in answer else {}


def _read(build_dir: Path, name: str) -> Any:
    return json.loads((build_dir / _API / "reply" / Path(name).name).read_bytes())
