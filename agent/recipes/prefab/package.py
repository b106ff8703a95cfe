"""Reads the prefab package in an AAR, and chooses its libraries as Google's prefab tool does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar
from zipfile import ZipFile

from pydantic import BaseModel, Field, ValidationError

# What a build can ask for. To a library, `system` is the same as `none`.
STLS = ("c++_shared", "c++_static", "none")

# Names go into paths, CMake files and makefiles unquoted.
_NAME = r"\w[\w.+-]*"
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
_Reference = Annotated[str, Field(pattern=rf"^(:{_NAME}|//{_NAME}:{_NAME}|[\w-][\w .,+=/:-]*)$")]
_LARGEST_DOCUMENT = 1 << 20


class Unreadable(Exception):
    """The message continues "cannot be used, because"."""


class _Json(BaseModel, defer_build=True):
    """Its patterns take a megabyte once they are compiled, and few projects need them."""


class _PackageJson(_Json):
    schema_version: Literal[1, 2]
    name: _Name
    version: Annotated[str, Field(pattern=r"^\d+(\.\d+){0,3}$")] | None = None
    dependencies: tuple[_Name, ...] = ()


class _Linking(_Json):
    export_libraries: tuple[_Reference, ...] | None = None
    library_name: _Name | None = None


class _ModuleJson(_Linking):
    android: _Linking = Field(default_factory=_Linking)


class _AbiJson(_Json):
    abi: str
    api: int
    ndk: int
    stl: Annotated[str, Field(pattern=r"^(none|system|(c\+\+|gnustl|stlport)_(shared|static))$")]
    static: bool = False


@dataclass(frozen=True)
class Platform:
    abi: str
    api: int
    ndk: int  # the major version


@dataclass(frozen=True)
class Library:
    """Its paths, like a module's, start below `prefab/`."""

    about: _AbiJson
    path: str
    include: str | None

    @property
    def is_static(self) -> bool:
        return self.path.endswith(".a")

    def misfit(self, platform: Platform, stl: str) -> str | None:
        """Why a build of the same ABI cannot link it."""
        own = self.about.stl
        if self.about.api > platform.api:
            return f"it needs API {self.about.api}; raise android_min_sdk_version to that"
        if own in ("none", "system"):
            return None
        if not own.startswith("c++"):
            return f"it needs the STL {own}, which no NDK has any more; use a newer version of it"
        if self.is_static:
            return "it needs libc++; choose c++_static or c++_shared" if stl == "none" else None
        if own == "c++_static":
            return "it is a shared library with a static STL; use a build of it with c++_shared"
        return None if stl == own else "it needs the STL c++_shared; choose that for this build"


@dataclass(frozen=True)
class Module:
    name: str
    exports: tuple[str, ...]  # `:module`, `//package:module`, or an argument for the linker
    include: str | None
    libraries: tuple[Library, ...]  # none if it has only headers

    def choose(self, platform: Platform, stl: str) -> Library | str | None:
        """The best library, or why none fits. None for a module that has only headers."""
        if not self.libraries:
            return None
        if not (of_abi := [each for each in self.libraries if each.about.abi == platform.abi]):
            abis = ", ".join(sorted({each.about.abi for each in self.libraries}))
            return f"it has no {platform.abi} library, only {abis}; change build_abis"
        if not (fitting := [each for each in of_abi if not each.misfit(platform, stl)]):
            return min(of_abi, key=lambda each: each.about.api).misfit(platform, stl)
        return max(fitting, key=lambda each: (each.about.api, -abs(each.about.ndk - platform.ndk)))


@dataclass(frozen=True)
class Package:
    name: str
    version: str | None
    dependencies: tuple[str, ...]
    modules: tuple[Module, ...]


_Document = TypeVar("_Document", bound=BaseModel)


class Reader:
    """Blocks, and raises `Unreadable`."""

    def __init__(self, aar: ZipFile) -> None:
        self._aar = aar
        entries = (entry for entry in aar.infolist() if entry.filename.startswith("prefab/"))
        self.files = {e.filename.removeprefix("prefab/"): e for e in entries if not e.is_dir()}
        for path in self.files:
            if {"", ".", ".."} & set(path.split("/")):
                raise Unreadable(f"it has a file named prefab/{path}")

    def package(self) -> Package:
        about = self._read("prefab.json", _PackageJson)
        modules = (self._module(name, about.schema_version) for name in self._folders("modules"))
        return Package(about.name, about.version, about.dependencies, tuple(modules))

    def _module(self, name: str, schema: int) -> Module:
        folder, about = f"modules/{name}", _ModuleJson()
        if f"{folder}/module.json" in self.files:
            about = self._read(f"{folder}/module.json", _ModuleJson)
        exports = about.android.export_libraries
        file = about.android.library_name or about.library_name or f"lib{name}"
        return Module(
            name,
            (about.export_libraries or ()) if exports is None else exports,
            self._include(folder),
            tuple(self._libraries(folder, file, schema)),
        )

    def _libraries(self, module: str, file: str, schema: int) -> Iterator[Library]:
        for name in (n for n in self._folders(f"{module}/libs") if n.startswith("android.")):
            folder = f"{module}/libs/{name}"
            about = self._read(f"{folder}/abi.json", _AbiJson)
            # The first schema has no `static`, and goes by the file that is there.
            endings = (".so", ".a") if schema == 1 else (".a",) if about.static else (".so",)
            paths = [f"{folder}/{file}{ending}" for ending in endings]
            if not (path := next((path for path in paths if path in self.files), None)):
                raise Unreadable(f"it lacks prefab/{paths[0]}")
            yield Library(about, path, self._include(folder) or self._include(module))

    def _include(self, folder: str) -> str | None:
        is_there = any(path.startswith(f"{folder}/include/") for path in self.files)
        return f"{folder}/include" if is_there else None

    def _folders(self, parent: str) -> list[str]:
        below = (re.match(rf"{re.escape(parent)}/([^/]+)/", path) for path in self.files)
        names = sorted({match[1] for match in below if match})
        if odd := [name for name in names if not re.fullmatch(_NAME, name)]:
            raise Unreadable(f"no build can name its folder {odd[0]!r}")
        return names

    def _read(self, path: str, model: type[_Document]) -> _Document:
        if path not in self.files:
            raise Unreadable(f"it lacks prefab/{path}")
        try:
            with self._aar.open(self.files[path]) as file:
                return model.model_validate_json(file.read(_LARGEST_DOCUMENT))
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"{part}: " for part in first["loc"][:1])
            raise Unreadable(f"prefab/{path} is invalid ({where}{first['msg']})") from None
