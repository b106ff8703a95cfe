"""When a repository already has a publication, although some of its bytes are not ours.

Two things differ between builds of one release. Its provenance names the versions of the tools.
And aar-agent 0.1 wrote a POM without the commit, and called each debug file `libx.so.debug`.
In both cases the repository keeps what it has.
"""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from agent.files import BAD_ZIP, entry_digest
from agent.publish.cyclonedx import read_bom
from agent.publish.layout import PROVENANCE, File, Publication
from agent.publish.pom import commit_in, without_commit


class Standing(Enum):
    """What a repository has under the name of one of our files."""

    ABSENT = auto()
    IDENTICAL = auto()
    EQUIVALENT = auto()  # other bytes, which stay; our checksums and signature would not fit them


def may_differ(file: File) -> bool:
    return file.is_pom or file.is_symbols or file.is_description


def to_compare(publication: Publication) -> list[File]:
    """Descriptions come last, since the file that they describe explains a conflict better."""
    return sorted(publication.in_order(), key=lambda file: file.is_description)


def are_equivalent(ours: File, theirs: Path) -> bool:
    """For two files whose bytes differ. Blocks."""
    if ours.is_pom:
        one, other = ours.path.read_bytes(), theirs.read_bytes()
        return without_commit(one) == other or without_commit(other) == one
    with suppress(*BAD_ZIP):
        if ours.is_symbols:
            return _debug_files(ours.path) == _debug_files(theirs)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if ours.is_description and ours.extension == "json":
            return _described(ours, ours.path) == _described(ours, theirs)
    return False


def _described(file: File, path: Path) -> object:
    """What the document is about. The provenance's subjects include the POM, and so the commit."""
    if file.classifier == PROVENANCE:
        return json.loads(path.read_bytes())["subject"]
    summary = read_bom(path.read_bytes())
    return summary.commit, summary.libraries


def _debug_files(path: Path) -> dict[str, str]:
    with zipfile.ZipFile(path) as archive:
        return {n.removesuffix(".debug"): entry_digest(archive, n) for n in archive.namelist()}


def other_commit(ours: File, theirs: Path) -> str | None:
    """The commit that their POM names, unless ours names it too. Blocks."""
    commit = commit_in(theirs.read_bytes()) if ours.is_pom else None
    return commit if commit and commit != commit_in(ours.path.read_bytes()) else None


def to_write(publication: Publication, standings: Mapping[File, Standing]) -> list[File]:
    """The files that the repository is to have with exactly our bytes, the POM last.

    A publication in its earlier form gains no provenance, whose hashes would not be its own.
    """
    kept = {file for file, standing in standings.items() if standing is Standing.EQUIVALENT}
    if not all(file.is_description for file in kept):
        absent = (file for file in standings if standings[file] is Standing.ABSENT)
        kept.update(file for file in absent if file.is_description)
    names = {publication.name(file) + ending for file in kept for ending in ("", ".asc")}
    return [file for file in publication.in_order() if publication.name(file) not in names]


def as_held(publication: Publication, standings: Mapping[File, Standing]) -> Publication:
    """With only the files that the repository has once `to_write` is written."""
    written = to_write(publication, standings)
    held = (f for f in publication.files if f in written or standings[f] is not Standing.ABSENT)
    return replace(publication, files=tuple(held))
