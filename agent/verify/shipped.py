"""The native libraries inside an AAR or a desktop JAR, as a crash would name them. It blocks."""

import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent.files import BAD_ZIP, entry_digest
from agent.publish.facts import NativeLibrary
from agent.verify.elf_notes import build_id

_LIBRARY = re.compile(r"(jni|.+/native)/[^/]+/[^/]+\.(so(\.\d+)*|dylib|dll)")


def libraries_in(
    path: Path, known: Mapping[str, str] | None = None, *, hashes: bool = True
) -> tuple[NativeLibrary, ...]:
    """Hashing inflates a whole library, so `known` may give SHA-256s by entry.

    A file that is no readable zip has none; the gate says what is wrong with it.
    """
    found = []
    with suppress(*BAD_ZIP), zipfile.ZipFile(path) as archive:
        for name in sorted(set(filter(_LIBRARY.fullmatch, archive.namelist()))):
            sha256 = (known or {}).get(name) or (entry_digest(archive, name) if hashes else None)
            with archive.open(name) as file:
                found.append(NativeLibrary(name, sha256, build_id(file)))
    return tuple(found)
