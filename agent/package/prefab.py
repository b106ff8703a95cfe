"""The `prefab/` folder, through which an app's CMake finds the headers and libraries."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.model import AbiResult
from agent.package.archive import Content, Deflated, below
from agent.package.blueprint import Blueprint
from agent.package.linkage import Linkage, read_linkage
from agent.store.cache import Cache

_SHARED_STL = "libc++_shared.so"
_FIRST_64_BIT_API = 21


def prefab_entries(
    blueprint: Blueprint,
    results: Sequence[AbiResult],
    cache: Cache,
    libraries: Mapping[str, Mapping[str, Deflated]],
    headers: Mapping[str, Mapping[str, Path]],
) -> dict[str, Content]:
    """One module for each library. `libraries` and `headers` are by ABI. Blocks."""
    entries: dict[str, Content] = {"prefab.json": _package(blueprint)}
    for result in results:
        abi, usual_headers = result.abi, headers[results[0].abi]
        linkage = read_linkage(result, cache)
        for file in filter(_module, result.libraries):
            module = f"modules/{_module(file)}"
            exports = [f":{_module(each)}" for each in linkage.bundled[file] if _module(each)]
            entries.setdefault(f"{module}/module.json", _json(export_libraries=exports))
            entries |= below(f"{module}/include", usual_headers)
            built = f"{module}/libs/android.{abi}"
            entries[f"{built}/{file}"] = libraries[abi][file]
            entries[f"{built}/abi.json"] = _abi(blueprint, result, linkage, file)
            if headers[abi] != usual_headers:
                entries |= below(f"{built}/include", headers[abi])
    return entries


def _module(file: str) -> str | None:
    """The app's own NDK supplies the C++ runtime, so that is no module."""
    match = re.fullmatch(r"lib(.+)\.so", file)
    return match[1] if match and file != _SHARED_STL else None


def _package(blueprint: Blueprint) -> bytes:
    # CMake's versions are up to four numbers: no suffix, and nothing for a branch's snapshot.
    numbers = re.match(r"\d+(\.\d+){0,3}", blueprint.coordinates.version)
    version = {"version": numbers[0]} if numbers else {}
    return _json(schema_version=2, name=blueprint.coordinates.artifact, dependencies=[], **version)


def _abi(blueprint: Blueprint, result: AbiResult, linkage: Linkage, file: str) -> bytes:
    ndk = re.match(r"\d+", result.toolchain.ndk or "")
    return _json(
        abi=result.abi,
        api=max(blueprint.min_sdk, _FIRST_64_BIT_API if "64" in result.abi else 0),
        ndk=int(ndk[0]) if ndk else 0,
        # Prefab refuses every app a shared library marked c++_static. One that keeps its
        # runtime to itself asks nothing of the app, which is what "none" says.
        stl="c++_shared" if _SHARED_STL in linkage.needed[file] else "none",
        static=False,
    )


def _json(**fields: object) -> bytes:
    return f"{json.dumps(fields, indent=2)}\n".encode()
