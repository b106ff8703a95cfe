"""An AAR, read once into what the rules look at."""

import os
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from zipfile import ZipInfo

from agent.verify import manifest
from agent.verify.archive import (
    MAX_DOCUMENT,
    MAX_NESTING,
    Archive,
    ArchiveError,
    Budget,
    LimitError,
)
from agent.verify.elf import Elf, ElfError, check_magic, read_elf
from agent.verify.elf_format import ET_DYN
from agent.verify.java.classfile import MALFORMED, JavaClass, read_class
from agent.verify.offers import resources
from agent.verify.system import RETIRED_ABIS, TARGETS

MAX_CLASS_BYTES = 96 << 20
MAX_DOCUMENT_BYTES = 16 << 20
MAX_TOTAL_SYMBOLS = 1_500_000
MAX_LIBRARIES = 2000
MAX_NATIVE_METHODS = 100_000
MAX_API_BYTES = 192 << 20  # about a million members
MAX_RESOURCE_BYTES = 32 << 20  # past this, XML resources are compared as plain files
ORT_HEADER = "onnxruntime_c_api.h"
METADATA = "META-INF/com/android/build/gradle/aar-metadata.properties"

_JAR = re.compile(r"classes\.jar|libs/[^/]+\.jar")
_NATIVE = re.compile(r"jni/.+|prefab/.+\.so")
_DOCUMENT = re.compile(
    rf"AndroidManifest\.xml|proguard\.txt|prefab/(.+/)?(prefab|module|abi)\.json|.+/{ORT_HEADER}"
    rf"|{METADATA}"
)


@dataclass(eq=False)
class Library:
    """A file under jni/, or a shared library under prefab/."""

    origin: str  # the AAR's file name
    path: str
    size: int
    checksum: int
    file: Path | None = None
    elf: Elf | None = None
    error: ElfError | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def proper_name(self) -> str:
        """`libx.so`, also for a file that is called `libx.so.1` or `x.so`."""
        stem = re.sub(r"\.so(\W.*)?$", "", self.name.removeprefix("lib"))
        return f"lib{stem}.so"

    @property
    def abi(self) -> str:
        return self.path.partition("/")[2].rpartition("/")[0]

    @cached_property
    def jni_exports(self) -> set[str]:
        exports = self.elf.exports if self.elf else ()
        return {name for name in exports if name.startswith(("Java_", "JNI_OnLoad"))}

    @property
    def loadable(self) -> bool:
        """Whether the linker gets past its header."""
        elf, target = self.elf, TARGETS.get(self.abi)
        if elf is None or target is None:
            return False
        fits = (elf.bits, elf.machine) == (target.bits, target.machine)
        return fits and elf.type == ET_DYN and bool(elf.tags)


@dataclass
class Aar:
    name: str
    size: int
    entries: Counter[str] = field(default_factory=Counter)  # how often each name occurs
    documents: dict[str, bytes] = field(default_factory=dict)
    natives: dict[str, Library] = field(default_factory=dict)  # by path
    classes: dict[str, JavaClass] = field(default_factory=dict)
    bad_classes: list[tuple[str, str]] = field(default_factory=list)  # the JAR, and the entry
    checksums: dict[str, int] = field(default_factory=dict)  # of each entry
    java_resources: dict[str, int] = field(default_factory=dict)  # of what in the JARs is no class
    resources: dict[str, str] = field(default_factory=dict)  # a digest of each, by name

    @cached_property
    def manifest(self) -> manifest.Manifest:
        return manifest.parse_manifest(self.documents.get(manifest.NAME))

    @cached_property
    def folders(self) -> dict[str, dict[str, Library]]:
        """What looks like a library under jni/, by folder and then by file name."""
        folders: dict[str, dict[str, Library]] = {}
        for path, library in sorted(self.natives.items()):
            if path.startswith("jni/") and (library.elf or re.search(r"\.so(\.\d+)*$", path)):
                folders.setdefault(library.abi, {})[library.name] = library
        return folders

    @cached_property
    def abis(self) -> dict[str, dict[str, Library]]:
        return {abi: self.folders[abi] for abi in TARGETS if abi in self.folders}

    @property
    def misplaced(self) -> list[Library]:
        """The libraries in folders that never were an ABI."""
        folders = (v for k, v in self.folders.items() if k not in (*TARGETS, *RETIRED_ABIS))
        return [each for folder in folders for each in folder.values() if each.name.endswith(".so")]


def read_aar(path: Path, scratch: Path) -> Aar:
    """Check every entry and keep what matters. Libraries stay on disk, in `scratch`."""
    budget = Budget()
    with Archive.open(path, path.name, budget) as archive:
        names = Counter(entry.filename for entry in archive.entries)
        aar = Aar(path.name, path.stat().st_size, names)
        aar.checksums = {entry.filename: entry.CRC for entry in archive.entries}
        _Reader(aar, archive, budget, scratch).read()
    return aar


