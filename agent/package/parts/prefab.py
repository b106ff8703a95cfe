"""The `prefab/` folder, through which an app's CMake finds the headers and libraries."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from agent.config.fields import Name, SourcePath
from agent.errors import PackageError
from agent.model import AbiResult, Blob, NamedPath, named
from agent.package.archive import Content, below
from agent.package.compress import deflated
from agent.package.linkage import Linkage, read_linkage, read_names
from agent.package.parts.base import Assembly, Contents, Identity, Part, Stage
from agent.store.cache import Cache
from agent.threads import in_thread

_SHARED_STL = "libc++_shared.so"
_FIRST_64_BIT_API = 21


def _needs_prefab(value: Any, info: ValidationInfo) -> Any:
    if value and info.data.get("prefab") is False:
        raise ValueError("describes a prefab package; add prefab = true")
    return value


class Prefab(Part):
    stage = Stage.LIBRARIES

    prefab: bool = False
    """Whether to add a prefab package, for C++ consumers."""
    prefab_name: Annotated[Name | None, AfterValidator(_needs_prefab)] = None
    """The package's name, as in `find_package`. Default: the artifact id."""
    prefab_modules: Annotated[dict[str, SourcePath], AfterValidator(_needs_prefab)] = {}
    """The package's libraries, such as `core` for libcore.so, each with its folder of headers.
    Default: every library that is built, with `headers`."""

    def paths(self) -> Iterable[NamedPath]:
        return named("prefab_modules", "folder", *self.prefab_modules.values())

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        if not self.prefab:
            return earlier
        entries, blobs = await in_thread(self._modules, assembly, earlier)
        entries |= await deflated(blobs, assembly.cache, fresh=assembly.fresh)
        return earlier.with_entries(below("prefab", entries))

    def _modules(
        self, assembly: Assembly, earlier: Contents
    ) -> tuple[dict[str, Content], dict[str, Blob]]:
        """One for each library. The libraries themselves are returned apart."""
        identity, source = assembly.identity, assembly.source
        name = self.prefab_name or identity.coordinates.artifact
        entries: dict[str, Content] = {"prefab.json": _package(name, identity)}
        own = {n: source.folder("prefab_modules", f) for n, f in self.prefab_modules.items()}
        blobs = {}
        for result in assembly.libraries:
            abi, linkage = result.abi, read_linkage(result, assembly.cache)
            modules = self._modules_of(result, earlier, assembly.cache)
            for file, name in modules.items():
                module = f"modules/{name}"
                exports = [f":{modules[each]}" for each in linkage.bundled[file] if each in modules]
                entries.setdefault(f"{module}/module.json", _json(export_libraries=exports))
                usual_headers = own.get(name, next(iter(earlier.headers.values())))
                entries |= below(f"{module}/include", usual_headers)
                built = f"{module}/libs/android.{abi}"
                blobs[f"{built}/{file}"] = result.libraries[file]
                entries[f"{built}/abi.json"] = _abi(identity, result, linkage, file)
                if not own and earlier.headers[abi] != usual_headers:
                    entries |= below(f"{built}/include", earlier.headers[abi])
        return entries, blobs

    def _modules_of(self, result: AbiResult, earlier: Contents, cache: Cache) -> dict[str, str]:
        """By file name. One that is asked for by name need not be in `jni/` too."""
        chosen = {f"lib{name}.so": name for name in self.prefab_modules}
        if absent := [file for file in chosen if file not in result.libraries]:
            raise PackageError(
                f"`prefab_modules` asks for {absent[0]}, but the build for {result.abi} made "
                f"{', '.join(result.libraries)}. Correct the name."
            )
        # The app's own NDK supplies its runtimes, and nothing links against a program.
        return chosen or {
            file: name[1]
            for file in result.libraries
            if f"jni/{result.abi}/{file}" in earlier.native
            and (name := re.fullmatch(r"lib(.+)\.so", file))
            and file not in (_SHARED_STL, "libomp.so")
            and not read_names(cache.blob_path(result.libraries[file])).is_program
        }


def _package(name: str, identity: Identity) -> bytes:
    # CMake's versions are up to four numbers: no suffix, and nothing for a branch's snapshot.
    numbers = re.match(r"\d+(\.\d+){0,3}", identity.coordinates.version)
    version = {"version": numbers[0]} if numbers else {}
    return _json(schema_version=2, name=name, dependencies=[], **version)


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
