"""The constants of the ELF format, and what is kept of a file once it is read."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

ET_DYN = 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR, PT_GNU_RELRO = 1, 2, 3, 4, 6, 0x6474E552
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_STRTAB, SHT_DYNAMIC, SHT_DYNSYM = 1, 3, 6, 11
SHF_ALLOC, SHF_EXECINSTR = 2, 4
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
SHN_ABS = 0xFFF1
VERSYM_HIDDEN = 0x8000
DF_TEXTREL, DF_1_GLOBAL = 4, 2


class Tag(IntEnum):
    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    RELAENT = 9
    SYMENT = 11
    SONAME = 14
    REL = 17
    RELSZ = 18
    RELENT = 19
    PLTREL = 20
    TEXTREL = 22
    JMPREL = 23
    FLAGS = 30
    RELR = 36
    ANDROID_REL = 0x6000000F
    ANDROID_RELSZ = 0x60000010
    ANDROID_RELA = 0x60000011
    ANDROID_RELASZ = 0x60000012
    ANDROID_RELR = 0x6FFFE000
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    align: int


class Section(NamedTuple):
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Import(NamedTuple):
    name: str
    version: str | None
    weak: bool
    relocated: bool  # the linker looks up only the symbols that a relocation uses


@dataclass
class Elf:
    bits: int
    machine: int
    type: int
    segments: tuple[Segment, ...]
    sections: tuple[Section, ...]  # empty when the table is absent or outside the file
    section_size_ok: bool
    section_names_index: int
    version: int
    segments_offset: int
    sections_offset: int
    size: int  # of the file
    tags: dict[int, int] = field(default_factory=dict)
    needed: tuple[str, ...] = ()
    soname: str | None = None
    imports: tuple[Import, ...] = ()
    exports: dict[str, tuple[str | None, ...]] = field(default_factory=dict)  # and their versions
    needed_versions: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by library
    defined_versions: frozenset[str] = frozenset()
    default_exports: set[str] = field(default_factory=set)  # what a request without a version finds
    version_formats: set[int] = field(default_factory=set)  # of the version records
    bloom_words: int | None = None  # of the GNU hash table
    relocation_types: set[int] = field(default_factory=set)
    initial_exec_tls: tuple[str, ...] = ()  # "" stands for a variable of its own
    api: int | None = None  # from the NDK's note

    @property
    def is_program(self) -> bool:
        return not self.soname and bool(self.segments_of(PT_INTERP))

    def offers(self, symbol: Import) -> bool:
        """A version that this library does not define at all is met by an unversioned export."""
        if symbol.version is None:
            return symbol.name in self.default_exports
        wanted = symbol.version if symbol.version in self.defined_versions else None
        return wanted in self.exports.get(symbol.name, ())

    def offset_of(self, address: int) -> int | None:
        """Where the byte that is loaded at this address lies in the file."""
        for load in self.segments:
            if load.type == PT_LOAD and load.address <= address < load.address + load.file_size:
                return address - load.address + load.offset
        return None

    def segments_of(self, kind: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == kind]

    def data_ranges(self) -> list[tuple[int, int]]:
        """Where string constants may be: not in code, symbol tables or debug information."""
        # 32-bit ARM compilers put short strings among the code that uses them.
        telling = SHF_ALLOC if self.machine == 40 else SHF_ALLOC | SHF_EXECINSTR
        places = [
            (section.offset, section.size)
            for section in self.sections
            if section.type == SHT_PROGBITS and section.flags & telling == SHF_ALLOC
        ]
        if not self.sections:
            places = [(load.offset, load.file_size) for load in self.segments_of(PT_LOAD)]
        ranges, covered = [], 0
        for offset, size in sorted(places):  # malformed sections may all cover the whole file
            if (start := max(offset, covered)) < (end := min(offset + size, self.size)):
                ranges.append((start, covered := end))
        return ranges
