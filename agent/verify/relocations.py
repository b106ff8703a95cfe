"""Relocation tables, and the types in them. A malformed table raises ValueError or IndexError."""

import mmap
import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from agent.verify.elf_format import Elf, Tag

MAX_PACKED_BYTES = 16 << 20


class Types(NamedTuple):
    """The relocation types of one machine."""

    plain: tuple[int, ...]  # all that Android's linker applies, apart from `tls`
    tls: tuple[int, ...]
    initial_exec: int  # among `tls`
    copy: int


TYPES = {  # by e_machine
    3: Types((1, 2, 6, 7, 8, 42), (14, 35, 36), 14, 5),
    40: Types((2, 21, 22, 23, 160), (17, 18, 19), 19, 20),
    62: Types((1, 2, 6, 7, 8, 10, 37), (16, 17, 18), 18, 5),
    183: Types((257, 1025, 1026, 1027, 1032), (1028, 1029, 1030, 1031), 1030, 1024),
    243: Types((2, 3, 5, 58), (7, 9, 11, 12), 11, 4),
}

_BY_INFO, _BY_OFFSET, _BY_ADDEND, _HAS_ADDEND = 1, 2, 4, 8
_LEB128 = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")
_BLOCK = 24 << 16  # a multiple of every entry size


class Table(NamedTuple):
    """Some relocations, by column, so that most work on them needs no Python loop."""

    addresses: Sequence[int]
    infos: Sequence[int]
    addends: Sequence[int] | None  # None: each is the word at its address


def split(info: int, elf: Elf) -> tuple[int, int]:
    """The index of a relocation's symbol, and its type."""
    return divmod(info, 1 << (32 if elf.bits == 64 else 8))


def words_in(data: bytes, elf: Elf) -> Sequence[int]:
    size = elf.bits // 8
    words = array("Q" if size == 8 else "I", data[: len(data) - len(data) % size])
    if sys.byteorder == "big":
        words.byteswap()
    return words


def tables(data: bytes | mmap.mmap, elf: Elf) -> Iterator[Table]:
    """All but the RELR tables, which name no symbol and leave each pointer in its place."""
    tags = elf.tags
    for tag, size_tag, read, has_addends in (
        (Tag.REL, Tag.RELSZ, _plain, False),
        (Tag.RELA, Tag.RELASZ, _plain, True),
        (Tag.JMPREL, Tag.PLTRELSZ, _plain, tags.get(Tag.PLTREL) == Tag.RELA),
        (Tag.ANDROID_REL, Tag.ANDROID_RELSZ, _packed, False),
        (Tag.ANDROID_RELA, Tag.ANDROID_RELASZ, _packed, True),
    ):
        if tags.get(tag) and (size := tags.get(size_tag)):
            start = elf.offset_of(tags[tag])
            if start is None or start + size > len(data):
                raise IndexError
            yield from read(data, range(start, start + size), elf, has_addends)


def _plain(data: bytes | mmap.mmap, place: range, elf: Elf, has_addends: bool) -> Iterator[Table]:
    step = 3 if has_addends else 2
    for offset in place[::_BLOCK]:
        words = words_in(data[offset : min(offset + _BLOCK, place.stop)], elf)
        yield Table(words[::step], words[1::step], words[2::step] if has_addends else None)


@lru_cache(maxsize=4096)
def _signed(encoded: bytes) -> int:
    value = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(encoded))
    return value - (1 << 7 * len(encoded)) if encoded[-1] & 0x40 else value


def _packed(data: bytes | mmap.mmap, place: range, elf: Elf, has_addends: bool) -> Iterator[Table]:
    """Android's APS2 format: LEB128 numbers, in groups that may share any of their fields."""
    if len(place) > MAX_PACKED_BYTES or data[place.start : place.start + 4] != b"APS2":
        raise ValueError
    take = (_signed(each[0]) for each in _LEB128.finditer(data[place.start + 4 : place.stop]))
    addresses, infos, addends = array("Q"), array("Q"), array("Q")
    mask = (1 << elf.bits) - 1
    try:
        total, address, addend = next(take), next(take), 0
        if total > elf.size // 4:  # a few bytes can claim any number
            raise ValueError
        while len(infos) < total:
            count, flags = next(take), next(take)
            step = next(take) if flags & _BY_OFFSET else None
            info = next(take) if flags & _BY_INFO else None
            if not flags & _HAS_ADDEND:
                addend = 0
            elif flags & _BY_ADDEND:
                addend += next(take)
            has_own_addend = flags & (_HAS_ADDEND | _BY_ADDEND) == _HAS_ADDEND
            for _ in range(min(count, total - len(infos))):
                address += next(take) if step is None else step
                addresses.append(address & mask)
                infos.append((next(take) if info is None else info) & mask)
                addend += next(take) if has_own_addend else 0
                addends.append(addend & mask)
    except StopIteration:
        raise ValueError from None
    yield Table(addresses, infos, addends if has_addends else None)
