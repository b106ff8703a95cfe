"""Android's linker on one device: which libraries a load brings, and what each of them sees."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agent.verify.aar import Library
from agent.verify.elf_format import DF_1_GLOBAL, Elf, Tag
from agent.verify.java.loading import Load
from agent.verify.system import System


@dataclass(eq=False)
class Scope:
    """What one load brings. The libraries that it is the first to bring look for symbols in all
    of it, and nowhere else: not even in what a system library needs in turn."""

    root: Library
    bundled: dict[Library, Elf] = field(default_factory=dict)
    system: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)  # needed, but not here to be read
    found: dict[str, Library] = field(default_factory=dict)  # by the name in DT_NEEDED


@dataclass
class Linker:
    files: Mapping[str, Library]  # the app's, by name
    system: System
    orders: Sequence[Sequence[Load]]  # Java's; any of them may come first
    has_computed_loads: bool

    def scopes(self, library: Library) -> list[Scope]:
        """Each load that may be the one that links it."""
        return self._scopes.get(library) or [self.load(library)]

    def find(self, name: str, needer: Library) -> Library | None:
        """What one of a library's DT_NEEDED entries resolves to, if it is a file of the app."""
        return next((s.found[name] for s in self.scopes(needer) if name in s.found), None)

    def load(self, root: Library, later: Iterable[str] = ()) -> Scope:
        """Whatever else Java loads may be there already, except the files that come `later`."""
        earlier = [self.files[name] for name in sorted(self._loaded_by_java.difference(later))]
        by_soname = {each.elf.soname: each for each in earlier if each.elf and each.loadable}
        scope, pending = Scope(root), [root]
        for library in pending:
            if library.elf is None or not library.loadable:
                scope.absent.add(library.name)
            elif library not in scope.bundled:
                scope.bundled[library] = library.elf
                by_soname.setdefault(library.elf.soname, library)
                for name in library.elf.needed:
                    # A public library is in the process before the app's files are searched.
                    if name not in by_soname and self.system.library_level(name):
                        scope.system.add(name)
                    elif found := by_soname.get(name) or self.files.get(name):
                        pending.append(scope.found.setdefault(name, found))
                    else:
                        scope.absent.add(name)
        return scope

    @cached_property
    def brought_by_java(self) -> dict[Library, set[str]]:
        """The libraries that Java's loads bring, each with the files whose load does."""
        brought: dict[Library, set[str]] = {}
        for name in self._loaded_by_java:
            for library in self.load(self.files[name]).bundled:
                brought.setdefault(library, set()).add(name)
        return brought

    def globals_before(self, scope: Scope) -> list[Elf]:
        """The libraries linked with `-z global` that may be loaded already, which all can see."""
        return [
            library.elf
            for library in self._globals
            if library.elf and any(self._may_precede(s, scope) for s in self.scopes(library))
        ]

    def _may_precede(self, one: Scope, other: Scope) -> bool:
        names = ([load.file for load in order] for order in self.orders)
        orders = [order for order in names if one.root.name in order]
        is_earlier = (other.root.name not in o[: o.index(one.root.name)] for o in orders)
        return self.has_computed_loads or any(is_earlier)

    @cached_property
    def _globals(self) -> list[Library]:
        files = self.files.values()
        return [f for f in files if f.elf and f.elf.tags.get(Tag.FLAGS_1, 0) & DF_1_GLOBAL]

    @cached_property
    def _loaded_by_java(self) -> set[str]:
        return {load.file for order in self.orders for load in order} & self.files.keys()

    @cached_property
    def _scopes(self) -> dict[Library, list[Scope]]:
        scopes: dict[Library, list[Scope]] = defaultdict(list)
        for order in self.orders:
            linked: set[Library] = set()
            for index, (name, optional) in enumerate(order):
                if root := self.files.get(name):
                    later = {load.file for load in order[index:]}
                    scope = self.load(root, later - {load.file for load in order[:index]})
                    for library in scope.bundled.keys() - linked:
                        scopes[library].append(scope)
                    if not optional:  # a load that fails leaves nothing behind
                        linked.update(scope.bundled)
        # The app, or native code, may load what nothing else needs.
        by_java = set() if self.has_computed_loads else set(scopes)
        needed = {name for each in self.files.values() if each.elf for name in each.elf.needed}
        for name, root in self.files.items():
            if name not in needed and name not in self._loaded_by_java:
                scope = self.load(root)
                for library in scope.bundled.keys() - by_java:
                    scopes[library].append(scope)
        return dict(scopes)
