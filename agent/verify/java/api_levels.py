"""The API level of Android's classes and members, from an SDK's `api-versions.xml`."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from agent.errors import UsageError
from agent.verify.java.classfile import Ref

PATTERN = "platforms/*/data/api-versions.xml"
_CLASS = re.compile(rb"""<class\s(?:[^>]*?\s)?name=["']([^"']+)""")
_OBJECT = "java/lang/Object"
# A JDK has these, so code compiles against them. Other packages of javax may be a library's.
_OF_THE_JDK = re.compile(
    r"java/|javax/(swing|imageio|management|naming|sound|script|tools|lang|print|rmi|smartcardio)/"
)
_ANY_DESCRIPTOR = ("java/lang/invoke/MethodHandle", "java/lang/invoke/VarHandle")


class _Class(NamedTuple):
    since: int
    supertypes: dict[str, int]
    members: dict[str, int]  # a field by its name, a method by its name and descriptor


def _major(text: str) -> int | None:
    match = re.search(r"\d+", text)
    return int(match[0]) if match else None


def find_table(sdk: Path) -> Path | None:
    """That of the newest platform."""
    tables = sorted(sdk.glob(PATTERN))
    return max(tables, key=lambda path: _major(path.parts[-3]) or 0, default=None)


class ApiLevels:
    """Only the classes that are asked for are parsed: the file has 5 MB and 100,000 elements."""

    def __init__(self, table: Path) -> None:
        self._table = table
        try:
            self._text = table.read_bytes()
        except OSError as error:
            raise self._unusable(error.strerror) from None
        starts = [(m[1].decode(errors="replace"), m.start()) for m in _CLASS.finditer(self._text)]
        if not starts or (end := self._text.rfind(b"</api>")) < 0:
            raise self._unusable("it lists no classes, or is cut short")
        self._places = {
            name: slice(at, to) for (name, at), (_, to) in pairwise([*starts, ("", end)])
        }
        self._classes: dict[str, _Class] = {}
        self.ancestry = cache(self._find_ancestry)
        levels = set(re.findall(rb"since=.(\d{1,3})\D", self._text))
        # A platform's table knows that level, even if the level added nothing to it.
        self.newest = max([*map(int, levels), _major(table.parts[-3]) or 1])

    def _unusable(self, reason: object) -> UsageError:
        return UsageError(f"cannot use {self._table}: {reason}; install that SDK platform again")

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def level_of(self, ref: Ref) -> int | None:
        """One past `newest` for what Android lacks, and None for what is none of its business."""
        if ref.owner not in self:
            return self.newest + 1 if _OF_THE_JDK.match(ref.owner) else None
        since = self._class(ref.owner).since
        if not ref.name or ref.owner in _ANY_DESCRIPTOR:
            return since
        return max(since, self.member_level(ref) or self.newest + 1)

    def member_level(self, ref: Ref) -> int | None:
        """The first level at which the class declares or inherits it."""
        key = ref.name + ref.descriptor if ref.descriptor.startswith("(") else ref.name
        owners = {ref.owner: 1} if ref.name == "<init>" else self.ancestry(ref.owner)
        levels = ((self._class(name).members.get(key), since) for name, since in owners.items())
        return min((max(level, since) for level, since in levels if level), default=None)

    def _find_ancestry(self, name: str) -> dict[str, int]:
        """A class and its supertypes, each with the level from which it has been one."""
        found: dict[str, int] = {}
        pending = [(_OBJECT, 1), (name, 1)]
        while pending:
            each, since = pending.pop()
            if each in self and since < found.get(each, since + 1):
                found[each] = since
                supertypes = self._class(each).supertypes.items()
                pending += ((other, max(since, level)) for other, level in supertypes)
        return found

    def _class(self, name: str) -> _Class:
        if name not in self._classes:
            try:
                element = ElementTree.fromstring(b"<a>%b</a>" % self._text[self._places[name]])[0]
            except (ElementTree.ParseError, IndexError) as error:
                raise self._unusable(f"its entry for {name} is broken ({error})") from None
            since = _major(element.get("since", "")) or 1

            def children(*tags: str) -> Iterator[tuple[str, int]]:
                for child in (each for each in element if each.tag in tags):
                    yield child.get("name", ""), _major(child.get("since", "")) or since

            supertypes, members = children("extends", "implements"), children("method", "field")
            self._classes[name] = _Class(since, dict(supertypes), dict(members))
        return self._classes[name]
