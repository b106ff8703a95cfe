"""The AAR as an app would hold it: beside its other AARs, on a device of each ABI."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from agent.verify.aar import Aar, Library
from agent.verify.elf import Elf
from agent.verify.java.program import Flow, Program
from agent.verify.policy import Policy
from agent.verify.system import TARGETS, System

Severity = Literal["error", "warning"]


@dataclass
class Scope:
    """Where the linker looks for one library's symbols."""

    bundled: dict[Library, Elf] = field(default_factory=dict)
    system: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)  # needed, but not here to be read


class App:
    def __init__(self, aar: Aar, others: list[Aar], policy: Policy) -> None:
        self.aar, self.others, self.policy = aar, others, policy
        self.systems = {abi: System(abi, policy.ndk) for abi in TARGETS}
        self._closures: dict[Library, Scope] = {}
        self._scopes: dict[Library, Scope] = {}

    def floor(self, abi: str) -> int:
        """The oldest API level that must load this ABI's libraries."""
        return max(self.aar.manifest.min_sdk, TARGETS[abi].first_api)

    def if_complete(self, *, absent_library: bool) -> Severity:
        """The severity of something missing that another of the app's AARs might supply."""
        excused = absent_library and self.policy.has_dependencies
        return "error" if self.policy.strict and not excused else "warning"

    @cached_property
    def program(self) -> Program:
        aars = (*self.others, self.aar)
        return Program({name: value for aar in aars for name, value in aar.classes.items()})

    @cached_property
    def loads(self) -> list[Flow]:
        """What this AAR's classes load, even through a helper in another AAR."""
        return [flow for flow in self.program.loads() if flow.source.owner in self.aar.classes]

    @cached_property
    def loaded_files(self) -> dict[str, Flow]:
        """The file names that Java asks for, in order; a load that must succeed is preferred."""
        files: dict[str, Flow] = {}
        for flow in self.loads:
            name = f"lib{flow.value}.so"
            if isinstance(flow.value, str) and (name not in files or files[name].optional):
                files[name] = flow
        return files

    @cached_property
    def _opened(self) -> set[str]:
        names = set(self.loaded_files)
        for library in self.files():
            if library.elf:
                if library.loadable:
                    names.update(library.elf.needed)
                if any(name.startswith(("Java_", "JNI_OnLoad")) for name in library.elf.exports):
                    names.add(library.name)
        return names

    def is_loaded(self, library: Library) -> bool:
        """Whether the linker is known to open it. Apps also carry mere payloads in jni/."""
        stem = library.name.removeprefix("lib").partition(".so")[0]
        return library.name in self._opened or f"lib{stem}.so" in self._meant_for_missing

    @cached_property
    def _meant_for_missing(self) -> set[str]:
        """Files that are loaded but absent. A misnamed `libx.so.1` or `x.so` may stand for one."""
        return self._opened - {library.name for library in self.files()}

    def files(self) -> Iterator[Library]:
        for folder in self.aar.abis.values():
            yield from folder.values()

    def libraries(self) -> Iterator[tuple[Library, Elf]]:
        """This AAR's libraries that an app can install and whose header the linker accepts."""
        for library in self.files():
            installed = library.name.endswith(".so") or self.is_loaded(library)
            if library.elf and library.loadable and installed:
                yield library, library.elf

    def folder(self, abi: str) -> dict[str, Library]:
        """The app's libraries for an ABI. Of two copies, this AAR's counts."""
        aars = (*reversed(self.others), self.aar)
        return {name: file for aar in aars for name, file in aar.abis.get(abi, {}).items()}

    def copies(self, abi: str, name: str) -> list[Library]:
        aars = (self.aar, *self.others)
        return [aar.abis[abi][name] for aar in aars if name in aar.abis.get(abi, ())]

    def find(self, name: str, needer: Library) -> Library | None:
        """What a DT_NEEDED resolves to: a file, or the SONAME of one that Java loaded before."""
        if copies := self.copies(needer.abi, name):
            return copies[0]
        for file in self.loaded_files:
            if file == needer.name:
                break
            for copy in self.copies(needer.abi, file):
                if copy.elf and copy.elf.soname == name:
                    return copy
        return None

    def closure(self, root: Library) -> Scope:
        """A library and all that it needs, directly or not."""
        if root not in self._closures:
            scope = self._closures[root] = Scope()
            pending = [root]
            while pending:
                library = pending.pop()
                if library.elf is None or not library.loadable:
                    scope.absent.add(library.name)
                elif library not in scope.bundled:
                    scope.bundled[library] = library.elf
                    for name in library.elf.needed:
                        if found := self.find(name, library):
                            pending.append(found)
                        elif self.systems[root.abi].library_level(name):
                            scope.system.add(name)
                        else:
                            scope.absent.add(name)
        return self._closures[root]

    def scope(self, library: Library) -> Scope:
        """A library that is only ever a dependency also sees what its dependants bring."""
        if library.name in self.loaded_files:
            return self.closure(library)
        if library not in self._scopes:
            scope = self._scopes[library] = Scope()
            closures = {root: self.closure(root) for root in self.folder(library.abi).values()}
            # The largest first, as it usually contains the rest.
            for root, closure in sorted(closures.items(), key=lambda pair: -len(pair[1].bundled)):
                if library in closure.bundled and root not in scope.bundled:
                    scope.bundled |= closure.bundled
                    scope.system |= closure.system
                    scope.absent |= closure.absent
        return self._scopes[library]
