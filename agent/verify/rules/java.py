"""Rules on where Java meets native code."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from agent.verify.aar import ORT_HEADER, Library
from agent.verify.app import App
from agent.verify.java.classfile import Ref
from agent.verify.java.jni import jni_names
from agent.verify.java.keep import KeepRules
from agent.verify.java.program import Sink
from agent.verify.rules.needed import is_vendor
from agent.verify.rules.registry import SYMBOL, Gate, Hit, rule
from agent.verify.strings import class_names_in, names_absent_from
from agent.verify.system import PUBLIC

# The Android Gradle plugin stores these in an APK as they are, and compresses all others.
_STORED = re.compile(
    r"\.(jpe?g|png|gif|webp|opus|wav|mp[234]|ogg|aac|mpe?g|midi?|smf|jet|rtttl|imy|xmf|m4[av]"
    r"|3gp|3gpp2?|3g2|amr|awb|wm[av]|webm|mkv|tflite)$",
    re.IGNORECASE,
)


def _abis(app: App) -> list[str]:
    """An AAR of classes alone runs wherever the others do."""
    theirs = (abi for other in app.others for abi in other.abis)
    return list(app.aar.abis or dict.fromkeys(theirs))


def _absent_loads(app: App) -> Iterator[str]:
    for name in app.loaded_files:
        if name not in PUBLIC and not is_vendor(app, name):
            found = [bool(app.copies(abi, name)) for abi in _abis(app)]
            ours = any(name in folder for folder in app.aar.abis.values())  # then it is ABI-SET's
            if not ours and not (found and all(found)):
                yield name


@rule("LOAD-NAME", Gate.IF_STRICT, "Correct the name, or ship the library for every ABI.")
def load_name(app: App) -> Iterator[Hit]:
    """A constant that reaches `loadLibrary` names no library. It only warns where the code
    catches the failure or chooses between names."""
    for name in _absent_loads(app):
        flow = app.loaded_files[name]
        verb = "may load" if flow.optional else "loads"
        message = (
            f'{flow.source} {verb} "{flow.value}". On every device, unless another AAR brings it: '
            f'UnsatisfiedLinkError: couldn\'t find "{name}"'
        )
        severity = "warning" if flow.optional else app.if_complete(absent_library=True)
        yield Hit(app.aar.classes[flow.source.owner].jar, message, severity, name)


def _unbound(methods: list[Ref], libraries: list[Library]) -> Iterator[tuple[Ref, bool]]:
    """The methods that nothing can bind, and whether C++ has mangled their symbol."""
    exports = {name for library in libraries if library.elf for name in library.elf.exports}
    mangled = "\n".join(name for name in exports if name.startswith("_Z") and "Java_" in name)
    left = [method for method in methods if exports.isdisjoint(jni_names(method))]
    absent = names_absent_from(libraries, {method.name for method in left})
    for method in left:
        short = jni_names(method)[0]
        as_cpp = f"_Z{len(short)}{short}" in mangled
        if as_cpp or method.name in absent:
            yield method, as_cpp


@rule("JNI-MISSING", Gate.IF_STRICT, 'Implement it, and export it with extern "C" and JNIEXPORT.')
def jni_missing(app: App) -> Iterator[Hit]:
    """A `native` method has no exported symbol, and no library holds its name for
    `RegisterNatives`."""
    methods = [method for java_class in app.aar.classes.values() for method in java_class.natives]
    for abi in (_abis(app) or [""]) if methods else ():
        libraries = list(app.folder(abi).values())
        if any(library.elf is None and app.is_loaded(library) for library in libraries):
            continue  # ELF-HEADER has named the cause
        absent = (
            not libraries
            or any(_absent_loads(app))
            or any(app.closure(library).absent for library in libraries if library.loadable)
        )
        severity = app.if_complete(absent_library=absent)
        for method, as_cpp in _unbound(methods, libraries):
            message = (
                "On every device, at the first call: UnsatisfiedLinkError: No implementation "
                f"found for a native method (tried {SYMBOL})"
            )
            fix = 'Its name is mangled as C++: declare it extern "C".' if as_cpp else None
            path = f"jni/{abi}" if abi else app.aar.classes[method.owner].jar
            yield Hit(path, message, severity, jni_names(method)[0], fix)


@rule("KEEP-RULES", Gate.WARNING, "Add `-keep class <name> { *; }` to the AAR's proguard.txt.")
def keep_rules(app: App) -> Iterator[Hit]:
    """Native code holds the name of one of the AAR's classes, which no consumer rule keeps."""
    texts = (aar.documents.get("proguard.txt", b"") for aar in (app.aar, *app.others))
    rules = KeepRules(b"\n".join(texts).decode(errors="replace"), app.program.classes)
    exposed = {name for name, value in app.aar.classes.items() if not rules.keep(value)}
    found: dict[str, set[str]] = {}  # one ABI's copy speaks for all
    for library, _ in app.libraries() if exposed else ():
        if library.name not in found:
            found[library.name] = class_names_in(library, exposed)
        for name in sorted(found[library.name]):
            message = (
                f"It looks up {SYMBOL}, which R8 may rename or remove. In minified apps: "
                "ClassNotFoundException, or `java_class == null`"
            )
            yield Hit(library.path, message, symbol=name.replace("/", "."))


@rule("ASSET-COMPRESSED", Gate.WARNING, "Tell apps to list the asset's type under noCompress.")
def asset_compressed(app: App) -> Iterator[Hit]:
    """Classes open assets with `openFd`, and an asset is of a type that APKs compress."""
    opener = next(app.program.mentions("android/content/res/AssetManager", "openFd"), None)
    for name in app.aar.entries if opener else ():
        if opener and name.startswith("assets/") and not _STORED.search(name):
            path = PurePosixPath(name)
            message = (
                f"{opener.name.replace('/', '.')} opens assets with openFd, and APKs compress this "
                "one. If it is opened so: FileNotFoundException: This file can not be opened as a "
                "file descriptor; it is probably compressed"
            )
            suffix = path.suffix[1:] or path.name
            line = f'android {{ androidResources {{ noCompress += "{suffix}" }} }}'
            yield Hit(name, message, fix=f"Apps must add to their build script: {line}")


@rule("ORT-API", Gate.ERROR, "Build the Java classes and the libraries from one commit.")
def ort_api(app: App) -> Iterator[Hit]:
    """ONNX Runtime's Java asks for a newer API version than the `ORT_API_VERSION` of the AAR's
    header."""
    headers = (text for name, text in app.aar.documents.items() if name.endswith(ORT_HEADER))
    defined = re.search(rb"#[ \t]*define\s+ORT_API_VERSION\s+(\d{1,9})", b"\n".join(headers))
    if not defined:
        return
    for flow in app.program.trace("initialiseAPIBase", lambda _: Sink(0)):
        caller = app.aar.classes.get(flow.source.owner)
        if caller and isinstance(flow.value, int) and flow.value > int(defined[1]):
            message = (
                f"{flow.source} asks for API version {flow.value}, but {ORT_HEADER} has "
                f"ORT_API_VERSION {int(defined[1])}. On every device: IllegalStateException: There "
                "is a mismatch between the ORT class files and the ORT native library"
            )
            yield Hit(caller.jar, message)
