"""Reads what Android's linker reads of an ELF file, and never trusts an offset or a count."""

import mmap
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from agent.errors import AgentError
from agent.verify import elf_format as fmt
from agent.verify import relocations
from agent.verify.elf_format import Elf, Import, Section, Segment, Tag

__all__ = ["Elf", "ElfError", "LfsPointerError", "check_magic", "parse_elf", "read_elf"]

MAGIC = b"\x7fELF"
LFS_POINTER = b"version https://git-lfs."
MAX_SYMBOLS = 500_000
MAX_NAME_BYTES = 64 << 20  # names may overlap, so a small file can spell out a great deal
MAX_RECORDS = 20_000  # dynamic tags, version records and notes together


class ElfError(AgentError):
    """Not a readable ELF file. The message continues a sentence that starts with its name."""


class LfsPointerError(ElfError):
    """What Git checks out in place of a large file when LFS is not set up."""


def check_magic(head: bytes) -> None:
    """Refuse a file by its first 64 bytes or more."""
    if head.startswith(LFS_POINTER):
        raise LfsPointerError("has bad ELF magic: it is a Git LFS pointer, not the library itself")
    if len(head) < 64:
        raise ElfError(f"is too small to be an ELF executable: only found {len(head)} bytes")
    if not head.startswith(MAGIC):
        raise ElfError(f"has bad ELF magic: {head[:4].hex()}")
    if head[4] not in (1, 2):
        raise ElfError(f"has bad ELF class: {head[4]}")
    if head[5] != 1:
        raise ElfError(f"not little-endian: {head[5]}")


def read_elf(path: Path, *, symbols: bool = True) -> Elf:
    """Most of the time goes to the `symbols`."""
    with path.open("rb") as file:
        check_magic(file.read(64))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return parse_elf(data, symbols=symbols)


def parse_elf(data: bytes | mmap.mmap, *, symbols: bool = True) -> Elf:
    check_magic(data[:64])
    try:
        return _Reader(data).read(symbols)
    except (struct.error, OverflowError, IndexError, ValueError):
        raise ElfError("is corrupt: one of its tables lies outside the file") from None


