"""Compares a class that javac made without `-parameters` with one that it made with them.

The names go into the constant pool, and so move the entries after them. Those that instructions
name come first and stay, so the code itself is compared byte for byte.
"""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import Any

_ATTRIBUTE = b"MethodParameters"
_TEXT, _WIDE = 1, (5, 6)
# A pool entry's fields by its tag. Each H is the index of another entry.
_FIELDS = {3: "4s", 4: "4s", 5: "8s", 6: "8s", 15: "1sH", 17: "2sH", 18: "2sH"}
_FIELDS |= dict.fromkeys((7, 8, 16, 19, 20), "H") | dict.fromkeys((9, 10, 11, 12), "HH")


def adds_only_parameter_names(earlier: bytes, later: bytes) -> bool:
    try:
        old, new = _Class(earlier), _Class(later)
    except (struct.error, LookupError, RecursionError):
        return False
    return (
        len(old.names) < len(new.names)
        and old.shape == new.shape
        and old.texts | {_ATTRIBUTE, *new.names} == new.texts
    )


class _Class:
    """`shape` has all but the parameters' names. Of an attribute, that is its size and its code."""

    def __init__(self, data: bytes) -> None:
        self._stream = BytesIO(data)
        self.names: list[object] = []
        version, count = self._read("8sH")
        self._pool = dict(self._entries(count))
        self.texts = {fields[0] for tag, fields in self._pool.values() if tag == _TEXT}
        constants = [self._value(i) for i, (tag, _) in self._pool.items() if tag != _TEXT]
        flags, *types = self._read("HHH")
        types += self._read(f"{self._number()}H")
        members = [[self._member() for _ in range(self._number())] for _ in ("fields", "methods")]
        head = version, flags, [self._value(index) for index in types if index]
        self.shape = head, constants, members, list(self._attributes())

    def _read(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f">{layout}", self._stream.read(struct.calcsize(f">{layout}")))

    def _number(self) -> int:
        return int(self._read("H")[0])

    def _entries(self, count: int) -> Iterator[tuple[int, tuple[int, tuple[Any, ...]]]]:
        index = 1
        while index < count:
            (tag,) = self._read("B")
            yield index, (tag, self._read(f"{self._number()}s" if tag == _TEXT else _FIELDS[tag]))
            index += 2 if tag in _WIDE else 1

    def _value(self, index: int) -> object:
        tag, fields = self._pool[index]
        if tag == _TEXT:
            return fields[0]
        return tag, [self._value(each) if isinstance(each, int) else each for each in fields]

    def _member(self) -> object:
        flags, name, descriptor = self._read("HHH")
        return flags, self._value(name), self._value(descriptor), list(self._attributes())

    def _attributes(self) -> Iterator[object]:
        for _ in range(self._number()):
            index, size = self._read("HI")
            name, body = self._value(index), self._read(f"{size}s")[0]
            if name == _ATTRIBUTE:
                self.names += (self._value(n) for n, _ in struct.iter_unpack(">HH", body[1:]) if n)
            elif name == b"ConstantValue":
                yield name, self._value(int.from_bytes(body))
            else:
                yield name, size, body[: 8 + int.from_bytes(body[4:8])] if name == b"Code" else b""
