"""Rules on the symbols that a library imports."""

from collections.abc import Iterable, Iterator

from agent.verify.aar import Library
from agent.verify.app import App, Scope
from agent.verify.elf_format import Elf, Import
from agent.verify.rules.needed import is_vendor
from agent.verify.rules.registry import SYMBOL, Gate, Hit, dlopen_fails, older_than, rule
from agent.verify.system import BIONIC, SYSTEM_SYMBOL


def _cannot_locate(library: Library, devices: str) -> str:
    return dlopen_fails(devices, f'cannot locate symbol "{SYMBOL}" referenced by "{library.name}"')


def _required(elf: Elf) -> Iterator[Import]:
    return (symbol for symbol in elf.imports if symbol.relocated and not symbol.weak)


def _left_to_system(app: App) -> Iterator[tuple[Library, Scope, str, int | None]]:
    """The imports that nothing bundled has, with the API level at which a device has them."""
    for library, elf in app.libraries():
        scope = app.scope(library)
        names = {symbol.name for symbol in _required(elf)}
        for provider in scope.bundled.values():
            names -= provider.exports.keys() & names
        system, public = app.systems[library.abi], tuple(scope.system)
        for name in sorted(names):
            yield library, scope, name, system.symbol_level(name, public)


@rule("SYM-API", Gate.ERROR, "Compile for the minSdkVersion, or raise it.")
def sym_api(app: App) -> Iterator[Hit]:
    """An imported system symbol is newer than the oldest supported device. It warns where an
    absent dependency could supply the symbol."""
    for library, scope, name, level in _left_to_system(app):
        if level and level > app.floor(library.abi):
            message = _cannot_locate(library, older_than(level, app))
            if scope.absent:
                yield Hit(library.path, f"{message}, {_unless(scope.absent)}", "warning", name)
            else:
                yield Hit(library.path, message, symbol=name)


def _unless(libraries: Iterable[str]) -> str:
    names = sorted(libraries)
    return f"unless {' or '.join(names[:3])}{' or another' if names[3:] else ''} has it"


@rule("SYM-UNDEF", Gate.IF_STRICT, "Link with -Wl,--no-undefined, and add what it then misses.")
def sym_undef(app: App) -> Iterator[Hit]:
    """Nothing provides an imported symbol. Never an error where a needed system library whose
    exports are unknown could provide it."""
    for library, scope, name, level in _left_to_system(app):
        if level:
            continue
        system = app.systems[library.abi]
        public = scope.system.difference(BIONIC)
        unlisted = {file for file in public if not system.symbols_of(file)}
        if unlisted and SYSTEM_SYMBOL.match(name):
            continue
        unlisted.update(file for file in scope.absent if is_vendor(app, file))
        message = _cannot_locate(library, "every device")
        if unlisted or scope.absent:
            message += f", {_unless(scope.absent or unlisted)}"
        # Stubs leave out what is newer than their NDK, and what is exported but not public.
        if unlisted or (public and SYSTEM_SYMBOL.match(name)):
            yield Hit(library.path, message, "warning", name)
        else:
            severity = app.if_complete(absent_library=bool(scope.absent))
            yield Hit(library.path, message, severity, name)


def _mismatches(app: App, library: Library, elf: Elf, providers: list[Library]) -> Iterator[Hit]:
    for name, version, *_ in _required(elf):
        if version is None:
            continue
        offers = {p: p.elf.exports[name] for p in providers if p.elf and name in p.elf.exports}
        if not offers or any(version in has or None in has for has in offers.values()):
            continue
        if any(
            version in elf.needed_versions.get(f, ())
            for f in elf.needed
            if not app.find(f, library)
        ):
            continue  # it was linked against a library of the system, or an absent one
        provider, has = next(iter(offers.items()))
        ours, theirs = (
            p.name if p.origin == app.aar.name else f"{p.name} of {p.origin}"
            for p in (library, provider)
        )
        failure = _cannot_locate(library, "API 23 and later")
        message = f"{ours} wants version {version}, but {theirs} has {has[0]}. {failure}"
        yield Hit(library.path, message, symbol=name)


@rule("SYM-VERSION", Gate.ERROR, "Ship the libraries that were linked together.")
def sym_version(app: App) -> Iterator[Hit]:
    """A bundled library has an imported symbol only under another version. With other AARs,
    every copy that the app might pick is tried, in both directions."""
    for library, elf in app.libraries():
        providers = list(app.scope(library).bundled)
        yield from _mismatches(app, library, elf, providers)
        for provider in providers:
            for copy in app.copies(library.abi, provider.name)[1:]:
                yield from _mismatches(app, library, elf, [copy])
    for other in app.others:
        for abi, folder in other.abis.items():
            ours = app.aar.abis.get(abi, {})
            for library in folder.values():
                if library.elf and library.loadable:
                    needed = [ours[name] for name in library.elf.needed if name in ours]
                    yield from _mismatches(app, library, library.elf, needed)
