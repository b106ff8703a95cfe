"""The API level that annotations promise for a method or a class."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from agent.verify.java.classfile import MALFORMED, Attributes, ClassFile

ANY_LEVEL = 10_000
_WITH_LEVEL = ("/RequiresApi;", "/TargetApi;")
_LINT_CHECKS = {"NewApi", "all"}  # with which @SuppressLint says the same, but names no level


def promised_level(file: ClassFile, attributes: Attributes) -> int:
    """The lowest API level on which the annotated code is meant to run; 0 if nothing says."""
    levels = [0]
    for name in ("RuntimeInvisibleAnnotations", "RuntimeVisibleAnnotations"):
        with suppress(*MALFORMED, RecursionError):
            for kind, values in _Reader(file, file.body(name, attributes)).annotations():
                if kind.endswith(_WITH_LEVEL):
                    levels += (value for value in values if isinstance(value, int))
                elif kind.endswith("/SuppressLint;") and not _LINT_CHECKS.isdisjoint(values):
                    levels.append(ANY_LEVEL)
    return max(levels)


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
