"""Gathers what a Gradle build has left. All of it blocks."""

import hashlib
import mmap
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath

from agent.package.archive import write_zip
from agent.recipes.gradle.report import Report
from agent.verify.elf import ElfError, parse_elf
from agent.verify.elf_format import PT_LOAD

_LIBRARY = re.compile(r"jni/([^/]+/[^/]+\.so)")
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.DOTALL)
_PACKAGE = re.compile(rb"^(?:\xef\xbb\xbf)?\s*package\s+([\w.`\x80-\xff]+)", re.MULTILINE)
_HEADER = 64  # of an ELF file, which says where the sections are


def sources_jar(report: Report, source: Path, path: Path) -> Path:
    """What the variant's compilers read, by package. Kotlin's folders need not follow those."""
    entries: dict[str, Path] = {}
    for file in sorted(report.sources):
        is_r_class = file.name == "R.java" and file.is_relative_to(report.build_dir)
        if file.suffix not in (".java", ".kt") or is_r_class:
            continue
        declared = _PACKAGE.search(_COMMENT.sub(b"", file.read_bytes()))
        package = declared[1].decode(errors="replace").replace("`", "") if declared else ""
        name = PurePosixPath(*package.split("."), file.name)
        if str(name) in entries:  # as Kotlin's `expect` and `actual` often are
            name = PurePosixPath(str(file).removeprefix(str(source.resolve())).lstrip("/"))
        entries[str(name)] = file
    write_zip(path, entries)
    return path


def unstripped_libraries(aar: Path, build_dir: Path) -> dict[str, Path]:
    """For each `abi/name` of the AAR, the largest file in the build folder with the same code.

    Each plugin release keeps them somewhere else, beside those of other variants and commits.
    """
    left = sorted(build_dir.rglob("*.so"), key=lambda path: -path.lstat().st_size)
    found = {}
    with (
        suppress(zipfile.BadZipFile, zlib.error),
        zipfile.ZipFile(aar) as archive,
    ):  # the gate tells
        for entry in filter(None, map(_LIBRARY.fullmatch, archive.namelist())):
            wanted = _loaded_digest(archive.read(entry[0]))
            named = (path for path in left if path.parts[-2:] == (*entry[1].split("/"),))
            same = (path for path in named if _loaded_digest_of(path) == wanted)
            if wanted and (twin := next(same, None)):
                found[entry[1]] = twin
    return found


def _loaded_digest_of(path: Path) -> bytes | None:
    """With its debug information a library can have gigabytes, so it is not read whole."""
    if not (path.is_file() and path.stat().st_size):
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _loaded_digest(data)


def _loaded_digest(library: bytes | mmap.mmap) -> bytes | None:
    """Of the bytes that a device maps, which stripping leaves as they are."""
    try:
        segments = parse_elf(library).segments_of(PT_LOAD)
    except ElfError:
        return None
    digest = hashlib.sha256()
    for each in segments:
        digest.update(library[max(each.offset, _HEADER) : each.offset + each.file_size])
    return digest.digest()
