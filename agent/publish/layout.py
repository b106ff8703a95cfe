"""A publication, and what its files are called in a Maven repository."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Self

from agent.errors import PublishError
from agent.model import Coordinates

METADATA = "maven-metadata.xml"
CHECKSUMS = ("sha1", "md5", "sha256", "sha512")
SYMBOLS, PROVENANCE, BOM = "debug-symbols", "provenance", "cyclonedx"  # classifiers

_TIME = "%Y%m%d.%H%M%S"
_STAMP = r"(?P<timestamp>\d{8}\.\d{6})-(?P<build>\d+)"
_ENDING = r"(?:-(?P<classifier>[^.]+))?\.(?P<extension>.+)"
_SEGMENT = re.compile(r"[\w+-][\w.+-]*")


class PublishResult(Enum):
    """How a successful publication went. Of several results, the one listed first is reported."""

    PUBLISHED = "published"
    EQUIVALENT = "already there, with the bytes that another version of aar-agent gave it"
    PRESENT = "already there"
    OUTDATED = "skipped: a newer snapshot is there"


@dataclass(frozen=True, order=True)
class Stamp:
    """The time and number of one build of a snapshot version. A later one compares greater."""

    timestamp: str  # UTC, as 20260131.235959
    build: int

    @classmethod
    def after(cls, others: Iterable["Stamp"]) -> Self:
        """Now, and later than all others even if the clock was set back."""
        known = [Stamp(datetime.now(UTC).strftime(_TIME), 0), *others]
        return cls(max(known).timestamp, max(stamp.build for stamp in known) + 1)

    @property
    def time(self) -> float:
        return datetime.strptime(self.timestamp, _TIME).replace(tzinfo=UTC).timestamp()

    def __str__(self) -> str:
        return f"{self.timestamp}-{self.build}"


@dataclass(frozen=True)
class File:
    path: Path
    extension: str
    classifier: str | None = None
    sha256: str | None = field(default=None, compare=False)  # of what the run made and checked

    def require(self, sha256: str) -> None:
        """Nothing else is published under this file's name."""
        if self.sha256 not in (None, sha256):
            raise PublishError(
                f"{self.path} has changed since its run checked it, and is not published. "
                "Restore it from a backup, or build again with `aar-agent trigger`."
            )

    @property
    def is_pom(self) -> bool:
        return self.extension == "pom" and not self.classifier

    @property
    def is_main(self) -> bool:
        return self.extension in ("aar", "jar") and not self.classifier

    @property
    def is_symbols(self) -> bool:
        return (self.classifier, self.extension) == (SYMBOLS, "zip")

    @property
    def is_description(self) -> bool:
        """The provenance, the bill of materials, or a licence. No build of an app reads these."""
        return self.extension in ("json", "txt")

    @property
    def is_signature(self) -> bool:
        """Signatures need no checksums, and cannot be compared: each signing gives new bytes."""
        return self.extension.endswith(".asc")


@dataclass(frozen=True)
class Publication:
    coordinates: Coordinates
    files: tuple[File, ...]  # the POM among them
    stamp: Stamp | None = None  # None for a release

    def __post_init__(self) -> None:
        if self.coordinates.is_snapshot != (self.stamp is not None):
            raise PublishError(f"{self.coordinates}: snapshots need a stamp, releases have none.")
        if not any(file.is_pom for file in self.files):
            raise PublishError(f"{self.coordinates} has no POM.")

    @property
    def file_version(self) -> str:
        version = self.coordinates.version
        return f"{version.removesuffix('SNAPSHOT')}{self.stamp}" if self.stamp else version

    @property
    def folder(self) -> str:
        return version_folder(self.coordinates)

    @property
    def pom(self) -> File:
        return next(file for file in self.files if file.is_pom)

    def name(self, file: File) -> str:
        name = file_name(self.coordinates.artifact, self.file_version, file)
        return _segment(name, self.coordinates)

    def in_order(self) -> list[File]:
        """Resolvers take a version to exist once its POM does, so that goes last."""
        return sorted(self.files, key=lambda file: file.is_pom)


def file_name(artifact: str, version: str, file: File) -> str:
    classifier = f"-{file.classifier}" if file.classifier else ""
    return f"{artifact}-{version}{classifier}.{file.extension}"


def artifact_folder(coordinates: Coordinates) -> str:
    parts = (*coordinates.group.split("."), coordinates.artifact)
    return "/".join(_segment(part, coordinates) for part in parts)


def version_folder(coordinates: Coordinates) -> str:
    return f"{artifact_folder(coordinates)}/{_segment(coordinates.version, coordinates)}"


def _segment(name: str, coordinates: Coordinates) -> str:
    if not _SEGMENT.fullmatch(name):
        raise PublishError(
            f"{str(coordinates)!r} has no place in a Maven repository, because of {name!r}. "
            "Use letters, digits, '.', '_', '+' and '-'."
        )
    return name


def recognise(coordinates: Coordinates, paths: Iterable[Path]) -> dict[Stamp | None, list[File]]:
    """The files of a version's folder, checksums included, by the build that they belong to."""
    stem = re.escape(f"{coordinates.artifact}-{coordinates.version}".removesuffix("SNAPSHOT"))
    pattern = re.compile(stem + (_STAMP if coordinates.is_snapshot else "") + _ENDING)
    builds: dict[Stamp | None, list[File]] = {}
    for path in paths:
        if match := pattern.fullmatch(path.name):
            stamp = None
            if coordinates.is_snapshot:
                stamp = Stamp(match["timestamp"], int(match["build"]))
            builds.setdefault(stamp, []).append(File(path, match["extension"], match["classifier"]))
    return builds
