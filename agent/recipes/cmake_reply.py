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


def prepare(top: Path, build_dir: Path) -> None:
    """Ask for the replies. Drop CMake's cache after a configure that failed, or when a CMake file
    has changed, in the source or outside it: the cache would keep the old default of an `option()`.

    Objects stay, and are reused where their command lines come out the same. Libraries go, since
    some may no longer be built.
    """
    for kind in ("codemodel-v2", "cmakeFiles-v1"):
        files.write_atomically(build_dir / _API / "query" / _CLIENT / kind, b"")
    mark = build_dir / _MARK
    if not mark.exists() or mark.read_text() != _state_of(top, build_dir):
        files.remove(build_dir / "CMakeCache.txt")
        for target in _shared_targets(build_dir, None):
            files.remove(build_dir / target["artifacts"][0]["path"])
    files.remove(mark)


def mark_configured(top: Path, build_dir: Path) -> None:
    files.write_atomically(build_dir / _MARK, _state_of(top, build_dir).encode())


def _state_of(top: Path, build_dir: Path) -> str:
    inputs = _reply(build_dir, "cmakeFiles-v1").get("inputs", [])
    own = [i["path"] for i in inputs if not (i.get("isGenerated") or i.get("isCMake"))]
    return files.digest([signature(top / path) for path in own])


def shared_libraries(source: Path, build_dir: Path, config: str) -> dict[str, Path]:
    """The ones that the project declares, and prebuilt ones of its own that those link."""
    targets = _shared_targets(build_dir, config)
    built = [build_dir / target["artifacts"][0]["path"] for target in targets]
    linked = [path for target in targets for path in _linked_by(target, build_dir)]
    ours = (source.resolve(), build_dir.resolve())
    prebuilt = [path for path in linked if any(map(path.resolve().is_relative_to, ours))]
    return {path.name: path for path in (*prebuilt, *built) if path.is_file()}


def _shared_targets(build_dir: Path, config: str | None) -> list[Any]:
    configurations = _reply(build_dir, "codemodel-v2").get("configurations", [{"targets": []}])
    chosen = next((c for c in configurations if c.get("name") == config), configurations[0])
    targets = (_read(build_dir, entry["jsonFile"]) for entry in chosen["targets"])
    return [target for target in targets if target["type"] in ("SHARED_LIBRARY", "MODULE_LIBRARY")]


def _linked_by(target: Any, build_dir: Path) -> list[Path]:
    parts = target.get("link", {}).get("commandFragments", [])
    words = [word for part in parts for word in shlex.split(part["fragment"])]
    folders, names = ([w[2:] for w in words if w.startswith(flag)] for flag in ("-L", "-l"))
    searched = [f"{folder}/lib{name}.so" for folder in folders for name in names]
    return [build_dir / word for word in (*words, *searched) if word.endswith(".so")]


def _reply(build_dir: Path, kind: str) -> Any:
    index = max((build_dir / _API / "reply").glob("index-*.json"), default=None)
    if index is None:
        return {}
    answer = _read(build_dir, index.name)["reply"].get(_CLIENT, {}).get(kind, {})
    return _read(build_dir, answer["jsonFile"]) if "jsonFile" in answer else {}


def _read(build_dir: Path, name: str) -> Any:
    return json.loads((build_dir / _API / "reply" / name).read_bytes())
