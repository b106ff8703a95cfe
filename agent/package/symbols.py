"""The names of Android resources: R.txt, and the class R.

The numbers are the app's to choose. It makes each library's R from that library's R.txt, so ours
is only for the compilers, and its fields are no constants that they could inline.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

_KEYWORDS = re.findall(
    r"\w+",
    """_ abstract assert boolean break byte case catch char class const continue default do double
    else enum extends false final finally float for goto if implements import instanceof int
    interface long native new null package private protected public return short static strictfp
    super switch synchronized this throw throws transient true try void volatile while""",
)


@dataclass
class Symbols:
    names: set[tuple[str, str]] = field(default_factory=set)  # each with its type
    styleables: dict[str, list[str]] = field(default_factory=dict)  # with their attributes

    def add(self, kind: str, name: str) -> None:
        self.names.add((kind, _field(name)))

    def add_styleable(self, name: str, attributes: list[str]) -> None:
        known = self.styleables.get(_field(name), [])
        self.styleables[_field(name)] = list(dict.fromkeys([*known, *map(_field, attributes)]))

    def update(self, other: Self) -> None:
        self.names |= other.names
        for name, attributes in other.styleables.items():
            self.add_styleable(name, attributes)

    @classmethod
    def parse(cls, text: str) -> Self:
        symbols, styleable = cls(), ""
        for array, kind, name in re.findall(r"(?m)^int(\[\])? (\w+) (\w+)", text):
            if array:
                symbols.add_styleable(styleable := name, [])
            elif kind != "styleable":
                symbols.add(kind, name)
            elif name.startswith(f"{styleable}_"):
                symbols.add_styleable(styleable, [name.removeprefix(f"{styleable}_")])
        return symbols

    def _rows(self) -> Iterator[tuple[str, str, str, str]]:
        yield from (("int", kind, name, "0x0") for kind, name in sorted(self.names))
        for name, attributes in sorted(self.styleables.items()):
            yield "int[]", "styleable", name, f"{{ {', '.join(['0x0'] * len(attributes))} }}"
            for index, attribute in enumerate(attributes):
                yield "int", "styleable", f"{name}_{attribute}", str(index)

    def listing(self) -> bytes:
        return "".join(f"{' '.join(row)}\n" for row in self._rows()).encode()

    def java(self, package: str) -> bytes:
        fields: dict[str, dict[str, str]] = defaultdict(dict)
        for java_type, kind, name, _ in self._rows():
            if name.isidentifier() and name not in _KEYWORDS:  # a flag may be called `long`
                fields[kind][name] = f"public static {java_type} {name};\n"
        classes = (
            f"public static final class {kind} {{\n{''.join(lines.values())}}}\n"
            for kind, lines in fields.items()
        )
        return f"package {package};\npublic final class R {{\n{''.join(classes)}}}\n".encode()


def _field(name: str) -> str:
    return re.sub(r"[.:-]", "_", name)
