"""Finds the arrays of `JNINativeMethod` that a library has for `RegisterNatives`.

An entry is three pointers in a row: to a name, to a descriptor and to a function. They are read
as the linker would leave them after loading the library at address 0.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from itertools import compress, count
from typing import NamedTuple

from agent.verify import elf_format as fmt
from agent.verify import relocations
from agent.verify.aar import Library
from agent.verify.elf_format import Elf, Tag

MAX_ENTRIES = 200_000
# Looser than a descriptor, so that a mistyped one is found too.
_DESCRIPTOR = re.compile(rb"\([\w/$;.\[\x80-\xff]{0,4000}+\)[\w/$;.\[\x80-\xff]{0,1000}+\0")
_NAME = re.compile(rb"[\w$\x80-\xff-]{1,1000}+\0")
_ELSEWHERE = -1  # the address of a symbol that another library defines


class Entry(NamedTuple):
    name: str
    descriptor: str
    has_function: bool  # without one, it may be filled in later, or be meant for `GetMethodID`


def read_tables(library: Library) -> list[list[Entry]]:
    """Arrays that follow each other without a gap come back as one."""
    if library.elf is None or library.file is None:
        return []
    with (
        library.file.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return _Image(data, library.elf).tables()


class _Image:
    def __init__(self, data: mmap.mmap, elf: Elf) -> None:
        self.data, self.elf = data, elf
        self.word = elf.bits // 8
        self.relocated: dict[int, int] = {}

    def tables(self) -> list[list[Entry]]:
        if not (descriptors := dict(self._descriptors())):
            return []
        self._relocate()
        tables: list[list[Entry]] = []
        previous = None
        for slot in sorted(self._slots_holding(descriptors))[:MAX_ENTRIES]:
            if name := self._name_at(self._pointer(slot - self.word)):
                if previous != slot - 3 * self.word:
                    tables.append([])
                has_function = self._is_function(self._pointer(slot + self.word))
                tables[-1].append(Entry(name, descriptors[self._pointer(slot)], has_function))
                previous = slot
        return tables

    def _descriptors(self) -> Iterator[tuple[int, str]]:
        loads = self.elf.segments_of(fmt.PT_LOAD)
        for start, end in self.elf.data_ranges():
            load = next((s for s in loads if s.offset <= start < s.offset + s.file_size), None)
            if load is None:
                continue
            for match in _DESCRIPTOR.finditer(self.data, start, end):
                address = match.start() - load.offset + load.address
                text = match[0][:-1].decode(errors="replace")
                yield address, text
                if self.data[match.start() - 1] == ord("!"):  # the old mark of a fast native
                    yield address - 1, text

    def _relocate(self) -> None:
        first_with_symbol = 1 << (32 if self.word == 8 else 8)
        for addresses, infos, addends in relocations.tables(self.data, self.elf):
            self.relocated.update(zip(addresses, addends or (), strict=False))
            for address, info in zip(addresses, infos, strict=False):
                if info >= first_with_symbol:
                    value = self._symbol_value(info // first_with_symbol)
                    self.relocated[address] = (
                        value + self._pointer(address) if value else _ELSEWHERE
                    )

    def _symbol_value(self, index: int) -> int:
        size = 24 if self.word == 8 else 16
        return self._stored(self.elf.tags[Tag.SYMTAB] + index * size + self.word)

    def _stored(self, address: int) -> int:
        offset = self.elf.offset_of(address)
        if offset is None or offset + self.word > len(self.data):
            return 0
        return int(struct.unpack_from("<Q" if self.word == 8 else "<I", self.data, offset)[0])

    def _pointer(self, address: int) -> int:
        return self.relocated[address] if address in self.relocated else self._stored(address)

    def _slots_holding(self, wanted: dict[int, str]) -> set[int]:
        """REL and RELR relocations leave the value in the file, and RELA ones carry it."""
        slots = set(compress(self.relocated, map(wanted.__contains__, self.relocated.values())))
        for load in self.elf.segments_of(fmt.PT_LOAD):
            if load.flags & fmt.PF_W:
                skipped = -load.address % self.word
                stored = self.data[load.offset + skipped : load.offset + load.file_size]
                holds = map(wanted.__contains__, relocations.words_in(stored, self.elf))
                slots.update(compress(count(load.address + skipped, self.word), holds))
        return {slot for slot in slots if self._pointer(slot) in wanted}

    def _name_at(self, address: int) -> str | None:
        offset = self.elf.offset_of(address)
        match = _NAME.match(self.data, offset) if offset else None
        return match[0][:-1].decode(errors="replace") if match else None

    def _is_function(self, address: int) -> bool:
        code = (each for each in self.elf.sections if each.flags & fmt.SHF_EXECINSTR)
        return address == _ELSEWHERE or any(0 <= address - s.address < s.size for s in code)
