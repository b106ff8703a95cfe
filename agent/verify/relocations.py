"""The `r_info` words of relocation tables. A malformed table raises ValueError or IndexError."""

import mmap
import re
import sys
from array import array
from collections.abc import Iterator

MAX_PACKED_BYTES = 16 << 20

# By e_machine: the relocation types of thread-local storage, and the initial-exec one among them.
TLS: dict[int, tuple[tuple[int, ...], int]] = {
    3: ((14, 35, 36, 37, 41), 14),
    40: ((13, 17, 18, 19), 19),
    62: ((16, 17, 18, 36), 18),
    183: ((1028, 1029, 1030, 1031), 1030),
    243: ((7, 9, 11, 12), 11),
}

_BY_INFO, _BY_OFFSET, _BY_ADDEND, _HAS_ADDEND = 1, 2, 4, 8
_LEB128 = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")


def plain(
    data: bytes | mmap.mmap, start: int, size: int, wide: bool, addends: bool
) -> Iterator[int]:
    """Most entries repeat one word, so each block is reduced to a set without a Python loop."""
    if start + size > len(data):
        raise IndexError
    block = 24 << 16  # a multiple of every entry size
    for offset in range(start, start + size, block):
        words = array("Q" if wide else "I", data[offset : min(offset + block, start + size)])
        if sys.byteorder == "big":
            words.byteswap()
        yield from set(words[1 :: 3 if addends else 2])


def packed(data: bytes | mmap.mmap, start: int, size: int) -> Iterator[int]:
    """Android's APS2 format: LEB128 numbers, in groups that may share any of their fields."""
    if size > MAX_PACKED_BYTES or data[start : start + 4] != b"APS2":
        raise ValueError
    numbers = _LEB128.finditer(data[start + 4 : start + size])

    def take(wanted: int = True) -> bytes:
        if not wanted:
            return b""
        if match := next(numbers, None):
            return match[0]
        raise ValueError

    def number() -> int:
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(take()))

    remaining = number()
    take()  # the first offset
    while remaining > 0:
        count, flags = number(), number()
        remaining -= count
        take(flags & _BY_OFFSET)
        if flags & _BY_INFO:
            yield number()
        take(flags & _HAS_ADDEND and flags & _BY_ADDEND)
        own_offset, own_info = not flags & _BY_OFFSET, not flags & _BY_INFO
        own_addend = flags & _HAS_ADDEND and not flags & _BY_ADDEND
        for _ in range(count if own_offset or own_info or own_addend else 0):
            take(own_offset)
            if own_info:
                yield number()
            take(own_addend)
