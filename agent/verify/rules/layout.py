"""Rules on the archive and on what lies where."""

import re
from collections.abc import Iterator

from agent.units import format_size
from agent.verify import manifest
from agent.verify.app import App
from agent.verify.rules.registry import SYMBOL, Gate, Hit, dlopen_fails, rule
from agent.verify.system import RETIRED_ABIS, TARGETS

_TWINS = {"armeabi-v7a": "arm64-v8a", "x86": "x86_64"}


@rule("AAR-SHAPE", Gate.ERROR, "Download or pack the AAR again.")
def aar_shape(app: App) -> Iterator[Hit]:
    """The file is not a sound zip within the limits, with a text `AndroidManifest.xml` at its
    root. An unreadable class or a repeated entry warns."""
    if problem := app.aar.manifest.problem:
        fix = "Pack the AAR with a well-formed text manifest at its root."
        yield Hit(manifest.NAME, f"{problem}, so no app can be built with this AAR.", fix=fix)
    for name, count in app.aar.entries.items():
        if name.startswith("/") or ".." in name.split("/"):
            yield Hit(name, "This entry would unpack outside its folder; build tools refuse that.")
        elif count > 1:
            yield Hit(name, "The archive has this entry twice; either may be used.", "warning")
    for jar, name in app.aar.bad_classes:
        message = f"{SYMBOL} is not a readable class file, so it was not checked."
        yield Hit(jar, message, "warning", name, "Compile it again, or leave it out.")


@rule("ABI-DIR", Gate.ERROR, f"Drop the folder, or name it one of {', '.join(TARGETS)}.")
def abi_dir(app: App) -> Iterator[Hit]:
    """A library lies in a folder of `jni/` that is no ABI. A retired ABI warns."""
    for library in app.aar.misplaced:
        message = (
            "No device loads from here, and newer Android Gradle plugins stop with: "
            f"{library.abi or 'jni'} is not an ABI"
        )
        yield Hit(library.path, message, is_about_folder=True)
    for folder in RETIRED_ABIS:
        for library in app.aar.folders.get(folder, {}).values():
            message = "Its ABI is retired, so it was not checked."
            yield Hit(
                library.path, message, "warning", fix="Drop the folder.", is_about_folder=True
            )


@rule("ABI-SET", Gate.WARNING, "Build every library for every ABI that you ship.")
def abi_set(app: App) -> Iterator[Hit]:
    """The ABIs hold different libraries, or a 32-bit ABI lacks its 64-bit twin. An error where
    an absent library is loaded or needed, and if strict where it implements `native` methods."""
    for abi, gap in app.gaps.items():
        severity, fatal = app.severity_of(gap), gap.wanted or gap.with_natives
        names = ", ".join(gap.lacking[:6]) + (" and more" if gap.lacking[6:] else "")
        message = (
            f"Other ABIs have {names}. Devices of this one {'get' if gap.wanted else 'may get'}: "
            f'UnsatisfiedLinkError: couldn\'t find "{(fatal or gap.lacking)[0]}"'
        )
        fix = None
        if gap.is_stray:
            message = f"jni/{abi} has none of the libraries that Java calls. {message}"
            fix = f"Drop the folder jni/{abi}, or build every library for it."
        elif fatal:
            fix = "Build every library for this ABI too, or drop its folder."
        for name in fatal if severity == "error" else gap.lacking:
            yield Hit(f"jni/{abi}/{name}", message, severity, fix=fix, is_about_folder=True)
    for abi in app.abis:
        if abi in _TWINS and _TWINS[abi] not in app.aar.abis:
            message = (
                f"There is {abi} but no {_TWINS[abi]}. Google Play wants both, and a 64-bit app "
                "gets: UnsatisfiedLinkError: couldn't find the library"
            )
            yield Hit(f"jni/{abi}", message, fix=f"Build {_TWINS[abi]} too.")


@rule("LIB-NAME", Gate.IF_LOADED, "Name the file and its SONAME lib<name>.so, with no version.")
def lib_name(app: App) -> Iterator[Hit]:
    """A library is not named `lib*.so`, so the installer skips it."""
    for library in app.files():
        if not re.fullmatch(r"lib.+\.so", library.name):
            devices = "devices up to API 35, unless the app is debuggable"
            failure = dlopen_fails(devices, f'library "{library.name}" not found')
            message = f"The installer extracts only lib*.so. {failure}"
            yield Hit(library.path, message, "error" if app.is_loaded(library) else "warning")


@rule("STL-SHARED", Gate.WARNING, "Link it statically with hidden symbols, or share one copy.")
def stl_shared(app: App) -> Iterator[Hit]:
    """The AAR bundles `libc++_shared.so`, or a library that another of the app's AARs has too."""
    for library in app.files():
        clash = f"2 files found with path 'lib/<abi>/{library.name}'"
        others = app.copies(library.abi, library.name)[1:]
        for other in others:
            if (other.size, other.checksum) == (library.size, library.checksum):
                message = f"{other.origin} has an identical copy. The app's build stops: {clash}"
                fix = f'Keep one, or add jniLibs.pickFirsts += "**/{library.name}" to the app.'
            else:
                message = (
                    f"{other.origin} has a different copy of {library.name}. The app's build "
                    f"stops: {clash}. After pickFirst one AAR may get: cannot locate symbol"
                )
                fix = "Use releases of both AARs that were built against one copy."
            yield Hit(library.path, message, fix=fix)
        if not others and re.fullmatch(r"lib(c\+\+|gnustl|stlport)_shared\.so", library.name):
            yield Hit(library.path, f"If another AAR has it too, the app's build stops: {clash}")


@rule("SIZE-BUDGET", Gate.ERROR, "Make the AAR smaller, or raise the budget.")
def size_budget(app: App) -> Iterator[Hit]:
    """The AAR is larger than the project's size budget."""
    size, budget = app.aar.size, app.policy.size_budget
    if budget is not None and size > budget:
        message = (
            f"The AAR is {format_size(size)}, which is {format_size(size - budget)} over its "
            f"size budget of {format_size(budget)}."
        )
        yield Hit(app.aar.name, message)
