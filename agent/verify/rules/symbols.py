"""Rules on the symbols that a library imports."""

from collections.abc import Iterator

from agent.verify import rivals
from agent.verify.aar import Library
from agent.verify.app import App, Severity
from agent.verify.imports import Cause, Miss, may_find_by_luck
from agent.verify.rules.registry import SYMBOL, Gate, Hit, dlopen_fails, older_than, rule
from agent.verify.system import LAST_LISTED_API


def _cannot_locate(miss: Miss, devices: str) -> str:
    reason = f'cannot locate symbol "{SYMBOL}" referenced by "{miss.library.name}"'
    return dlopen_fails(devices, reason)


def _hit(miss: Miss, message: str, severity: Severity = "error", fix: str | None = None) -> Hit:
    if miss.unless_first:
        message, severity = f"{message}, unless {miss.unless_first} is loaded first", "warning"
    return Hit(miss.library.path, message, severity, miss.symbol.name, fix)


def _named(app: App, library: Library) -> str:
    return library.name if library.origin == app.aar.name else f"{library.name} of {library.origin}"


def _link_against(name: str) -> str:
    return f"Link it against {name}: -l{name.removeprefix('lib').removesuffix('.so')}."


def _fix_for(app: App, miss: Miss) -> str:
    """For a symbol of a library that is not needed."""
    linker = app.linkers[miss.library.abi]
    if (provider := linker.files.get(miss.other)) and miss.library in linker.load(provider).bundled:
        return f"Load {miss.other} first, which needs this library, or stop calling back into it."
    return _link_against(miss.other)


@rule("SYM-API", Gate.ERROR, "Compile for the minSdkVersion, or raise it.")
def sym_api(app: App) -> Iterator[Hit]:
    """An imported system symbol is newer than the oldest supported device. It warns where an
    absent dependency could supply the symbol, and for one that is only named like those of a
    needed system library."""
    for miss in app.misses:
        if miss.cause is Cause.TOO_NEW:
            message = _cannot_locate(miss, older_than(miss.level, app))
            if absent := sorted(miss.scope.absent):
                others = f"{' or '.join(absent[:3])}{' or another' if absent[3:] else ''}"
                yield _hit(miss, f"{message}, unless {others} has it", "warning")
            elif app.copies(miss.library.abi, miss.other):
                fix = f"Give the bundled {miss.other} another name: Android's own is used instead."
                yield _hit(miss, message, fix=fix)
            else:
                yield _hit(miss, message)
        elif miss.cause is Cause.UNLISTED:
            message = (
                f"It could not be checked whether {miss.other} has {SYMBOL}, which is not in the "
                f"NDK as of API {LAST_LISTED_API}. {_cannot_locate(miss, 'devices that lack it')}"
            )
            fix = "Check with a recent NDK, which has its level. Call a newer one through dlsym."
            yield _hit(miss, message, "warning", fix)


@rule("SYM-UNDEF", Gate.IF_STRICT, "Link with -Wl,--no-undefined, and add what it then misses.")
def sym_undef(app: App) -> Iterator[Hit]:
    """None of the libraries that are loaded with a library provides a symbol that it imports. It
    warns where that depends on the order of loading. With other AARs, a copy that the app might
    pick and that lacks the symbol is always an error."""
    severity = app.if_complete(absent_library=False)
    for miss in app.misses:
        if miss.cause is Cause.UNDEFINED:
            theirs = [_named(app, e) for e in miss.scope.bundled if e.origin != app.aar.name]
            fix = f"Use the release of {theirs[0]} that it was linked against." if theirs else None
            yield _hit(miss, _cannot_locate(miss, "every device"), severity, fix)
        elif miss.cause is Cause.NOT_NEEDED:
            is_lucky = may_find_by_luck(app.linkers[miss.library.abi], miss)
            devices = "devices where no library that needs it came first" if is_lucky else None
            message = (
                f"{miss.other} has {SYMBOL}, but is not among the libraries that it needs. "
                f"{_cannot_locate(miss, devices or 'every device')}"
            )
            yield _hit(miss, message, "warning" if is_lucky else severity, _fix_for(app, miss))
        elif miss.cause is Cause.INDIRECT:
            message = (
                f"It gets {SYMBOL} from {miss.other}, which it does not need itself. "
                f"{_cannot_locate(miss, older_than(miss.level, app))}"
            )
            yield _hit(miss, message, "warning", _link_against(miss.other))
    for miss, copy in app.misses_by_pick:
        if miss.cause is not Cause.VERSION:
            message = (
                f"{_named(app, miss.library)} imports {SYMBOL}, which it does not get if the app "
                f"picks {copy.name} of {copy.origin}. {_cannot_locate(miss, 'such an app')}"
            )
            yield _hit(miss, message, fix="Use releases that were built against one copy.")


def _other_version(app: App, miss: Miss) -> Hit:
    provider, elf = next(p for p in miss.scope.bundled.items() if p[0].name == miss.other)
    wanted = f"version {miss.symbol.version}" if miss.symbol.version else "a default version"
    message = (
        f"{_named(app, miss.library)} wants {wanted}, but {_named(app, provider)} has "
        f"{elf.exports[miss.symbol.name][0] or 'none'}. {_cannot_locate(miss, 'API 23 and later')}"
    )
    return _hit(miss, message)


@rule("SYM-VERSION", Gate.ERROR, "Ship the libraries that were linked together.")
def sym_version(app: App) -> Iterator[Hit]:
    """A bundled library has an imported symbol only under another version, or versions are asked
    of a library that is not needed. With other AARs, every copy that the app might pick is tried,
    in both directions."""
    picked = (miss for miss, _ in app.misses_by_pick)
    for miss in (*app.misses, *picked, *rivals.misses_of_users(app)):
        if miss.cause is Cause.VERSION:
            yield _other_version(app, miss)
    for library, elf in app.libraries():
        needed = (app.find(name, library) for name in elf.needed)
        known = {*elf.needed, *(each.elf.soname for each in needed if each and each.elf)}
        for name in sorted(elf.needed_versions.keys() - known):
            reason = f'cannot find "{name}" from verneed[0] in DT_NEEDED list'
            fix = "Relink it, instead of editing its dependencies afterwards."
            yield Hit(library.path, dlopen_fails("API 23 and later", reason), symbol=name, fix=fix)


@rule("LIB-SHADOWED", Gate.WARNING, "Give it a name of its own, link it statically, or drop it.")
def lib_shadowed(app: App) -> Iterator[Hit]:
    """A bundled library is named like one of Android's public ones, which the linker takes
    instead. An error where a library imports what only the bundled one has."""
    broken = set()
    for miss in (each for each in app.misses if each.cause is Cause.SHADOWED):
        broken.add((miss.library.abi, miss.other))
        message = (
            f"It gets Android's own {miss.other} instead of the bundled one, which alone has "
            f"{SYMBOL}. {_cannot_locate(miss, 'every device that has such a library')}"
        )
        yield _hit(miss, message, fix=f"Give {miss.other} another name, or link it statically.")
    for library, _ in app.libraries():
        is_public = app.systems[library.abi].library_level(library.name)
        if is_public and (library.abi, library.name) not in broken:
            message = f"Android has a {library.name} of its own, which other libraries get instead."
            yield Hit(library.path, message)
