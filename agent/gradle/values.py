"""What scripts compute with. Strings, numbers, lists and maps are Python's own."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

MISSING: Any = object()
Value = Any


@dataclass(frozen=True)
class Unknown:
    """What only running the build would tell. Whatever is made from it is unknown too."""

    why: str
    likely: Value = MISSING  # as on a machine with no special variables; only ever a placeholder


@dataclass(frozen=True)
class Doubt:
    """Marks what a script does under a condition that is unknown."""

    why: str
    is_likely: bool = True

    def taint(self, new: Value, old: Value = MISSING) -> Unknown:
        return Unknown(self.why, likely(new if self.is_likely else old))


@dataclass(frozen=True)
class File:
    path: str  # from the top of the source

    def __truediv__(self, name: object) -> "File":
        if isinstance(name, File):
            return name
        # As text a File is absolute, with a mark for the top, which no real path holds.
        _, mark, rest = str(name).replace("\\", "/").rpartition(TOP)
        return File(posixpath.normpath(f"./{rest}" if mark else posixpath.join(self.path, rest)))

    def __str__(self) -> str:
        return TOP if self.path == "." else f"{TOP}/{self.path}"

    @property
    def is_inside(self) -> bool:
        return self.path.split("/")[0] not in ("", "..")


TOP = "/<source>"


@dataclass
class Arguments:
    values: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)
    closure: "Closure | None" = None
    type: str = ""

    @property
    def first(self) -> Value:
        return self.values[0] if self.values else None


class Closure:
    """The interpreter's functions and blocks."""

    def __call__(self, *values: Value, delegate: Value = MISSING) -> Value:
        raise NotImplementedError


@dataclass
class Builtin(Closure):
    function: Callable[..., Value]

    def __call__(self, *values: Value, delegate: Value = MISSING) -> Value:
        return lift(self.function, *values)


class Host:
    """An object of Gradle's. Each method answers `MISSING` for a name that it does not have."""

    def find(self, name: str) -> Value:
        """For a bare name in a block that configures this object."""
        return self.get(name)

    def get(self, name: str) -> Value:
        return MISSING

    def set(self, name: str, value: Value, *, adds: bool = False) -> Value:
        return MISSING

    def call(self, name: str, arguments: Arguments) -> Value:
        return MISSING

    def settled(self) -> Value:
        """What it stands for where a plain value is wanted."""
        return self


def settle(value: Value) -> Value:
    return value.settled() if isinstance(value, Host) else value


def likely(value: Value) -> Value:
    return value.likely if isinstance(value, Unknown) else value


def lift(function: Callable[..., Value], *values: Value) -> Value:
    """Applies a function to values that may be unknown, or of a kind that it does not take."""
    plain = [settle(value) for value in values]
    unknown = next((value for value in plain if isinstance(value, Unknown)), None)
    operands = [likely(value) for value in plain]
    if unknown and any(value is MISSING for value in operands):
        return Unknown(unknown.why)
    try:
        result = function(*operands)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        return Unknown(unknown.why if unknown else "an expression could not be worked out")
    if isinstance(result, str | list) and len(result) > 100_000:
        return Unknown("a value is too long")
    return Unknown(unknown.why, likely(result)) if unknown else result


def text_of(value: Value) -> str:
    """As a script would put it into a string. Raises `TypeError` for what has no known text."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, str | int | float | File):
        return str(value)
    if isinstance(value, dict) and "module" in value:  # a library of a version catalog
        return ":".join(filter(None, (value["module"], value.get("version"))))
    raise TypeError


def flatten(value: Value) -> Iterator[Value]:
    """The members of lists within lists. Those of an unknown list are unknown."""
    value = settle(value)
    if isinstance(value, list):
        for member in value:
            yield from flatten(member)
    elif isinstance(value, Unknown) and isinstance(value.likely, list):
        members = [Unknown(value.why, likely(member)) for member in flatten(value.likely)]
        yield from members or [Unknown(value.why)]
    else:
        yield value
