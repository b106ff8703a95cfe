"""What CMake's file API says about a build folder. All of it blocks."""

import json
import shlex
from pathlib import Path
from typing import Any

from agent import files
from agent.recipes.toolchain import signature

_API = ".cmake/api/v1"
_CLIENT = "client-aar-agent"
_MARK = "aar-agent-configured"


def prepare(source: Path, build_dir: Path) -> None:
    """Ask for the replies, and drop CMake's cache if the project's CMake files have changed.

    The cache would keep the old default of an `option()`. Objects stay, and are reused where
    their command lines come out the same.
    """
    for kind in ("codemodel-v2", "cmakeFiles-v1"):
        files.write_atomically(build_dir / _API / "query" / _CLIENT / kind, b"")
    mark = build_dir / _MARK
    if not mark.exists() or mark.read_text() != _state_of_scripts(source, build_dir):
        files.remove(build_dir / "CMakeCache.txt")
    files.remove(mark)


def mark_configured(source: Path, build_dir: Path) -> None:
    files.write_atomically(build_dir / _MARK, _state_of_scripts(source, build_dir).encode())


def _state_of_scripts(source: Path, build_dir: Path) -> str:
    inputs = _reply(build_dir, "cmakeFiles-v1").get("inputs", [])
    own = [i["path"] for i in inputs if not (i.get("isGenerated") or i.get("isExternal"))]
    return files.digest([signature(source / path) for path in own])


def shared_libraries(source: Path, build_dir: Path, config: str) -> dict[str, Path]:
    """The ones that the project declares, and prebuilt ones of its own that those link."""
    configurations = _reply(build_dir, "codemodel-v2")["configurations"]
    chosen = next((c for c in configurations if c["name"] == config), configurations[0])
    built, linked = [], []
    for entry in chosen["targets"]:
        target = _read(build_dir, entry["jsonFile"])
        if target["type"] in ("SHARED_LIBRARY", "MODULE_LIBRARY"):
            built.append(build_dir / target["artifacts"][0]["path"])
            for part in target.get("link", {}).get("commandFragments", []):
                linked += [(build_dir / word).resolve() for word in shlex.split(part["fragment"])]
    ours = (source.resolve(), build_dir.resolve())
    prebuilt = [p for p in linked if p.suffix == ".so" and any(map(p.is_relative_to, ours))]
    return {path.name: path for path in (*prebuilt, *built) if path.is_file()}


def _reply(build_dir: Path, kind: str) -> Any:
    index = max((build_dir / _API / "reply").glob("index-*.json"), default=None)
    if index is None:
        return {}
    return _read(build_dir, _read(build_dir, index.name)["reply"][_CLIENT][kind]["jsonFile"])


def _read(build_dir: Path, name: str) -> Any:
    return json.loads((build_dir / _API / "reply" / name).read_bytes())
