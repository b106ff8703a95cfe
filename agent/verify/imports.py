"""Looks up a library's imports as the linker does, and says why one would not be found."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from agent.verify.aar import Library
from agent.verify.elf_format import Elf, Import
from agent.verify.linker import Linker, Scope
from agent.verify.system import BIONIC, named_like

FIRST_API_WITH_GROUPS = 23  # before it, a library saw only those that it needs itself
_GL_EXTENSION = re.compile(r"e?gl[A-Z]\w+[a-z0-9](OES|EXT|KHR|ANDROID|NV|QCOM|IMG)")


class Cause(Enum):
    """Each says what `Miss.other` is."""

    UNDEFINED = auto()
    NOT_NEEDED = auto()  # the library that has it
    TOO_NEW = auto()  # the system library that has it from `level` on
    UNLISTED = auto()  # the system library that it is named like
    VERSION = auto()  # the library that has it under another version
    SHADOWED = auto()  # the bundled library that has it, and loses to Android's of that name
    INDIRECT = auto()  # a library that has it, and that only a dependency or dependant needs
    UNCHECKED = auto()  # an absent library, which may have it


class Miss(NamedTuple):
    library: Library
    symbol: Import
    cause: Cause
    scope: Scope
    other: str = ""
    level: int = 0  # the first API level without the miss, if there is one
    unless_first: str | None = None  # a library that avoids the miss by being loaded first


def misses_of(linker: Linker, library: Library, floor: int) -> Iterator[Miss]:
    """`floor` is the API level of the oldest device."""
    if (elf := library.elf) is None:
        return
    symbols = [symbol for symbol in elf.imports if symbol.relocated and not symbol.weak]
    # Nearly all are found in a library that it needs itself, whichever load links it.
    bundled_versions: set[str] = set()
    for name in elf.needed:
        if (found := linker.find(name, library)) and found.elf:
            symbols = [symbol for symbol in symbols if not found.elf.offers(symbol)]
            bundled_versions.update(elf.needed_versions.get(name, ()))
    for name in linker.scopes(library)[0].system.intersection(elf.needed):
        levels = linker.system.symbols_of(name)
        symbols = [
            symbol
            for symbol in symbols
            if levels.get(symbol.name, floor + 1) > floor or symbol.version in bundled_versions
        ]
    scopes = linker.scopes(library) if symbols else []
    lookups = [_Lookup(linker, library, elf, scope, floor) for scope in scopes]
    for symbol in sorted(symbols, key=lambda symbol: symbol.name):
        results = {lookup.scope: lookup.miss(symbol) for lookup in lookups}
        misses = [miss for miss in results.values() if miss]
        failures = [miss for miss in misses if miss.cause not in (Cause.INDIRECT, Cause.UNCHECKED)]
        if failures:
            failing = {miss.scope for miss in failures}
            saviours = (scope.root.name for scope in results if scope not in failing)
            misses = [failures[0]._replace(unless_first=next(saviours, None))]
        for miss in misses[:1]:
            yield miss
            yield from _if_too_new_as_well(linker, miss, floor)


def _if_too_new_as_well(linker: Linker, miss: Miss, floor: int) -> Iterator[Miss]:
    """Linking the forgotten system library would then not be enough."""
    if miss.cause in (Cause.NOT_NEEDED, Cause.UNCHECKED):
        levels = linker.system.providers(miss.symbol.name)
        if levels and (level := min(levels.values())) > floor:
            file = min(levels, key=levels.__getitem__)
            yield miss._replace(cause=Cause.TOO_NEW, other=file, level=level)


class _Lookup:
    def __init__(self, linker: Linker, library: Library, elf: Elf, scope: Scope, floor: int):
        self.linker, self.library, self.elf = linker, library, elf
        self.scope, self.floor = scope, floor
        self.globals = linker.globals_before(scope)

    def miss(self, symbol: Import) -> Miss | None:
        scope, system, name = self.scope, self.linker.system, symbol.name
        namesakes = {each: elf for each, elf in scope.bundled.items() if name in elf.exports}
        if provider := next((p for p, elf in namesakes.items() if elf.offers(symbol)), None):
            return self._if_indirect(symbol, provider.name)
        if any(elf.offers(symbol) for elf in self.globals):
            return None
        levels = system.providers(name, sorted(scope.system))
        if namesakes and (self._was_linked_to_bundled(symbol) or not (levels or scope.absent)):
            return self._miss(symbol, Cause.VERSION, next(iter(namesakes)).name)
        if levels:
            file = min(levels, key=levels.__getitem__)
            # A library that is itself too new is a fault of its own.
            if levels[file] > max(self.floor, system.library_level(file) or 0):
                return self._miss(symbol, Cause.TOO_NEW, file, levels[file])
            return self._if_indirect(symbol, file)
        return self._miss(symbol, *self._why_absent(name))

    def _miss(self, symbol: Import, cause: Cause, other: str, level: int = 0) -> Miss:
        return Miss(self.library, symbol, cause, self.scope, other, level)

    def _if_indirect(self, symbol: Import, provider: str) -> Miss | None:
        if self.floor >= FIRST_API_WITH_GROUPS:
            return None
        direct = self.scope.system.intersection(self.elf.needed)
        if self.linker.system.providers(symbol.name, direct) or self.scope.absent:
            return None
        return self._miss(symbol, Cause.INDIRECT, provider, FIRST_API_WITH_GROUPS)

    def _was_linked_to_bundled(self, symbol: Import) -> bool:
        wanted = self.elf.needed_versions.items()
        return any(symbol.version in each and file in self.scope.found for file, each in wanted)

    def _why_absent(self, name: str) -> tuple[Cause, str]:
        scope, system, files = self.scope, self.linker.system, self.linker.files
        if scope.absent:
            return Cause.UNCHECKED, min(scope.absent)
        having = [file for file, each in files.items() if each.elf and name in each.elf.exports]
        if shadowed := scope.system.intersection(having):
            return Cause.SHADOWED, min(shadowed)
        listed = [*system.providers(name)]
        # Drivers export more extensions than the NDK lists for each version of OpenGL ES.
        may_be_unlisted = not listed or _GL_EXTENSION.fullmatch(name)
        if may_be_unlisted and (alike := scope.system.intersection(named_like(name))):
            return Cause.UNLISTED, min(alike)
        if others := (*listed, *having):
            return Cause.NOT_NEEDED, others[0]
        return Cause.UNDEFINED, ""


def may_find_by_luck(linker: Linker, miss: Miss) -> bool:
    """Every system library needs all of bionic, and libc needs libdl. The linker does search one
    of those behind a system library if any loaded library of the app needs it directly."""
    leads_there = miss.scope.system.difference(BIONIC) or miss.other != "libm.so"
    others = (each.elf for each in linker.files.values() if each not in miss.scope.bundled)
    is_needed = any(elf and miss.other in elf.needed for elf in others)
    return miss.other in BIONIC and bool(miss.scope.system and leads_there) and is_needed
