"""The folder of `build --out`, which takes each publication's files side by side."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from agent import files
from agent.errors import PublishError, UsageError
from agent.model import Coordinates
from agent.publish import checksums
from agent.publish.folder import FolderRepository
from agent.publish.layout import Publication, Stamp


class OutFolder(FolderRepository):
    """Stands in for the embedded repository. It reads earlier releases there, and never writes."""

    def __init__(self, folder: Path, *, embedded: Path) -> None:
        super().__init__(embedded)
        self.folder = folder
        self.files: dict[str, list[Path]] = {}  # what this process has left, by coordinates
        self._owners: dict[Path, Coordinates] = {}

    def prepare(self) -> None:
        """Fail now, and not after hours of compiling. Blocks."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.folder).close()
        except OSError as error:
            cause = "It is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(
                f"Cannot write to {self.folder}: {cause}. "
                "Give --out a folder that this user may write to."
            ) from error

    async def next_stamp(self, coordinates: Coordinates) -> Stamp | None:
        return Stamp.after(()) if coordinates.is_snapshot else None

    async def publish(self, publication: Publication) -> Publication:
        """A snapshot's files keep `SNAPSHOT` in their names, so that a script can know them."""
        coordinates, stamped = publication.coordinates, publication.file_version
        names = map(publication.name, publication.files)
        paths = [self.folder / name.replace(stamped, coordinates.version) for name in names]
        for path in paths:
            if (owner := self._owners.setdefault(path, coordinates)) != coordinates:
                raise PublishError(
                    f"Both {owner} and {coordinates} would be left as {path}. "
                    "Build them one at a time, each with its own --out."
                )
        try:
            await asyncio.to_thread(_copy, publication, paths)
        except OSError as error:
            raise PublishError(
                f"Cannot write to {error.filename2 or self.folder}: {error.strerror}. "
                "Make room there, or give --out another folder."
            ) from error
        self.files[str(coordinates)] = paths
        placed = zip(publication.files, paths, strict=True)
        return replace(publication, files=tuple(replace(f, path=path) for f, path in placed))

    async def prune(self, keep: int, max_age: float | None, max_bytes: int | None) -> None:
        """The folder is the user's to tidy, and the embedded repository is left alone."""


def _copy(publication: Publication, paths: list[Path]) -> None:
    """All are written in full before any gets its name, and the main file gets it last."""
    with ExitStack() as renames:
        for file, path in zip(publication.files, paths, strict=True):
            partial = renames.enter_context(files.replacing(path))
            file.require(checksums.of_file(file.path, copy_to=partial)["sha256"])
