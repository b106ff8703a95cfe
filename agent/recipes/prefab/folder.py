"""Lays out the dependencies' packages for one ABI. All of it blocks.

The folder is inside the build folder, and so is checked for damage, and emptied with it when a
dependency changes. Until then its files keep their times, and nothing is compiled again.
"""

import filecmp
import re
import shutil
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from agent import files
from agent.recipes import ndk
from agent.recipes.base import Job
from agent.recipes.glue import write_if_changed
from agent.recipes.prefab.package import Package, Platform, Reader, Unreadable
from agent.recipes.prefab.scripts import scripts

FOLDER = "aar-agent-prefab"
_LARGEST_PACKAGE = 8 << 30
# How zipfile says that an archive is damaged, encrypted, or compressed in an unknown way.
_BAD_ZIP = (BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
# A file and a folder of one name.
_CLASH = (FileExistsError, IsADirectoryError, NotADirectoryError)


def prepare(job: Job) -> Path | None:
    """The folder, if there are packages. One that cannot be read costs only a warning, since the
    build may well not ask for it."""
    request, folder = job.request, job.build_dir / FOLDER
    if not (request.prefab and request.is_android):
        return None
    aars = job.cache.paths(request.prefab)
    job.cache.require(aars.values())
    packages: dict[str, Package] = {}
    for coordinates, aar in aars.items():
        try:
            with ZipFile(aar) as archive:
                package = (reader := Reader(archive)).package()
                if package.name in packages:
                    raise Unreadable(f"an earlier dependency's is also named {package.name}")
                if not (place := folder / "prefab" / package.name).exists():
                    _unpack(archive, reader, _of_other_abis(package, request.abi), place)
            packages[package.name] = package
        except (Unreadable, *_BAD_ZIP, *_CLASH) as error:
            job.warn(
                f"The prefab package of {coordinates} cannot be used, because {error}. "
                "If the native build needs it, depend on another version."
            )
    major = re.match(r"\d+", job.tools.toolchain.ndk or "")
    platform = Platform(request.abi, ndk.lowest_device(request), int(major[0]) if major else 0)
    for name in packages:
        for path, text in scripts(name, packages, platform).items():
            write_if_changed(folder / path, text)
    return folder if packages else None


def without_dependencies(libraries: Mapping[str, Path], job: Job) -> dict[str, Path]:
    """Less those that an app gets from a dependency's `jni/`, since it would refuse a second copy.

    A library that is only in a prefab package, as Oboe's is, reaches the app through our AAR.
    """
    in_jni: set[str] = set()
    for aar in job.cache.paths(job.request.prefab).values():
        with suppress(*_BAD_ZIP), ZipFile(aar) as archive:
            in_jni.update(archive.namelist())
    linkable = (job.build_dir / FOLDER).glob("prefab/*/modules/*/libs/*/*.so")
    theirs = [each for each in linkable if f"jni/{job.request.abi}/{each.name}" in in_jni]
    return {
        name: path
        for name, path in libraries.items()
        if not any(each.name == name and filecmp.cmp(each, path, False) for each in theirs)
    }


def _of_other_abis(package: Package, abi: str) -> tuple[str, ...]:
    libraries = (library for module in package.modules for library in module.libraries)
    return tuple(f"{Path(each.path).parent}/" for each in libraries if each.about.abi != abi)


def _unpack(archive: ZipFile, reader: Reader, unwanted: tuple[str, ...], place: Path) -> None:
    entries = {path: entry for path, entry in reader.files.items() if not path.startswith(unwanted)}
    if sum(entry.file_size for entry in entries.values()) > _LARGEST_PACKAGE:
        raise Unreadable(f"it unpacks to more than {_LARGEST_PACKAGE >> 30} GiB")
    with files.replacing(place) as partial:
        for path, entry in entries.items():
            (partial / path).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as packed, (partial / path).open("wb") as file:
                shutil.copyfileobj(packed, file)
