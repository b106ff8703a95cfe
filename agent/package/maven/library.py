"""What a resolved dependency offers to a build. All of it blocks."""

import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent import files
from agent.errors import PackageError
from agent.model import Coordinates
from agent.package.sources import jar_entries
from agent.store.cache import Cache

_USED = ("classes.jar", "libs/", "aidl/", "R.txt", "AndroidManifest.xml", "prefab/prefab.json")
_LOADER_MARK = "loads-libraries"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


@dataclass(frozen=True)
class Library:
    coordinates: Coordinates
    file: Path
    jars: tuple[Path, ...]
    matters_to_loading: bool  # an AAR with native libraries, or with classes that load some
    folder: Path  # an AAR's entries, as far as we use them

    def entry(self, name: str) -> Path | None:
        return self.folder / name if (self.folder / name).exists() else None


def open_library(coordinates: Coordinates, extension: str, file: Path, cache: Cache) -> Library:
    key = files.remembered_digest(file)
    if not (folder := cache.get("libraries", key)):
        with cache.scratch() as scratch:
            try:
                (scratch / "made").mkdir()
                with zipfile.ZipFile(file) as archive:
                    used = [name for name in archive.namelist() if name.startswith(_USED)]
                    archive.extractall(scratch / "made", used if extension == "aar" else [])
            except _UNREADABLE as error:
                raise PackageError(
                    f"The {extension} of {coordinates} cannot be read: {error}. "
                    "Check that `repositories` names Maven repositories."
                ) from None
            if extension == "jar":  # kotlinc passes over a jar whose name has another ending
                (scratch / "made/classes.jar").write_bytes(file.read_bytes())
            elif any(map(_loads_libraries, _jars_in(scratch / "made"))):
                (scratch / "made" / _LOADER_MARK).touch()
            folder = cache.put("libraries", key, scratch / "made")
    has_native_code = extension == "aar" and any(n.startswith("jni/") for n in jar_entries(file))
    matters = has_native_code or (folder / _LOADER_MARK).exists()
    return Library(coordinates, file, _jars_in(folder), matters, folder)


def _jars_in(folder: Path) -> tuple[Path, ...]:
    return (*folder.glob("classes.jar"), *sorted(folder.glob("libs/*.jar")))


def _loads_libraries(jar: Path) -> bool:
    with suppress(*_UNREADABLE), zipfile.ZipFile(jar) as archive:
        return any(b"loadLibrary" in archive.read(entry) for entry in archive.infolist())
    return False
