"""Rules on the libraries that a library needs."""

from collections.abc import Iterator

from agent.verify import system
from agent.verify.aar import Library
from agent.verify.app import App, Severity
from agent.verify.rules.registry import Gate, Hit, dlopen_fails, older_than, rule


def _is_path(name: str) -> bool:
    return "/" in name or "\\" in name


def is_vendor(app: App, name: str) -> bool:
    return bool(system.VENDOR.fullmatch(name)) or _declared(app, name)


def _declared(app: App, name: str) -> bool:
    return any(name in aar.manifest.native_libraries for aar in (app.aar, *app.others))


def _unbundled(app: App) -> Iterator[tuple[Library, str]]:
    for library, elf in app.libraries():
        yield from ((library, name) for name in elf.needed if not app.find(name, library))


def _not_found(library: Library, name: str, devices: str, severity: Severity | None = None) -> Hit:
    reason = f'library "{name}" not found: needed by {library.name}'
    return Hit(library.path, dlopen_fails(devices, reason), severity, name)


@rule("NEEDED-PATH", Gate.ERROR, "Give the dependency a SONAME with -Wl,-soname, then relink.")
def needed_path(app: App) -> Iterator[Hit]:
    """A dependency is named by its path on the build machine."""
    for library, name in _unbundled(app):
        if _is_path(name):
            yield _not_found(library, name, "API 23 and later")


@rule("NEEDED-GLIBC", Gate.ERROR, "Build it with the NDK; this one is for desktop Linux.")
def needed_glibc(app: App) -> Iterator[Hit]:
    """The library was linked against glibc."""
    for library, elf in app.libraries():
        names = [name for name in elf.needed if system.GLIBC.fullmatch(name)]
        names += (
            name
            for name, versions in elf.needed_versions.items()
            if any(version.startswith("GLIBC_") for version in versions)
        )
        for name in dict.fromkeys(names):
            if name in system.PUBLIC:
                reason = f"cannot locate symbol: it wants GLIBC_ versions of {name}"
                yield Hit(library.path, dlopen_fails("every device", reason), symbol=name)
            elif not app.find(name, library):
                yield _not_found(library, name, "every device")


def _cause_is_named_elsewhere(app: App, abi: str, name: str) -> bool:
    """By ABI-SET if other ABIs have the library, or by SONAME if it is here under another name."""
    gap, files = app.gaps.get(abi), app.abis[abi].values()
    has_such_soname = any(each.elf and each.loadable and each.elf.soname == name for each in files)
    return has_such_soname or bool(gap and name in gap.wanted)


@rule("NEEDED-MISSING", Gate.IF_STRICT, "Bundle the library, or depend on the AAR that has it.")
def needed_missing(app: App) -> Iterator[Hit]:
    """A dependency is neither in the AAR, nor in another of the app's, nor part of Android."""
    for library, name in _unbundled(app):
        if not (
            app.systems[library.abi].library_level(name)
            or _is_path(name)
            or system.GLIBC.fullmatch(name)
            or name in system.PRIVATE + system.PRIVATE_OR_BUNDLED
            or is_vendor(app, name)
            or _cause_is_named_elsewhere(app, library.abi, name)
        ):
            devices = "every device, unless another AAR brings it"
            yield _not_found(library, name, devices, app.if_complete(absent_library=True))


@rule("NEEDED-PRIVATE", Gate.ERROR, "Use the NDK's APIs instead, or bundle a copy of your own.")
def needed_private(app: App) -> Iterator[Hit]:
    """A dependency is a platform library that apps may not use. For `libssl`, `libcrypto`,
    `libsqlite` and `libexpat`, which another AAR may bring, an error only if strict."""
    for library, name in _unbundled(app):
        if name in system.PRIVATE + system.PRIVATE_OR_BUNDLED:
            reason = (
                f'library "{name}" needed by "{library.name}" is not accessible for the namespace'
            )
            severity = "error" if name in system.PRIVATE else app.if_complete(absent_library=True)
            yield Hit(library.path, dlopen_fails("API 24 and later", reason), severity, name)


@rule("NEEDED-VENDOR", Gate.WARNING, "Declare it with <uses-native-library>; better, dlopen it.")
def needed_vendor(app: App) -> Iterator[Hit]:
    """A dependency is a vendor's library, such as `libOpenCL.so`, that no manifest declares."""
    for library, name in _unbundled(app):
        if system.VENDOR.fullmatch(name) and not _declared(app, name):
            yield _not_found(library, name, "API 31 and later, and devices that lack it")


@rule(
    "NEEDED-API",
    Gate.ERROR,
    "Open it with dlopen, load this library after a check of SDK_INT, or raise minSdkVersion.",
)
def needed_api(app: App) -> Iterator[Hit]:
    """A dependency is a system library that the oldest supported device lacks."""
    for library, name in _unbundled(app):
        level = app.systems[library.abi].library_level(name)
        # A device that is too old for Android's copy takes the bundled one.
        if level and app.must_load_before(level, library) and not app.copies(library.abi, name):
            yield _not_found(library, name, older_than(level, app))


@rule("SONAME", Gate.WARNING, "Link with -Wl,-soname,<file name>, then relink what needs it.")
def soname(app: App) -> Iterator[Hit]:
    """The SONAME is absent or is not the file's name. An error where a library that needs this
    one then cannot find it."""
    for library, elf in app.libraries():
        if elf.soname == library.name or elf.is_program:  # nothing links against that
            continue
        fact = f'Its SONAME is "{elf.soname}".' if elf.soname else "It has no SONAME."
        hit = Hit(library.path, f"{fact} Whatever links against it may not find it on a device.")
        for sibling in app.folder(library.abi).values():
            if sibling.elf is None or not sibling.loadable:
                continue
            if elf.soname in sibling.elf.needed and not app.find(elf.soname or "", sibling):
                if app.systems[library.abi].library_level(elf.soname or ""):
                    continue
                reason = f'library "{elf.soname}" not found: needed by {sibling.name}'
            elif library.name in sibling.elf.needed_versions:
                reason = f'cannot find "{library.name}" from verneed[0] in DT_NEEDED list'
            else:
                continue
            hit = Hit(library.path, f"{fact} {dlopen_fails('API 23 and later', reason)}", "error")
        yield hit
