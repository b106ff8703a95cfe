"""The part of JNI-MISSING that is about the functions which JNA looks up."""

from collections.abc import Iterator

from agent.verify.app import App, Severity
from agent.verify.java import jna
from agent.verify.rules.registry import SYMBOL, Hit


def functions_in(app: App, abi: str, library: str | None) -> set[str]:
    """What `dlsym` finds through the library, or through any if its name is not known."""
    if abi not in app.linkers:
        return set()
    linker = app.linkers[abi]
    roots = [linker.files[f"lib{library}.so"]] if library else linker.files.values()
    scopes = [linker.load(root) for root in roots]
    bundled = (elf.default_exports for scope in scopes for elf in scope.bundled.values())
    system = map(linker.system.symbols_of, {name for scope in scopes for name in scope.system})
    return set().union(*bundled, *system)


def absent_functions(app: App, abi: str, mapping: jna.Mapping, severity: Severity) -> Iterator[Hit]:
    owner, library, is_direct = mapping
    file = f"lib{library}.so"
    if owner is None or not abi:
        return
    if library and file not in app.folder(abi):
        if not (found := set(app.systems[abi].symbols_of(file))):
            return  # LOAD-NAME names the cause
    else:
        found = functions_in(app, abi, library)
    if library is None or jna.may_rename(app.class_path):
        severity = "warning"
    methods = app.aar.classes[owner].natives
    for method in methods if is_direct else jna.functions_of(owner, app.class_path):
        if method.name not in found:
            message = (
                f"{app.class_path.place_of(owner)} calls {file if library else 'a library'} "
                f"through JNA. On every device, {'while loading' if is_direct else 'at the call'}: "
                f"UnsatisfiedLinkError: Error looking up function '{SYMBOL}'"
            )
            fix = "Export the function under that name, or generate the bindings again."
            yield Hit(f"jni/{abi}", message, severity, method.name, fix)
