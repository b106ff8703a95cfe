"""Matches the tables for `RegisterNatives` with the app's classes, which they do not name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from agent.verify.aar import Library
from agent.verify.java.classfile import JavaClass, Ref
from agent.verify.jni_tables import Entry, read_tables
from agent.verify.strings import class_names_in, seeming_classes_in, texts_in


class Misfit(NamedTuple):
    """An entry for which its class has no native method. One of them fails the whole table."""

    owner: str
    entry: Entry
    is_certain: bool  # otherwise it may be for a class that the library names and the app lacks


class Misnamed(NamedTuple):
    library: Library
    name: str  # what it has instead of the class's own
    is_certain: bool


class Registrations:
    """`exported` are the classes that have a native bound by its symbol. Such a one may pass
    itself to `RegisterNatives`, so the library need not have its name."""

    def __init__(
        self,
        libraries: Collection[Library],
        classes: Mapping[str, JavaClass],
        exported: Collection[str],
    ) -> None:
        self._classes, self._exported = classes, exported
        self._tables = [(each, table) for each in libraries for table in read_tables(each)]
        self._strangers = cache(self._find_strangers)
        self._declarers: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._namesakes: dict[str, set[str]] = defaultdict(set)
        for method in (each for java_class in classes.values() for each in java_class.natives):
            self._declarers[method.name, method.descriptor].append(method.owner)
            self._namesakes[method.name].add(method.owner)

    @cached_property
    def _named(self) -> set[str]:
        """The classes that a library could pass to `FindClass`."""
        classes = {name for name, each in self._classes.items() if each.natives}
        libraries = dict.fromkeys(library for library, _ in self._tables)
        return {name for library in libraries for name in class_names_in(library, classes)}

    def _find_strangers(self, library: Library) -> set[str]:
        """The classes that it names and the app lacks."""
        return seeming_classes_in(library) - self._classes.keys()

    def _is_at_hand(self, owner: str) -> bool:
        return owner in self._exported or owner in self._named

    def _owners(self, entry: Entry) -> list[str]:
        """Of several classes that it fits, those count that the library can get hold of."""
        owners = self._declarers.get(entry[:2], [])
        return [*filter(self._is_at_hand, owners)] or owners if owners[1:] else owners

    @cached_property
    def methods(self) -> set[Ref]:
        entries = (entry for _, table in self._tables for entry in table)
        return {Ref(owner, *entry[:2]) for entry in entries for owner in self._owners(entry)}

    @cached_property
    def misnamed(self) -> dict[str, Misnamed]:
        """The classes that have a table in a library which names only a class like them."""
        found = {}
        for library, table in self._tables:
            owners = {owner for entry in table for owner in self._owners(entry)}
            for owner in sorted(owners):
                if misnamed := self._name_meant_for(owner, library):
                    found[owner] = misnamed
        return found

    def _name_meant_for(self, owner: str, library: Library) -> Misnamed | None:
        if "$" in owner and (slashed := owner.replace("$", "/")) in self._strangers(library):
            return Misnamed(library, slashed, is_certain=True)
        if self._is_at_hand(owner):
            return None
        package, _, simple_name = owner.rpartition("/")
        # A shaded library puts a prefix before the name at run time.
        strangers = sorted(name for name in self._strangers(library) if not owner.endswith(name))
        for name in strangers:
            if name.endswith(f"/{simple_name}"):
                return Misnamed(library, name, is_certain=True)
        # Dots are right for `ClassLoader.loadClass`, and a neighbour may be an optional class.
        doubtful = [name for name in strangers if name.rpartition("/")[0] == package]
        dotted = owner.replace("/", ".")
        doubtful = [dotted] if package and texts_in([library], {f"{dotted}\0"}) else doubtful
        return Misnamed(library, doubtful[0], is_certain=False) if doubtful else None

    def too_few(self) -> Iterator[list[Ref]]:
        """Like methods of classes that each have a table, with fewer entries than methods."""
        entries = Counter(entry for _, table in self._tables for entry in table)
        with_table = {owners[0] for entry in entries if len(owners := self._owners(entry)) == 1}
        for entry, count in entries.items():
            if len(owners := sorted(with_table.intersection(self._owners(entry)))) > count:
                yield [Ref(owner, *entry[:2]) for owner in owners]

    def misfits(self) -> Iterator[Misfit]:
        for library, table in self._tables:
            owners = [set(self._owners(entry)) for entry in table]
            before, after = _latest(owners), _latest(owners[::-1])[::-1]
            for index, entry in enumerate(table):
                if entry.has_function and not owners[index]:
                    yield from self._misfit(library, entry, before[index], after[index])

    def _misfit(
        self, library: Library, entry: Entry, before: set[str], after: set[str]
    ) -> Iterator[Misfit]:
        """`before` and `after` are the classes of the nearest entries that do fit."""
        namesakes = self._namesakes[entry.name]
        likely = (
            before & after
            or namesakes & (before | after)
            or {*filter(self._is_at_hand, namesakes)}
            or before | after
        )
        if owner := min(likely - self.misnamed.keys(), default=None):
            yield Misfit(owner, entry, is_certain=not self._strangers(library))


def _latest(owners: list[set[str]]) -> list[set[str]]:
    """For each place, the last set up to it that is not empty."""
    latest: set[str] = set()
    return [latest := each or latest for each in owners]