@dataclass
class _Reader:
    aar: Aar
    archive: Archive
    budget: Budget
    scratch: Path
    resource_bytes: int = 0

    def read(self) -> None:
        natives = [entry for entry in self.archive.entries if _NATIVE.fullmatch(entry.filename)]
        self._count(len(natives), MAX_LIBRARIES, "native files")
        natives.sort(key=lambda entry: -entry.file_size)
        # A pool of its own: shutting it down ensures that no thread still reads the archive.
        pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        try:
            # Inflating releases the GIL, so the libraries unpack while the classes are parsed.
            libraries = pool.map(self._unpack, natives)
            for entry in self.archive.entries:
                if not _NATIVE.fullmatch(entry.filename):
                    self._other(entry)
            for library in libraries:
                self._parse(library)
        finally:
            pool.shutdown(cancel_futures=True)

    def _count(self, amount: int, limit: int, what: str, *, in_bytes: bool = False) -> None:
        most = f"{limit >> 20} MiB of" if in_bytes else f"{limit:,}"
        self.budget.spend(self.aar.name, amount, limit, f"more than {most} {what}")

    def _unpack(self, entry: ZipInfo) -> Library:
        library = Library(self.aar.name, entry.filename, entry.file_size, entry.CRC)
        try:
            check_magic(next(self.archive.chunks(entry), b""))
            library.file = self._extract(self.archive, entry)
        except ElfError as error:
            library.error = error
            self._check(entry)
        return library

    def _parse(self, library: Library) -> None:
        self.aar.natives[library.path] = library
        if library.file is None:
            return
        try:
            library.elf = read_elf(library.file)
        except ElfError as error:
            library.error = error
            return
        symbols = len(library.elf.imports) + len(library.elf.exports)
        self._count(symbols, MAX_TOTAL_SYMBOLS, "dynamic symbols")

    def _other(self, entry: ZipInfo) -> None:
        name = entry.filename
        if _JAR.fullmatch(name):
            try:
                self._jar(self.archive, entry, depth=2)
            except ArchiveError as error:
                error.entry = name
                raise
        elif _DOCUMENT.fullmatch(name):
            self._count(entry.file_size, MAX_DOCUMENT_BYTES, "metadata", in_bytes=True)
            self.aar.documents[name] = self.archive.read(entry)
        elif name == "R.txt":
            text = self._resource_text(entry) or b""
            self.aar.resources |= resources.symbols_in(text.decode(errors="replace"))
        elif resources.FILE.fullmatch(name):
            self.aar.resources |= resources.resources_in(
                name, entry.CRC, self._resource_text(entry)
            )
        else:
            self._check(entry)

    def _resource_text(self, entry: ZipInfo) -> bytes | None:
        has_room = entry.file_size <= min(MAX_DOCUMENT, MAX_RESOURCE_BYTES - self.resource_bytes)
        if has_room and entry.filename.endswith((".xml", "R.txt")):
            self.resource_bytes += entry.file_size
            return self.archive.read(entry)
        self._check(entry)
        return None

    def _jar(self, parent: Archive, entry: ZipInfo, depth: int) -> None:
        if depth > MAX_NESTING:
            raise LimitError(self.aar.name, f"archives nested more than {MAX_NESTING} deep")
        if not entry.file_size:
            return
        with Archive.open(self._extract(parent, entry), entry.filename, self.budget) as jar:
            for member in jar.entries:
                name = member.filename
                if name.endswith(".jar"):
                    self._resource_jar(jar, member, depth + 1)
                if depth == 2 and name.endswith(".class") and not name.startswith("META-INF/"):
                    self._class(jar, member)
                elif depth == 2:
                    self.aar.java_resources.setdefault(name, member.CRC)

    def _resource_jar(self, jar: Archive, member: ZipInfo, depth: int) -> None:
        """A JAR inside a JAR is on no class path, so only the size limits apply to it."""
        try:
            self._jar(jar, member, depth)
        except LimitError:
            raise
        except ArchiveError:
            return

    def _class(self, jar: Archive, member: ZipInfo) -> None:
        self._count(member.file_size, MAX_CLASS_BYTES, "classes", in_bytes=True)
        try:
            java_class = read_class(jar.read(member), jar.name)
        except MALFORMED:
            self.aar.bad_classes.append((jar.name, member.filename))
            return
        self.aar.classes.setdefault(java_class.name, java_class)
        self._count(len(java_class.natives), MAX_NATIVE_METHODS, "native methods")
        outline = java_class.outline
        names = (*outline.members, *outline.supertypes, outline.outer or "")
        self._count(sum(len(name) + 100 for name in names), MAX_API_BYTES, "API", in_bytes=True)

    def _check(self, entry: ZipInfo) -> None:
        for _ in self.archive.chunks(entry):
            pass

    def _extract(self, archive: Archive, entry: ZipInfo) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
            file.writelines(archive.chunks(entry))
        return Path(file.name)
