"""Reads the class file format, as far as the gate needs it."""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

ACC_PRIVATE, ACC_STATIC, ACC_FINAL, ACC_NATIVE = 0x2, 0x8, 0x10, 0x100
ACC_PUBLIC, ACC_PROTECTED, ACC_INTERFACE, ACC_ABSTRACT = 0x1, 0x4, 0x200, 0x400
ACC_SYNTHETIC = 0x1000
VISIBLE = ACC_PUBLIC | ACC_PROTECTED
_TO_CALLERS = VISIBLE | ACC_STATIC | ACC_FINAL | ACC_INTERFACE | ACC_ABSTRACT | ACC_SYNTHETIC
_UTF8, _INTEGER, _FLOAT, _LONG, _DOUBLE, _CLASS, _STRING = 1, 3, 4, 5, 6, 7, 8
_MEMBERS, _METHOD_HANDLE, _INVOKE_DYNAMIC = (9, 10, 11), 15, 18
_NUMBERS = {_INTEGER: ">i", _FLOAT: ">f", _LONG: ">q", _DOUBLE: ">d"}
_WITH_DEFAULTS = "ILkotlin/jvm/internal/DefaultConstructorMarker;)V"
_LONGEST_CONSTANT = 60
_MOST_NAMES = 16 << 20
_SIZES = {3: 5, 4: 5, 5: 9, 6: 9, 7: 3, 8: 3, 9: 5, 10: 5, 11: 5, 12: 5}
_SIZES |= {15: 4, 16: 3, 17: 5, 18: 5, 19: 3, 20: 3}
# What follows an instruction that names a member or a class; `ldc` alone takes a single byte.
_OPERAND = re.compile(rb"(?=((?<=[\x13\xb2-\xbb\xbd\xc0\xc1])..|(?<=\x12).))", re.DOTALL)
# What reading malformed bytes raises, here and wherever the pool is consulted later.
MALFORMED = (struct.error, IndexError, KeyError, ValueError)


class Ref(NamedTuple):
    """A method or a field, or with no name the class itself."""

    owner: str
    name: str = ""
    descriptor: str = ""

    def __str__(self) -> str:
        return f"{self.owner.replace('/', '.')}.{self.name}".removesuffix(".")


Attributes = dict[str, tuple[int, int]]  # where each lies in the file, and its size


class Handler(NamedTuple):
    start: int
    end: int
    target: int
    catches: str | None  # None: anything


class Member(NamedTuple):
    ref: Ref
    flags: int
    attributes: Attributes


class Outline(NamedTuple):
    """What other packages see of a class."""

    flags: int  # as its source has them, which for a nested class the file's own are not
    outer: str | None
    supertypes: Sequence[str]
    members: Mapping[str, tuple[int, str | None]]  # flags and constant, by `name:descriptor`


@dataclass(frozen=True, slots=True)
class JavaClass:
    """What is kept of every class. The few that matter are parsed again from `data`."""

    name: str
    parent: str | None
    jar: str
    natives: tuple[Ref, ...]
    data: bytes
    outline: Outline


def read_class(data: bytes, jar: str) -> JavaClass:
    """Raises one of `MALFORMED` for what is no well-formed class file."""
    parsed = ClassFile(data)
    natives = tuple(ref for ref, method in parsed.methods.items() if method.flags & ACC_NATIVE)
    return JavaClass(parsed.name, parsed.parent, jar, natives, data, parsed.outline())