class _Reader:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        self.wide = data[4] == 2
        self.name_bytes = self.records = 0
        self.elf = self._headers()
        self.loads = self.elf.segments_of(fmt.PT_LOAD)

    def read(self, symbols: bool) -> Elf:
        elf = self.elf
        if not self.loads:
            raise ElfError("has no loadable segments")
        if any(load.offset + load.file_size > len(self.data) for load in self.loads):
            raise ElfError("is truncated: a segment ends beyond the end of the file")
        elf.api = self._android_api()
        entries = list(self._dynamic())
        elf.tags = dict(entries)
        if entries:
            if Tag.STRTAB not in elf.tags or Tag.SYMTAB not in elf.tags:
                raise ElfError("has an empty/missing DT_STRTAB or DT_SYMTAB")
            self.strings = self._at(Tag.STRTAB)
            elf.needed = tuple(self._name(value) for tag, value in entries if tag == Tag.NEEDED)
            elf.soname = self._name(elf.tags[Tag.SONAME]) if Tag.SONAME in elf.tags else None
            if Tag.GNU_HASH in elf.tags:
                elf.bloom_words = self._unpack("8xI", self._at(Tag.GNU_HASH))[0]
            if symbols:
                self._symbols()
        return elf

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        """`N` in a layout is a word of the file's width."""
        return struct.unpack_from(self._layout(layout), self.data, offset)

    def _layout(self, layout: str) -> str:
        return "<" + layout.replace("N", "Q" if self.wide else "I")

    def _record(self, layout: str, offset: int) -> tuple[int, ...]:
        self.records += 1
        if self.records > MAX_RECORDS:
            raise ElfError("is corrupt: its dynamic tags, versions or notes do not end")
        return self._unpack(layout, offset)

    def _slice(self, offset: int, size: int) -> bytes:
        if offset + size > len(self.data):
            raise IndexError
        return self.data[offset : offset + size]

    def _at(self, tag: Tag) -> int:
        if (offset := self.elf.offset_of(self.elf.tags[tag])) is None:
            raise ElfError(f"is corrupt: DT_{tag.name} points outside its segments")
        return offset

    def _name(self, index: int) -> str:
        start = self.strings + index
        end = self.data.find(b"\0", start)
        if end < 0:
            raise IndexError
        self.name_bytes += end - start
        if self.name_bytes > MAX_NAME_BYTES:
            raise ElfError(f"has more than {MAX_NAME_BYTES >> 20} MiB of symbol names")
        # Interned, as every ABI repeats the same names.
        return sys.intern(self.data[start:end].decode(errors="replace"))

    def _headers(self) -> Elf:
        kind, machine, version, phoff, shoff, phnum, shentsize, shnum, shstrndx = self._unpack(
            "HHI8xQQ8xHHHH" if self.wide else "HHI4xII8xHHHH", 16
        )
        if phnum > 1024:
            raise ElfError(f"has invalid e_phnum: {phnum}")
        segments = []
        for index in range(phnum):
            if self.wide:
                segments.append(Segment(*self._unpack("IIQQ8xQQQ", phoff + 56 * index)))
            else:
                first, *place, flags, align = self._unpack("III4xIIII", phoff + 32 * index)
                segments.append(Segment._make((first, flags, *place, align)))
        size = 64 if self.wide else 40
        if not shoff or shoff + size * shnum > len(self.data):
            shnum = 0
        sections = [Section(*self._unpack("4xINNNNI", shoff + size * i)) for i in range(shnum)]
        return Elf(
            bits=64 if self.wide else 32,
            machine=machine,
            type=kind,
            segments=tuple(segments),
            sections=tuple(sections),
            section_size_ok=shentsize == size,
            section_names_index=shstrndx,
            version=version,
            segments_offset=phoff,
            sections_offset=shoff,
            size=len(self.data),
        )

    def _dynamic(self) -> Iterator[tuple[int, int]]:
        for segment in self.elf.segments_of(fmt.PT_DYNAMIC)[:1]:
            end = segment.offset + segment.file_size
            for offset in range(segment.offset, end, 16 if self.wide else 8):
                tag, value = self._record("NN", offset)
                if not tag:
                    return
                yield tag, value

    def _android_api(self) -> int | None:
        for segment in self.elf.segments_of(fmt.PT_NOTE):
            offset, end = segment.offset, min(segment.offset + segment.file_size, len(self.data))
            while offset + 24 <= end:
                name_size, size, kind = self._record("III", offset)
                if kind == 1 and self.data[offset + 12 : offset + 20] == b"Android\0":
                    return self._unpack("I", offset + 20)[0]
                offset += 12 + (name_size + 3 & ~3) + (size + 3 & ~3)
        return None

    def _symbol_count(self) -> int:
        tags = self.elf.tags
        for section in self.elf.sections:
            if section.type == fmt.SHT_DYNSYM and section.address == tags[Tag.SYMTAB]:
                return section.size // (24 if self.wide else 16)
        if Tag.HASH in tags:
            return self._unpack("II", self._at(Tag.HASH))[1]
        if Tag.GNU_HASH not in tags:
            return 0
        # A GNU hash table states no count: follow its last chain to the end.
        table = self._at(Tag.GNU_HASH)
        buckets, first, bloom_words = self._unpack("III", table)
        table += 16 + bloom_words * self.elf.bits // 8
        last = max(self._unpack(f"{min(buckets, MAX_SYMBOLS)}I", table), default=0)
        if last < first:
            return first
        chains = table + 4 * (buckets - first)
        while last <= MAX_SYMBOLS and not self._unpack("I", chains + 4 * last)[0] & 1:
            last += 1
        return last + 1

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, ...]]:
        """Linked records whose last field leads to the next, each preceded by its own offset."""
        while True:
            *fields, step = self._record(layout, offset)
            yield offset, *fields
            if not step:
                return
            offset += step

    def _versions(self) -> dict[int, str]:
        elf, names = self.elf, {}
        if Tag.VERDEF in elf.tags:
            for at, form, index, aux in self._chain("H2xH6xII", self._at(Tag.VERDEF)):
                elf.version_formats.add(form)
                if index > 1:  # the first names the file itself
                    names[index] = self._name(self._unpack("I", at + aux)[0])
        elf.defined_versions = frozenset(names.values())
        if Tag.VERNEED in elf.tags:
            for at, form, file, aux in self._chain("H2xIII", self._at(Tag.VERNEED)):
                elf.version_formats.add(form)
                wanted = {i: self._name(name) for _, i, name in self._chain("6xHII", at + aux)}
                elf.needed_versions[self._name(file)] = tuple(wanted.values())
                names |= wanted
        return names

    def _relocated_symbols(self) -> tuple[set[int], set[int]]:
        """The symbols that relocations use, and those of them that are initial-exec TLS."""
        types = relocations.TYPES.get(self.elf.machine)
        relocated, initial_exec = set(), set()
        for table in relocations.tables(self.data, self.elf):
            for info in set(table.infos):  # most entries repeat one word
                index, kind = relocations.split(info, self.elf)
                if kind:
                    self.elf.relocation_types.add(kind)
                    relocated.add(index)
                    if types and kind == types.initial_exec:
                        initial_exec.add(index)
        return relocated, initial_exec

    def _symbols(self) -> None:
        elf, count = self.elf, self._symbol_count()
        if count > MAX_SYMBOLS:
            raise ElfError(f"has more than {MAX_SYMBOLS:,} dynamic symbols")
        relocated, initial_exec = self._relocated_symbols()
        versions = self._versions()
        version_of = (0,) * count
        if Tag.VERSYM in elf.tags:
            version_of = self._unpack(f"{count}H", self._at(Tag.VERSYM))
        layout = struct.Struct("<IBxH16x" if self.wide else "<I8xBxH")
        table = self._slice(self._at(Tag.SYMTAB), count * layout.size)
        imports, tls_names = [], set()
        for index, (name_at, info, section) in enumerate(layout.iter_unpack(table)):
            binding = info >> 4
            name = self._name(name_at) if binding != fmt.STB_LOCAL else ""
            if index in initial_exec:
                tls_names.add("" if section else name)
            version = versions.get(version_of[index] & ~fmt.VERSYM_HIDDEN)
            # Android's linker finds no definition of another binding, such as GNU's "unique".
            if name and not (section and binding in (fmt.STB_GLOBAL, fmt.STB_WEAK)):
                imports.append(Import(name, version, binding == fmt.STB_WEAK, index in relocated))
            elif name and not (section == fmt.SHN_ABS and name == version):
                known = elf.exports.get(name, ())
                if version not in known:
                    elf.exports[name] = (*known, version)
                if not version_of[index] & fmt.VERSYM_HIDDEN:
                    elf.default_exports.add(name)
        elf.imports, elf.initial_exec_tls = tuple(imports), tuple(sorted(tls_names))
