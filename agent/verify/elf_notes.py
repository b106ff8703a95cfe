"""What an ELF file says of itself: its build id, where its code is, and what compiled it.

These read a few places of a stream, so that the build id of a library in a zip file costs only
its first bytes. Whatever is no readable ELF file has none. They block.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from agent.verify.elf import ElfError, check_magic
from agent.verify.elf_format import PT_NOTE

_NT_GNU_BUILD_ID = 3
_SHF_EXECINSTR = 4
_MOST_READ = 1 << 20  # of one table, note segment or section
_MALFORMED = (ElfError, struct.error, IndexError, OverflowError, ValueError)


def build_id(file: IO[bytes]) -> str | None:
    """In lower-case hex, as a tombstone prints it."""
    with suppress(*_MALFORMED):
        head = _head(file)
        table, count = _fields(head, "32xQ16xH", "28xI12xH")
        layout = "<I4xQ16xQ8xQ" if _is_wide(head) else "<II8xI8xI"
        for kind, offset, size, align in _records(file, table, count, layout):
            notes = _notes(_read(file, offset, size), align) if kind == PT_NOTE else ()
            for owner, note_type, content in notes:
                if (owner, note_type) == (b"GNU\0", _NT_GNU_BUILD_ID):
                    return content.hex() or None
    return None


def comments(file: IO[bytes]) -> list[str]:
    """The lines of `.comment`, where compilers and linkers leave their versions."""
    with suppress(*_MALFORMED):
        head = _head(file)
        table, count, names_index = _fields(head, "40xQ12xHH", "32xI12xHH")
        layout = "<I20xQQ24x" if _is_wide(head) else "<I12xII16x"
        sections = _records(file, table, count, layout)
        names = _read(file, *sections[names_index][1:])
        for name, offset, size in sections:
            if names.startswith(b".comment\0", name):
                lines = _read(file, offset, size).split(b"\0")
                return [line.decode(errors="replace") for line in lines if line]
    return []


def code_ranges(file: IO[bytes]) -> list[range]:
    """The addresses of the executable sections, which a debug file lists too."""
    with suppress(*_MALFORMED):
        head = _head(file)
        table, count = _fields(head, "40xQ12xH", "32xI12xH")
        sections = _records(file, table, count, "<8xQQ8xQ24x" if _is_wide(head) else "<8xII4xI16x")
        return [range(at, at + size) for flags, at, size in sections if flags & _SHF_EXECINSTR]
    return []


def _head(file: IO[bytes]) -> bytes:
    check_magic(head := _read(file, 0, 64))
    return head


def _is_wide(head: bytes) -> bool:
    return head[4] == 2


def _fields(head: bytes, wide: str, narrow: str) -> tuple[int, ...]:
    return struct.unpack_from("<" + (wide if _is_wide(head) else narrow), head)


def _records(file: IO[bytes], offset: int, count: int, layout: str) -> list[tuple[int, ...]]:
    return list(struct.iter_unpack(layout, _read(file, offset, count * struct.calcsize(layout))))


def _read(file: IO[bytes], offset: int, size: int) -> bytes:
    if offset >> 40:  # a file system refuses such a seek with the error of a broken disk
        raise ValueError
    file.seek(offset)
    return file.read(min(size, _MOST_READ))


def _notes(data: bytes, align: int) -> Iterator[tuple[bytes, int, bytes]]:
    """Each note's owner, type and content."""
    padding, offset = 7 if align == 8 else 3, 0
    while offset + 12 <= len(data):
        owner_size, size, kind = struct.unpack_from("<III", data, offset)
        start = offset + 12 + owner_size + padding & ~padding
        if start + size <= len(data):
            yield data[offset + 12 : offset + 12 + owner_size], kind, data[start : start + size]
        offset = start + size + padding & ~padding
