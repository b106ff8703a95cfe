"""A library's debug file, out of the zip that was published with it. All of it blocks."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from agent.files import BAD_ZIP
from agent.trace.catalogue import Match
from agent.verify.elf_notes import build_id


@dataclass(frozen=True)
class DebugFile:
    match: Match
    name: str  # in the zip
    size: int
    stream: IO[bytes]  # stays readable if the publication is pruned; the receiver closes it


def open_debug_file(matches: Sequence[Match]) -> DebugFile | None:
    """From the first of the matches that has one.

    A pull request can give its library any build id, so it never stands in for another version.
    """
    trusted = [each for each in matches if not each.published.is_pull_request]
    return next(filter(None, map(_open, trusted or matches)), None)


def _open(match: Match) -> DebugFile | None:
    library = match.library
    assert library
    name = f"{library.abi}/{library.name}"
    with suppress(FileNotFoundError, *BAD_ZIP), zipfile.ZipFile(match.published.symbols) as archive:
        for entry in archive.infolist():
            if entry.filename in (name, f"{name}.debug"):  # the latter from aar-agent 0.1
                with archive.open(entry) as head:
                    if build_id(head) != library.build_id:
                        return None
                return DebugFile(match, name, entry.file_size, archive.open(entry))
    return None
