"""The `prefab/` folder, through which an app's CMake finds the headers and libraries."""

import json
import re
from collections.abc import Mapping

from agent.model import AbiResult
from agent.package.archive import Content, below
from agent.package.linkage import Linkage, read_linkage
from agent.package.parts.base import Assembly, Contents, Identity, Part, Stage

_SHARED_STL = "libc++_shared.so"
_FIRST_64_BIT_API = 21


class Prefab(Part):
    stage = Stage.LIBRARIES

    prefab: bool = False
    """Whether to add a prefab package, for C++ consumers."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        return below("prefab", _modules(assembly, earlier)) if self.prefab else {}


def _modules(assembly: Assembly, earlier: Contents) -> dict[str, Content]:
    """One for each library."""
    identity, headers = assembly.identity, earlier.headers
    entries: dict[str, Content] = {"prefab.json": _package(identity)}
    for result in assembly.libraries:
        abi, usual_headers = result.abi, next(iter(headers.values()))
        linkage = read_linkage(result, assembly.cache)
        for file in filter(_module, result.libraries):
            module = f"modules/{_module(file)}"
            exports = [f":{_module(each)}" for each in linkage.bundled[file] if _module(each)]
            entries.setdefault(f"{module}/module.json", _json(export_libraries=exports))
            entries |= below(f"{module}/include", usual_headers)
            built = f"{module}/libs/android.{abi}"
            entries[f"{built}/{file}"] = earlier.entries[f"jni/{abi}/{file}"]
            entries[f"{built}/abi.json"] = _abi(identity, result, linkage, file)
            if headers[abi] != usual_headers:
                entries |= below(f"{built}/include", headers[abi])
    return entries


def _module(file: str) -> str | None:
    """The app's own NDK supplies the C++ runtime, so that is no module."""
    match = re.fullmatch(r"lib(.+)\.so", file)
    return match[1] if match and file != _SHARED_STL else None


def _package(identity: Identity) -> bytes:
    # CMake's versions are up to four numbers: no suffix, and nothing for a branch's snapshot.
    numbers = re.match(r"\d+(\.\d+){0,3}", identity.coordinates.version)
    version = {"version": numbers[0]} if numbers else {}
    return _json(schema_version=2, name=identity.coordinates.artifact, dependencies=[], **version)


def _abi(identity: Identity, result: AbiResult, linkage: Linkage, file: str) -> bytes:
    ndk = re.match(r"\d+", result.toolchain.ndk or "")
    return _json(
        abi=result.abi,
        api=max(identity.min_sdk, _FIRST_64_BIT_API if "64" in result.abi else 0),
        ndk=int(ndk[0]) if ndk else 0,
        # Prefab refuses every app a shared library marked c++_static. One that keeps its
        # runtime to itself asks nothing of the app, which is what "none" says.
        stl="c++_shared" if _SHARED_STL in linkage.needed[file] else "none",
        static=False,
    )


def _json(**fields: object) -> bytes:
    return f"{json.dumps(fields, indent=2)}\n".encode()
