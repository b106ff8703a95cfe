"""When a repository already has a publication, although some of its bytes are not ours.

Two things differ between builds of one release. Its provenance names the versions of the tools.
And aar-agent 0.1 wrote a POM without the commit, called each debug file `libx.so.debug`, and made
slightly other archives. In both cases a repository that has the whole release keeps what it has.
"""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from agent.errors import PublishError
from agent.files import BAD_ZIP, entry_digest
from agent.publish.cyclonedx import read_bom
from agent.publish.earlier_archives import is_earlier_form
from agent.publish.layout import PROVENANCE, File, Publication
from agent.publish.pom import commit_in, without_commit


class Standing(Enum):
    """What a repository has under the name of one of our files."""

    ABSENT = auto()
    IDENTICAL = auto()
    EQUIVALENT = auto()  # other bytes, which stay; our checksums and signature would not fit them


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
        if ours.extension in ("aar", "jar"):
            return is_earlier_form(theirs, ours.path) or is_earlier_form(ours.path, theirs)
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


def conflict(
    publication: Publication, file: File, where: object, pom: bytes | None
) -> PublishError:
    """`pom` is the one that the repository has. Blocks."""
    ours, theirs = commit_in(publication.pom.path.read_bytes()), commit_in(pom or b"")
    what = publication.name(file)
    if file.is_pom and theirs and theirs != ours:
        what += f" names the commit {theirs[:10]}"
    if publication.stamp:
        advice = "A snapshot's files are never overwritten; build again for a new timestamp."
    else:
        advice = "A release is never overwritten; tag a new version."
    if pom and ours and not theirs:
        advice += (
            " Its POM names no commit, so aar-agent 0.1 may have published it. Not every release "
            "of 0.1 is recognised when its commit is built again; see docs/tracing.md."
        )
    return PublishError(
        f"{publication.coordinates} is already in {where} with different content ({what}). {advice}"
    )


def is_whole(standings: Mapping[File, Standing]) -> bool:
    """The POM is written last, so without it an upload was cut off."""
    return any(file.is_pom and standings[file] is not Standing.ABSENT for file in standings)


def to_replace(standings: Mapping[File, Standing]) -> list[File]:
    """The JSON files that a cut-off upload left with other bytes, and then their signatures.

    A signature does not show which bytes it is of, so each one of a JSON file is among them.
    """
    stale = ("json", Standing.EQUIVALENT), ("json.asc", Standing.IDENTICAL)
    found = [
        file for kind in stale for file in standings if (file.extension, standings[file]) == kind
    ]
    return [] if is_whole(standings) else found


def to_write(publication: Publication, standings: Mapping[File, Standing]) -> list[File]:
    """The files that the repository is to have with exactly our bytes, the POM last.

    A publication in its earlier form gains no provenance, whose hashes would not be its own. Nor
    does a whole one gain the debug symbols that 0.1 did not publish for a desktop JAR.
    """
    kept = {file for file, standing in standings.items() if standing is Standing.EQUIVALENT}
    if not all(file.is_description for file in kept):
        absent = (file for file in standings if standings[file] is Standing.ABSENT)
        whole = is_whole(standings)
        kept.update(file for file in absent if file.is_description or (whole and file.is_symbols))
    names = {publication.name(file) + ending for file in kept for ending in ("", ".asc")}
    return [file for file in publication.in_order() if publication.name(file) not in names]


def as_held(publication: Publication, standings: Mapping[File, Standing]) -> Publication:
    """With only the files that the repository has once `to_write` is written."""
    written = to_write(publication, standings)
    held = (f for f in publication.files if f in written or standings[f] is not Standing.ABSENT)
    return replace(publication, files=tuple(held))
