"""Finds publications in the embedded repository by what they hold. All of it blocks.

The repository is the only index, so an answer lasts exactly as long as its publication. Each has
its bill of materials beside it; where that is absent or damaged, the archive itself is read.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from agent import files
from agent.errors import AgentError
from agent.model import Coordinates
from agent.publish import checksums
from agent.publish.cyclonedx import Summary, read_bom
from agent.publish.facts import NativeLibrary
from agent.publish.layout import BOM, PROVENANCE, SYMBOLS, recognise
from agent.publish.pom import commit_in
from agent.verify.shipped import libraries_in

BUILD_ID = re.compile(r"(?:[0-9a-f]{2}){4,64}")
_ENDINGS = (
    *(".aar", ".jar", ".pom", "-sources.jar", "-javadoc.jar"),
    *(f"-{SYMBOLS}.zip", f"-{PROVENANCE}.json", f"-{BOM}.json"),
)


@dataclass(frozen=True)
class Published:
    """A release, or one build of a snapshot."""

    coordinates: Coordinates
    pom: Path

    @property
    def file_version(self) -> str:
        """With a snapshot's timestamp."""
        return self.pom.stem.removeprefix(f"{self.coordinates.artifact}-")

    @property
    def is_pull_request(self) -> bool:
        return bool(re.fullmatch(r"pr-\d+-SNAPSHOT", self.coordinates.version))

    @property
    def archive(self) -> Path:
        return jar if (jar := self.beside(".jar")).exists() else self.beside(".aar")

    @property
    def symbols(self) -> Path:
        return self.beside(f"-{SYMBOLS}.zip")

    def beside(self, ending: str) -> Path:
        return self.pom.with_name(self.pom.stem + ending)

    def summary(self, *, hashes: bool = False) -> Summary:
        """Without `hashes`, a library may lack its SHA-256."""
        bom = self.beside(f"-{BOM}.json")
        return _summary(self, bom, (files.version_of(self.pom), files.version_of(bom)), hashes)


@lru_cache(maxsize=4096)
def _summary(published: Published, bom: Path, _versions: object, hashes: bool) -> Summary:
    with suppress(FileNotFoundError, ValueError):
        if hashlib.sha256(document := bom.read_bytes()).hexdigest() == checksums.beside(bom):
            return read_bom(document)
    try:
        libraries = libraries_in(published.archive, hashes=hashes)
        return Summary(commit=commit_in(published.pom.read_bytes()), libraries=libraries)
    except FileNotFoundError:  # it has just been pruned
        return Summary()


@dataclass(frozen=True)
class Match:
    published: Published
    library: NativeLibrary | None = None  # None where the match is a published file itself


class Catalogue:
    """The repository at one moment. Every answer lists the best first."""

    def __init__(self, root: Path) -> None:
        self._errors: list[OSError] = []
        ranked = sorted(_ranked(root, self._errors.append), key=lambda pair: pair[0])
        self.publications = [each for _, each in ranked]

    def require_whole(self) -> None:
        """For when something was not found, since it may be in a folder that could not be read."""
        for error in self._errors:
            if not isinstance(error, FileNotFoundError):  # pruned, or nothing is published yet
                raise AgentError(
                    f"Cannot read {error.filename}: {error.strerror}. "
                    "Run this as a user who may read the state folder, such as the daemon's."
                )

    def with_build_id(self, build_id: str) -> list[Match]:
        return self._by_build_id.get(build_id, [])

    @cached_property
    def _by_build_id(self) -> dict[str | None, list[Match]]:
        found: dict[str | None, list[Match]] = {}
        for published in self.publications:
            for library in published.summary().libraries:
                found.setdefault(library.build_id, []).append(Match(published, library))
        return found

    @cached_property
    def library_names(self) -> set[str]:
        return {library.name for each in self.publications for library in each.summary().libraries}

    def with_sha256(self, sha256: str) -> list[Match]:
        """Those with a file or a library that has that hash. A licence says nothing of one."""
        found = []
        for published in self.publications:
            if sha256 in map(checksums.beside, map(published.beside, _ENDINGS)):
                found.append(Match(published))
        return found or [
            Match(published, library)
            for published in self.publications
            for library in published.summary(hashes=True).libraries
            if library.sha256 == sha256
        ]

    def with_version(self, version: str) -> list[Published]:
        """`version` may be a snapshot's timestamped one, or have `artifact:` before it."""
        return [
            each
            for each in self.publications
            for name in {each.coordinates.version, each.file_version}
            if f":{each.coordinates.group}:{each.coordinates.artifact}:{name}".endswith(
                f":{version}"
            )
        ]


def _ranked(
    root: Path, on_error: Callable[[OSError], None]
) -> Iterator[tuple[tuple[object, ...], Published]]:
    """Releases, the main branch, other branches, pull requests; within each, the oldest first."""
    for parent, folders, names in os.walk(root, onerror=on_error):
        folders[:] = [name for name in folders if not name.startswith(".")]
        poms = [Path(parent, name) for name in names if name.endswith(".pom")]
        if not poms or len(parts := Path(parent).relative_to(root).parts) < 3:
            continue
        coordinates = Coordinates(".".join(parts[:-2]), *parts[-2:])
        for stamp, (pom, *_) in recognise(coordinates, poms).items():
            published = Published(coordinates, pom.path)
            is_branch = coordinates.version.startswith("branch-")
            kind = published.is_pull_request, coordinates.is_snapshot, bool(stamp) and is_branch
            with suppress(FileNotFoundError):
                age = stamp or pom.path.stat().st_mtime_ns
                yield (*kind, age, pom.path), published
