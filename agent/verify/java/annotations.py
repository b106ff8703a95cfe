"""The API level that annotations promise for a method or a class."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from agent.verify.java.classfile import MALFORMED, Attributes, ClassFile

ANY_LEVEL = 10_000
_LINT_CHECKS = {"NewApi", "all"}


class Promise(NamedTuple):
    required: int = 0  # no older device is meant to run the code
    vouched_for: int = 0  # its author has said that the API up to this level is used safely


def promise_in(file: ClassFile, attributes: Attributes) -> Promise:
    required = vouched_for = 0
    for name in ("RuntimeInvisibleAnnotations", "RuntimeVisibleAnnotations"):
        with suppress(*MALFORMED, RecursionError):
            for kind, values in _Reader(file, file.body(name, attributes)).annotations():
                level = max((each for each in values if isinstance(each, int)), default=0)
                if kind.endswith("/RequiresApi;"):
                    required = level
                elif kind.endswith("/TargetApi;"):
                    vouched_for = max(vouched_for, level)
                elif kind.endswith("/SuppressLint;") and not _LINT_CHECKS.isdisjoint(values):
                    vouched_for = ANY_LEVEL
    return Promise(required, max(required, vouched_for))


class _Reader:
    def __init__(self, file: ClassFile, data: bytes) -> None:
        self.file, self.data, self.at = file, data, 0

    def annotations(self) -> Iterator[tuple[str, list[object]]]:
        """Each one's type, and the ints and strings among its values."""
        for _ in range(self._take("H") if self.data else 0):
            yield self._annotation()

    def _take(self, layout: str) -> int:
        (number,) = struct.unpack_from(f">{layout}", self.data, self.at)
        self.at += struct.calcsize(layout)
        return int(number)

    def _annotation(self) -> tuple[str, list[object]]:
        kind, values = self.file.text(self._take("H")), []
        for _ in range(self._take("H")):
            self._take("H")  # the element's name
            values += self._values()
        return kind, values

    def _values(self) -> list[object]:
        match chr(self._take("B")):
            case "I":
                return [self.file.constant(self._take("H"))]
            case "s":
                return [self.file.text(self._take("H"))]
            case "[":
                return [value for _ in range(self._take("H")) for value in self._values()]
            case "@":
                self._annotation()
            case "e":
                self._take("I")
            case _:
                self._take("H")
        return []
