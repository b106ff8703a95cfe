"""Rules on the libraries, classes and assets that Java and native code ask each other for."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from agent.verify.aar import ORT_HEADER
from agent.verify.app import App
from agent.verify.java import jna
from agent.verify.java.flows import Sink, trace
from agent.verify.java.keep import KeepRules
from agent.verify.rules.needed import is_vendor
from agent.verify.rules.registry import SYMBOL, Gate, Hit, rule
from agent.verify.strings import class_names_in
from agent.verify.system import PUBLIC
from agent.verify.unchecked import lacks_jna_library

# The Android Gradle plugin stores these in an APK as they are, and compresses all others.
_STORED = re.compile(
    r"\.(jpe?g|png|gif|webp|opus|wav|mp[234]|ogg|aac|mpe?g|midi?|smf|jet|rtttl|imy|xmf|m4[av]"
    r"|3gp|3gpp2?|3g2|amr|awb|wm[av]|webm|mkv|tflite)$",
    re.IGNORECASE,
)


def absent_loads(app: App) -> Iterator[str]:
    """Without those that the AAR has in the wrong folder or under a wrong name, as others say."""
    files = [each for folder in app.aar.abis.values() for each in folder.values()]
    ours = {each.proper_name for each in (*files, *app.aar.misplaced)}
    for name in app.loading.files:
        is_bundled = name in ours or (app.devices and all(app.copies(a, name) for a in app.devices))
        if not (is_bundled or name in PUBLIC or is_vendor(app, name)):
            yield name


@rule("LOAD-NAME", Gate.IF_STRICT, "Correct the name, or ship the library for every ABI.")
def load_name(app: App) -> Iterator[Hit]:
    """A constant that reaches `loadLibrary` or JNA names no library. It only warns where the
    code catches the failure or chooses between names."""
    for name in absent_loads(app):
        flow = app.loading.files[name]
        verb = "may load" if flow.optional else "loads"
        message = (
            f'{flow.source} {verb} "{flow.value}". On every device, unless another AAR brings it: '
            f'UnsatisfiedLinkError: couldn\'t find "{name}"'
        )
        severity = "warning" if flow.optional else app.if_complete(absent_library=True)
        yield Hit(app.aar.classes[flow.source.owner].jar, message, severity, name)
    if app.policy.own and not app.policy.has_unread_dependencies and lacks_jna_library(app):
        message = f"The classes use JNA. On every device: Native library {SYMBOL} not found"
        fix = "Depend on JNA's AAR, not its JAR: net.java.dev.jna:jna:<version>@aar."
        yield Hit("classes.jar", message, "warning", jna.OWN_LIBRARY, fix)


@rule("KEEP-RULES", Gate.WARNING, "Add `-keep class <name> { *; }` to the AAR's proguard.txt.")
def keep_rules(app: App) -> Iterator[Hit]:
    """Native code holds the name of one of the AAR's classes, which no consumer rule keeps."""
    texts = (aar.documents.get("proguard.txt", b"") for aar in (app.aar, *app.others))
    rules = KeepRules(b"\n".join(texts).decode(errors="replace"), app.class_path.classes)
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
    opener = next(app.class_path.mentions("android/content/res/AssetManager", "openFd"), None)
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
    name = "initialiseAPIBase"
    for flow in trace(app.loading.program, lambda ref: Sink(0) if ref.name == name else None, name):
        caller = app.aar.classes.get(flow.source.owner)
        if caller and isinstance(flow.value, int) and flow.value > int(defined[1]):
            message = (
                f"{flow.source} asks for API version {flow.value}, but {ORT_HEADER} has "
                f"ORT_API_VERSION {int(defined[1])}. On every device: IllegalStateException: There "
                "is a mismatch between the ORT class files and the ORT native library"
            )
            yield Hit(caller.jar, message)
