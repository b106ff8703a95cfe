"""Classes, as the code that is compiled against them sees them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent.verify.java.classfile import (
    ACC_ABSTRACT,
    ACC_FINAL,
    ACC_INTERFACE,
    ACC_PUBLIC,
    ACC_STATIC,
    ACC_SYNTHETIC,
    VISIBLE,
    Outline,
)
from agent.verify.offers.difference import Difference

_OBJECT = "java/lang/Object"
# A class may stop overriding these, and still has them.
_INHERITED = {
    *("toString:()Ljava/lang/String;", "hashCode:()I", "equals:(Ljava/lang/Object;)Z"),
    *("finalize:()V", "clone:()Ljava/lang/Object;"),
}
_PRIMITIVES = {"B": "byte", "C": "char", "D": "double", "F": "float", "I": "int"}
_PRIMITIVES |= {"J": "long", "S": "short", "V": "void", "Z": "boolean"}
_DEEPEST = 64  # a malformed hierarchy may be a cycle, or endless


def api_of(classes: Mapping[str, Outline]) -> dict[str, Outline]:
    """The classes that apps can name, and those from which they inherit."""
    wanted, pending = set[str](), _Api(classes).exposed
    while pending:
        wanted |= pending
        pending = {each for name in pending for each in classes[name].supertypes if each in classes}
        pending -= wanted
    return {name: classes[name] for name in sorted(wanted)}


def compare(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Difference]:
    """Each is what `api_of` gave, perhaps after a trip through JSON."""
    before, after = (_Api({name: Outline(*each[name]) for name in each}) for each in (old, new))
    for name in after.exposed - before.exposed:
        yield Difference("added", "classes", _dotted(name))
    for name in before.exposed:
        if name in after.exposed:
            yield from _compare_class(name, before, after)
            yield from _compare_members(name, before, after)
        else:
            yield Difference("missing", "classes", _dotted(name))


@dataclass
class _Api:
    classes: Mapping[str, Outline]

    @cached_property
    def exposed(self) -> set[str]:
        return set(filter(self._is_exposed, self.classes))

    def _is_exposed(self, name: str) -> bool:
        for _ in range(_DEEPEST):
            outline = self.classes[name]
            if not outline.flags & VISIBLE or outline.flags & ACC_SYNTHETIC:
                return False
            if outline.outer not in self.classes:
                break
            name = outline.outer or ""
        return True

    def lineage(self, name: str, *, hidden_only: bool = False) -> list[str]:
        """The class and its supertypes, in the order in which members are looked up."""
        found = [name]
        for each in found:
            supertypes = self.classes[each].supertypes if each in self.classes else ()
            found += [
                one
                for one in supertypes[: 4 * _DEEPEST - len(found)]
                if one not in found and not (hidden_only and one in self.exposed)
            ]
        known = [each for each in found if each in self.classes]
        known.sort(key=lambda each: each != name and bool(self.classes[each].flags & ACC_INTERFACE))
        return known + [each for each in found if each not in self.classes]

    def supertypes(self, name: str) -> set[str]:
        named = (each for each in self.lineage(name)[1:] if each != _OBJECT)
        return {each for each in named if each in self.exposed or each not in self.classes}

    def members(self, name: str, *, own: bool = False) -> dict[str, tuple[int, str | None]]:
        """`own` leaves out what another exposed class answers for."""
        found: dict[str, tuple[int, str | None]] = {}
        for each in filter(self.classes.__contains__, self.lineage(name, hidden_only=own)):
            outline = self.classes[each]
            for key, member in outline.members.items():
                is_static_of_interface = (
                    outline.flags & ACC_INTERFACE and member[0] & ACC_STATIC and ":(" in key
                )
                if each == name or not (key.startswith("<init>") or is_static_of_interface):
                    found.setdefault(key, member)
        return found

    def has_constructor(self, name: str) -> bool:
        return any(key.startswith("<init>") for key in self.classes[name].members)


def _compare_class(name: str, before: _Api, after: _Api) -> Iterator[Difference]:
    old, new = before.classes[name].flags, after.classes[name].flags
    if (old ^ new) & ACC_INTERFACE:
        breaks = ["now an interface" if new & ACC_INTERFACE else "no longer an interface"]
    else:
        breaks = _restrictions(old, new, (ACC_FINAL | ACC_ABSTRACT) * before.has_constructor(name))
    had, has = before.supertypes(name), after.supertypes(name)
    breaks += [f"no longer a subtype of {_dotted(each)}" for each in sorted(had - has)]
    if breaks:
        yield Difference("missing", "classes", _dotted(name), ", ".join(breaks))
    if gains := [f"now a subtype of {_dotted(each)}" for each in sorted(has - had)]:
        yield Difference("changed", "classes", _dotted(name), ", ".join(gains))


def _compare_members(name: str, before: _Api, after: _Api) -> Iterator[Difference]:
    had, has = before.members(name), after.members(name)
    flags = before.classes[name].flags
    is_open = flags & ACC_INTERFACE or (before.has_constructor(name) and not flags & ACC_FINAL)
    own = after.members(name, own=True).keys()
    for key in own - had.keys() - _INHERITED:
        detail = "abstract" if has[key][0] & ACC_ABSTRACT else ""
        yield Difference("added", "members", _signature(name, key), detail)
    # One that it used to inherit counts too, if the class now declares it in a narrower form.
    for key in before.members(name, own=True).keys() | (own & had.keys()):
        if key in has and had[key] != has[key]:
            yield from _compare_member(name, key, had[key], has[key], is_open=bool(is_open))
        elif key not in has and (key not in _INHERITED or _is_public_clone(key, had[key][0])):
            yield Difference("missing", "members", _signature(name, key))


def _is_public_clone(key: str, flags: int) -> bool:
    return key.startswith("clone:") and bool(flags & ACC_PUBLIC)  # Object's is protected


def _compare_member(
    owner: str, key: str, old: tuple[int, str | None], new: tuple[int, str | None], *, is_open: bool
) -> Iterator[Difference]:
    if ":(" not in key:
        harmful = ACC_FINAL
    else:
        harmful = (ACC_FINAL | ACC_ABSTRACT) * (is_open and not old[0] & ACC_STATIC)
    breaks = _restrictions(old[0], new[0], harmful)
    if old[1] is not None and new[1] is None:
        breaks.append("no longer a constant")
    if breaks:
        yield Difference("missing", "members", _signature(owner, key), ", ".join(breaks))
    elif old[1] not in (None, new[1]):
        yield Difference("changed", "members", _signature(owner, key), f"{old[1]} -> {new[1]}")


def _restrictions(old: int, new: int, harmful: int) -> list[str]:
    gained, lost = new & ~old, old & ~new
    tests = {
        "no longer public": lost & ACC_PUBLIC,
        "no longer static": lost & ACC_STATIC,
        "now static": gained & ACC_STATIC,
        "now final": gained & harmful & ACC_FINAL,
        "now abstract": gained & harmful & ACC_ABSTRACT,
    }
    return [words for words, holds in tests.items() if holds]


def _dotted(name: str) -> str:
    return name.replace("/", ".")


def _signature(owner: str, key: str) -> str:
    """As in `t.Store.get(int, java.lang.String): byte[]`."""
    name, _, descriptor = key.partition(":")
    types = [
        (_PRIMITIVES.get(kind) or _dotted(kind[1:-1])) + "[]" * len(dimensions)
        for dimensions, kind in re.findall(r"(\[{0,255})(L[^;]{0,2000};|[BCDFIJSVZ])", descriptor)
    ]
    *parameters, result = types or [descriptor]
    call = f"({', '.join(parameters)})" if descriptor.startswith("(") else ""
    if name == "<init>":
        return f"new {_dotted(owner)}{call}"
    return f"{_dotted(owner)}.{name}{call}: {result}"
