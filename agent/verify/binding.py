"""Binds `native` methods as the runtime does: by exported symbol, or by `RegisterNatives`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from agent.verify.aar import Library
from agent.verify.app import App
from agent.verify.java.classfile import Ref
from agent.verify.java.jni import jni_names
from agent.verify.jni_tables import Entry, read_tables
from agent.verify.strings import class_names_in, namesakes_in, texts_in


class Cause(Enum):
    ABSENT = auto()
    MANGLED = auto()  # its function is exported under a C++ name
    MISMATCH = auto()  # a table has its name with another descriptor
    BUILT_AT_RUN_TIME = auto()  # no table has it, but the strings for one are there
    HIDDEN = auto()  # nothing of its class is bound, and there is a JNI_OnLoad that might do it


class Unbound(NamedTuple):
    method: Ref
    cause: Cause
    entry: Entry | None = None  # of a mismatch


class Stale(NamedTuple):
    """An entry for which its class has no native method."""

    library: Library
    owner: str
    entry: Entry
    is_certain: bool  # at the edge of a table, it may belong to the next one


class Binding:
    """For the classes' natives on one ABI. JNA's are left out."""

    def __init__(self, app: App, abi: str, methods: Collection[Ref]) -> None:
        self._app = app
        folder = [each for each in app.folder(abi).values() if each.loadable]
        self._exports = {name for each in folder if each.elf for name in each.elf.exports}
        # A dependency's library registers its own classes, unless ours load it themselves.
        ours = {*app.abis.get(abi, ()), *app.loading.files}
        self._registrars = [each for each in folder if each.name in ours] or folder
        self._left = [each for each in methods if self._exports.isdisjoint(jni_names(each))]
        self._exported = {each.owner for each in set(methods).difference(self._left)}

    @cached_property
    def _tables(self) -> list[tuple[Library, list[Entry]]]:
        libraries = self._registrars if self._left else []
        return [(library, table) for library in libraries for table in read_tables(library)]

    @cached_property
    def _owners(self) -> dict[tuple[str, str], list[str]]:
        """The app's classes that declare each native, by name and descriptor."""
        owners = defaultdict(list)
        for java_class in self._app.class_path.classes.values():
            for method in java_class.natives:
                owners[method.name, method.descriptor].append(method.owner)
        return dict(owners)

    @cached_property
    def _named(self) -> set[str]:
        """The classes that a library could pass to `FindClass`."""
        classes = {name for name, each in self._app.class_path.classes.items() if each.natives}
        libraries = dict.fromkeys(library for library, _ in self._tables)
        return {name for library in libraries for name in class_names_in(library, classes)}

    def _bound_by(self, entry: Entry) -> list[str]:
        """A table does not name its class. Of several that fit, those count that are named."""
        owners = self._owners.get(entry[:2], [])
        if owners[1:]:
            return [o for o in owners if o in self._named or o in self._exported] or owners
        return owners

    @cached_property
    def _registered(self) -> set[Ref]:
        entries = (entry for _, table in self._tables for entry in table)
        return {Ref(owner, *entry[:2]) for entry in entries for owner in self._bound_by(entry)}

    @cached_property
    def _unmatched(self) -> list[tuple[Library, list[Entry], int]]:
        return [
            (library, table, index)
            for library, table in self._tables
            for index, entry in enumerate(table)
            if entry.has_function and not self._bound_by(entry)
        ]

    @cached_property
    def moved(self) -> dict[str, tuple[Library, str]]:
        """The classes whose table is registered under another package, with that name."""
        classes, found = self._app.class_path.classes, {}
        for library, table in self._tables:
            owners = {owner for entry in table for owner in self._bound_by(entry)}
            for owner in sorted(owners & self._app.aar.classes.keys() - self._exported):
                if owner not in self._named and "/" in owner:
                    for name in sorted(namesakes_in(library, owner) - classes.keys()):
                        found[owner] = (library, name)
        return found

    @cached_property
    def unbound(self) -> list[Unbound]:
        left = [method for method in self._left if method not in self._registered]
        left = [method for method in left if method.owner not in self.moved]
        visible = self._exported | {method.owner for method in self._registered}
        wrong = {table[index].name: table[index] for _, table, index in self._unmatched}
        mangled = "\n".join(name for name in self._exports if name[:2] == "_Z" and "Java_" in name)
        has_on_load = any(e.elf and "JNI_OnLoad" in e.elf.exports for e in self._registrars)
        traced = self._with_traces({m: _traces(m, is_class_bound=m.owner in visible) for m in left})

        def judged(method: Ref) -> Unbound:
            short, is_class_bound = jni_names(method)[0], method.owner in visible
            if f"_Z{len(short)}{short}" in mangled:
                return Unbound(method, Cause.MANGLED)
            if method.name in wrong and (is_class_bound or method.owner in self._named):
                return Unbound(method, Cause.MISMATCH, wrong[method.name])
            if method in traced:
                return Unbound(method, Cause.BUILT_AT_RUN_TIME)
            is_hidden = has_on_load and not is_class_bound
            return Unbound(method, Cause.HIDDEN if is_hidden else Cause.ABSENT)

        return [judged(method) for method in left]

    def _with_traces(self, traces: dict[Ref, tuple[str, ...]]) -> set[Ref]:
        """Each text costs a pass over the libraries, so a later one is sought only if need be."""
        for index in range(max(map(len, traces.values()), default=0)):
            wanted = {text for texts in traces.values() for text in texts[index : index + 1]}
            absent = wanted - texts_in(self._registrars, wanted)
            traces = {method: texts for method, texts in traces.items() if absent.isdisjoint(texts)}
        return set(traces)

    def stale(self) -> Iterator[Stale]:
        """Unmatched entries among those of one class. One of them fails the whole table."""
        reported = {each.entry for each in self.unbound}
        for library, table, index in self._unmatched:
            before, after = (self._first_owners(e) for e in (table[:index][::-1], table[index:]))
            around = before & after if before and after else before | after
            owners = sorted(around & self._app.aar.classes.keys() - self.moved.keys())
            if owners and table[index] not in reported:
                counts = Counter(owners[0] in self._bound_by(entry) for entry in table)
                is_certain = bool(before and after) or counts[False] == 1
                yield Stale(library, owners[0], table[index], is_certain)

    def _first_owners(self, entries: list[Entry]) -> set[str]:
        return set(next(filter(None, map(self._bound_by, entries[:100])), ()))


def _traces(method: Ref, *, is_class_bound: bool) -> tuple[str, ...]:
    """What a library holds that fills in this method's entry in code, as small tables on the
    stack, fbjni's and Rust's are. Rust's strings end in no NUL."""
    if is_class_bound:
        return f"\0{method.name}\0", f"{method.descriptor}\0"
    return method.owner, method.descriptor, method.name