class ClassFile:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"\xca\xfe\xba\xbe"):
            raise ValueError
        self.data = data
        self._pool = pool = [0]
        self._texts: dict[int, str] = {}
        self._operands: dict[Ref, set[bytes]] = {}
        count, at = self._u2(8), 10
        while len(pool) < count:
            pool.append(at)
            tag = data[at]
            at += 3 + (data[at + 1] << 8 | data[at + 2]) if tag == _UTF8 else _SIZES[tag]
            if tag in (_LONG, _DOUBLE):
                pool.append(0)
        self.name = self.class_name(self._u2(at + 2))
        self.parent = self.class_name(self._u2(at + 4)) if self._u2(at + 4) else None
        self.flags = self._u2(at)
        self._header = at
        self._at = at + 8 + 2 * self._u2(at + 6)
        self.fields = {member.ref: member for member in self._members()}
        self.methods = {member.ref: member for member in self._members()}
        self.attributes = self._attributes()

    def _u2(self, at: int) -> int:
        return self.data[at] << 8 | self.data[at + 1]

    def _members(self) -> Iterator[Member]:
        count = self._u2(self._at)
        self._at += 2
        for _ in range(count):
            flags, name, descriptor = struct.unpack_from(">3H", self.data, self._at)
            self._at += 6
            ref = Ref(self.name, self.text(name), self.text(descriptor))
            yield Member(ref, flags, self._attributes())

    def _attributes(self) -> Attributes:
        attributes, at = {}, self._at + 2
        for _ in range(self._u2(self._at)):
            key, size = struct.unpack_from(">HI", self.data, at)
            attributes[self.text(key)] = (at + 6, size)
            at += 6 + size
        self._at = at
        return attributes

    def body(self, name: str, attributes: Attributes) -> bytes:
        """An attribute's bytes; empty if it is absent."""
        start, size = attributes.get(name, (0, 0))
        return self.data[start : start + size]

    @property
    def source_file(self) -> str | None:
        with suppress(*MALFORMED):
            return self.text(self._u2(self.attributes["SourceFile"][0]))
        return None

    def outline(self) -> Outline:
        at = self._header
        interfaces = (self._u2(at + 8 + 2 * each) for each in range(self._u2(at + 6)))
        supertypes = [*filter(None, [self.parent]), *map(self.class_name, interfaces)]
        declared = self.fields | self.methods
        # The pool lets a small file name one long text very often.
        length = sum(len(ref.name) + len(ref.descriptor) for ref in declared)
        if length + sum(map(len, supertypes)) > _MOST_NAMES:
            raise ValueError
        members = {
            f"{ref.name}:{ref.descriptor}": (member.flags & _TO_CALLERS, self._spelled(member))
            for ref, member in declared.items()
            if member.flags & VISIBLE
            and (not member.flags & ACC_SYNTHETIC or self._fills_in_defaults(ref))
            and ref.name != "<clinit>"
        }
        flags, outer = self._nesting() or (self.flags, None)
        return Outline(flags & _TO_CALLERS, outer, supertypes, dict(sorted(members.items())))

    def _fills_in_defaults(self, ref: Ref) -> bool:
        """Kotlin code that leaves out an argument calls such a synthetic method."""
        if not (ref.name == "<init>" and ref.descriptor.endswith(_WITH_DEFAULTS)):
            return ref.name.endswith("$default")
        # Private constructors get one of the same form, for their class's own use.
        full = ref._replace(descriptor=ref.descriptor.removesuffix(_WITH_DEFAULTS) + ")V")
        return full in self.methods and bool(self.methods[full].flags & VISIBLE)

    def _nesting(self) -> tuple[int, str | None] | None:
        """A nested class's flags and its outer class. A local or anonymous one has neither."""
        table = self.body("InnerClasses", self.attributes)[2:]
        for inner, outer, _, flags in struct.iter_unpack(">4H", table):
            if self.class_name(inner) == self.name:
                return (flags, self.class_name(outer)) if outer else (0, None)
        return None

    def _spelled(self, member: Member) -> str | None:
        """A constant's value, for people to read and for comparing."""
        if not (place := member.attributes.get("ConstantValue")):
            return None
        at = self._pool[index := self._u2(place[0])]
        if layout := _NUMBERS.get(self.data[at]):
            return repr(struct.unpack_from(layout, self.data, at + 1)[0])
        if len(text := ascii(self.constant(index))) <= _LONGEST_CONSTANT:
            return text
        return f"{text[:_LONGEST_CONSTANT]}... ({zlib.crc32(text.encode()):08x})"

    def text(self, index: int) -> str:
        if index not in self._texts:
            at = self._pool[index]
            if self.data[at] != _UTF8:
                raise ValueError
            raw = self.data[at + 3 : at + 3 + self._u2(at + 1)]
            self._texts[index] = raw.decode() if raw.isascii() else _modified_utf8(raw)
        return self._texts[index]

    def class_name(self, index: int) -> str:
        return self.text(self._u2(self._pool[index] + 1))

    def constant(self, index: int) -> str | int | Ref | None:
        """A string, an int or a class; None for any other kind."""
        at = self._pool[index]
        if self.data[at] == _INTEGER:
            return int.from_bytes(self.data[at + 1 : at + 5], signed=True)
        if self.data[at] == _CLASS:
            return Ref(self.class_name(index))
        return self.text(self._u2(at + 1)) if self.data[at] == _STRING else None

    def ref(self, index: int, *, dynamic: bool = False) -> Ref:
        at = self._pool[index]
        signature = self._pool[self._u2(at + 3)]
        owner = "" if dynamic else self.class_name(self._u2(at + 1))
        return Ref(owner, self.text(self._u2(signature + 1)), self.text(self._u2(signature + 3)))

    def lambda_bodies(self, index: int) -> list[Ref]:
        """The methods that the object made by this `invokedynamic` will call."""
        arguments = self._bootstrap_arguments[self._u2(self._pool[index] + 1)]
        handles = (at for each in arguments if self.data[at := self._pool[each]] == _METHOD_HANDLE)
        return [self.ref(self._u2(at + 2)) for at in handles]

    def lambda_type(self, index: int) -> Ref:
        result = self.ref(index, dynamic=True).descriptor.rpartition(")")[2]
        return Ref(result.removeprefix("L").removesuffix(";"))

    @cached_property
    def _bootstrap_arguments(self) -> list[tuple[int, ...]]:
        table, at, found = self.body("BootstrapMethods", self.attributes), 2, []
        while at < len(table):
            count = int.from_bytes(table[at + 2 : at + 4])
            found.append(struct.unpack_from(f">{count}H", table, at + 4))
            at += 4 + 2 * count
        return found

    @cached_property
    def references(self) -> list[tuple[int, Ref]]:
        """The classes and members that code can name, each with its operand."""
        found = []
        for index, at in enumerate(self._pool):
            tag = self.data[at]
            try:
                if tag in _MEMBERS:
                    found.append((index, self.ref(index)))
                elif tag == _CLASS:
                    found.append((index, Ref(self.class_name(index))))
                elif tag == _INVOKE_DYNAMIC:
                    refs = (self.lambda_type(index), *self.lambda_bodies(index))
                    found += ((index, ref) for ref in refs)
            except MALFORMED:
                continue
        return found

    def users_of(self, operands: Iterable[int]) -> list[Ref]:
        """The methods whose bytes hold an instruction with one of these, or what looks like one."""
        wanted = {index.to_bytes(2) for index in operands}
        wanted |= {operand[1:] for operand in wanted if not operand[0]}
        return [
            ref
            for ref, method in (self.methods.items() if wanted else ())
            if not wanted.isdisjoint(self._operands_in(method))
        ]

    def _operands_in(self, method: Member) -> set[bytes]:
        if method.ref not in self._operands:
            code = self.body("Code", method.attributes)
            self._operands[method.ref] = set(_OPERAND.findall(code))
        return self._operands[method.ref]

    def initial_value(self, field: Member) -> str | int | Ref | None:
        place = field.attributes.get("ConstantValue")
        return self.constant(self._u2(place[0])) if place else None

    def code(self, method: Member) -> tuple[bytes, list[Handler]]:
        if "Code" not in method.attributes:
            return b"", []
        start = method.attributes["Code"][0] + 8
        end = start + int.from_bytes(self.data[start - 4 : start])
        table = self.data[end + 2 : end + 2 + 8 * self._u2(end)]
        handlers = [
            Handler(first, last, target, self.class_name(kind) if kind else None)
            for first, last, target, kind in struct.iter_unpack(">4H", table)
        ]
        return self.data[start:end], handlers


def _modified_utf8(raw: bytes) -> str:
    units = raw.replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
