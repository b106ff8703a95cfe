"""Binds `native` methods as the runtime does: by exported symbol, or by `RegisterNatives`."""

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto

from agent.verify.abi_gaps import jni_exports
from agent.verify.app import App
from agent.verify.java.classfile import Ref
from agent.verify.java.jni import jni_names
from agent.verify.registrations import Registrations
from agent.verify.strings import texts_in


class Unbound(Enum):
    ABSENT = auto()
    NO_ENTRY = auto()  # and its class has a table
    NO_ON_LOAD = auto()  # a table has it, but Java can call nothing that would register that
    MANGLED = auto()  # its function is exported under a C++ name
    BUILT_AT_RUN_TIME = auto()  # no table has it, but the strings for one are there
    HIDDEN = auto()  # nothing of its class is bound, and there is a JNI_OnLoad that might do it
    NOT_LOADED = auto()  # the classes load libraries, but not the one that exports it


class Binding:
    """For some of the AAR's natives on one ABI."""

    def __init__(self, app: App, abi: str, methods: Collection[Ref]) -> None:
        self._app, self._abi = app, abi
        folder = [each for each in app.folder(abi).values() if each.loadable]
        self._exports = {name for each in folder if each.elf for name in each.elf.exports}
        self._left = [each for each in methods if self._exports.isdisjoint(jni_names(each))]
        self._exported = set(methods).difference(self._left)
        # A dependency's library registers its own classes, unless ours load it themselves.
        ours = {*app.abis.get(abi, ()), *app.loading.files}
        self._registrars = [each for each in folder if each.name in ours] or folder
        self._with_on_load = [each for each in self._registrars if "JNI_OnLoad" in each.jni_exports]
        self.registrations = Registrations(
            self._registrars if self._left else self._with_on_load,
            app.class_path.classes,
            {method.owner for method in self._exported},
        )

    def unbound(self) -> Iterator[tuple[Ref, Unbound]]:
        registered, misnamed = self.registrations.methods, self.registrations.misnamed
        left = [m for m in self._left if m not in registered and m.owner not in misnamed]
        if not jni_exports(self._registrars):
            yield from ((each, Unbound.NO_ON_LOAD) for each in self._left if each in registered)
        with_table = {method.owner for method in registered}
        visible = with_table | {method.owner for method in self._exported}
        traced = self._with_traces(left, with_table)
        mangled = "\n".join(name for name in self._exports if name[:2] == "_Z" and "Java_" in name)
        for method in left:
            if f"_Z{len(short := jni_names(method)[0])}{short}" in mangled:
                yield method, Unbound.MANGLED
            elif method in traced:
                yield method, Unbound.BUILT_AT_RUN_TIME
            elif self._with_on_load and method.owner not in visible:
                yield method, Unbound.HIDDEN
            else:
                yield method, Unbound.NO_ENTRY if method.owner in with_table else Unbound.ABSENT
        yield from ((method, Unbound.NOT_LOADED) for method in self._not_loaded())

    def _with_traces(self, methods: list[Ref], with_table: set[str]) -> set[Ref]:
        """Those for which a library has what it takes to fill in an entry in code, as small tables
        on the stack, fbjni's and Rust's are. Rust's strings end in no NUL."""
        # Such a native is handed its class, so the library does without that name.
        handed = {m.owner for m in self._exported if re.search("(?i)regist|init", m.name)}
        traces = {
            m: (f"\0{m.name}\0", f"{m.descriptor}\0")
            if m.owner in with_table or m.owner in handed
            else (m.owner, m.descriptor, m.name)
            for m in methods
        }
        # Each text costs a pass over the libraries, so a later one is sought only if need be.
        for index in range(3):
            wanted = {text for texts in traces.values() for text in texts[index : index + 1]}
            absent = wanted - texts_in(self._registrars, wanted)
            traces = {method: texts for method, texts in traces.items() if absent.isdisjoint(texts)}
        return set(traces)

    def _not_loaded(self) -> list[Ref]:
        """The runtime searches only what Java has loaded, and what that needs."""
        loading, linker = self._app.loading, self._app.linkers.get(self._abi)
        if not linker or loading.computed_in or not loading.files.keys() & linker.files.keys():
            return []
        loaded = linker.brought_by_java.keys()
        ours = set(self._app.abis.get(self._abi, {}).values())
        exports = jni_exports(ours.difference(loaded)) - jni_exports(loaded)
        return sorted(each for each in self._exported if not exports.isdisjoint(jni_names(each)))
