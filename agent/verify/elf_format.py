"""The constants of the ELF format, and what is kept of a file once it is read."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

ET_DYN = 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_GNU_RELRO = 1, 2, 3, 4, 0x6474E552
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_STRTAB, SHT_DYNAMIC, SHT_DYNSYM = 1, 3, 6, 11
SHF_ALLOC, SHF_EXECINSTR = 2, 4
STB_LOCAL, STB_WEAK = 0, 2
SHN_ABS = 0xFFF1


class Tag(IntEnum):
    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    SONAME = 14
    REL = 17
    RELSZ = 18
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
    tags: dict[int, int] = field(default_factory=dict)
    needed: tuple[str, ...] = ()
    soname: str | None = None
    imports: tuple[Import, ...] = ()
    exports: dict[str, tuple[str | None, ...]] = field(default_factory=dict)  # and their versions
    needed_versions: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by library
    uses_tls: bool = False
    initial_exec_tls: tuple[str, ...] = ()  # "" stands for a variable of its own
    api: int | None = None  # from the NDK's note

    @property
    def is_program(self) -> bool:
        return not self.soname and bool(self.segments_of(PT_INTERP))

    def segments_of(self, kind: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == kind]

    def data_ranges(self) -> list[tuple[int, int]]:
        """Where string constants may be: not in code, symbol tables or debug information."""
        ranges = [
            (section.offset, section.offset + section.size)
            for section in self.sections
            if section.type == SHT_PROGBITS
            and section.flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC
        ]
        if self.sections and self.machine != 40:
            return ranges
        # 32-bit ARM compilers put short strings among the code that uses them.
        code = [(s.offset, s.offset + s.size) for s in self.sections if s.flags & SHF_EXECINSTR]
        loads = [(s.offset, s.offset + s.file_size) for s in self.segments_of(PT_LOAD)]
        return ranges + code if self.sections else loads
