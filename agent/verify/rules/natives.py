"""The rule on `native` methods, and on the functions that JNA looks up."""

from collections.abc import Iterator

from agent.verify.app import App, Severity
from agent.verify.binding import Binding, Cause, Unbound
from agent.verify.java import jna
from agent.verify.java.classfile import Ref
from agent.verify.java.jni import jni_names
from agent.verify.rules.java import absent_loads
from agent.verify.rules.registry import SYMBOL, Gate, Hit, rule

_NO_IMPLEMENTATION = (
    f"UnsatisfiedLinkError: No implementation found for a native method (tried {SYMBOL})"
)
_TABLE_FAILS = "On every device, while loading: NoSuchMethodError: Failed to register native method"
_MAKE_THEM_AGREE = "Make the table for RegisterNatives agree with the class; `javap -s` shows it."


@rule("JNI-MISSING", Gate.IF_STRICT, 'Implement it, and export it with extern "C" and JNIEXPORT.')
def jni_missing(app: App) -> Iterator[Hit]:
    """A `native` method has no exported symbol and no entry in a table for `RegisterNatives`, a
    table has an entry that fits no method, or JNA would not find a function. It only warns where
    a library may hide its tables or fill them in at run time."""
    own = app.aar.classes
    mappings = [m for m in jna.mappings(app.loading.program) if m.owner in own or not m.owner]
    direct = {each.owner for each in mappings if each.is_direct}
    natives = [m for name, each in own.items() if name not in direct for m in each.natives]
    for abi in (app.devices or [""]) if natives or mappings else ():
        if _cause_is_named_elsewhere(app, abi):
            continue
        path, severity = f"jni/{abi}" if abi else "classes.jar", _severity(app, abi)
        for mapping in mappings:
            yield from _jna_hits(app, abi, mapping, path, severity)
        # Where the class is computed, JNA may bind any whose methods a library has by name.
        exports = _jna_functions(app, abi, None) if None in direct else set()
        binding = Binding(app, abi, [each for each in natives if each.name not in exports])
        yield from (_unbound_hit(app, each, path, severity) for each in binding.unbound)
        yield from _table_hits(app, binding, severity)


def _table_hits(app: App, binding: Binding, severity: Severity) -> Iterator[Hit]:
    for owner, (library, name) in binding.moved.items():
        message = (
            f"It registers the native methods of {app.class_path.place_of(owner)} for {SYMBOL}, "
            "which no AAR has. On every device, while loading: ClassNotFoundException"
        )
        yield Hit(library.path, message, severity, str(Ref(name)), f'Pass "{owner}" to FindClass.')
    for library, owner, (name, descriptor, _), is_certain in binding.stale():
        message = (
            f"It seems to register {SYMBOL}, which {app.class_path.place_of(owner)} does not "
            f"declare as native. {_TABLE_FAILS}"
        )
        certainty = severity if is_certain else "warning"
        yield Hit(library.path, message, certainty, name + descriptor, _MAKE_THEM_AGREE)


def _cause_is_named_elsewhere(app: App, abi: str) -> bool:
    """By ABI-SET, or by a rule on the header of a library that would have the natives."""
    gap = app.gaps.get(abi)
    is_unsound = any(not each.loadable and app.is_loaded(each) for each in app.folder(abi).values())
    return is_unsound or bool(gap and (gap.wanted or gap.with_natives))


def _severity(app: App, abi: str) -> Severity:
    libraries = [each for each in app.folder(abi).values() if each.loadable]
    lacks_needed = any(s.absent for each in libraries for s in app.linkers[abi].scopes(each))
    gap = app.gaps.get(abi)
    if gap and not app.loading.files.keys().isdisjoint(gap.lacking):
        return "warning"  # Java does without that library here, and so without its natives
    return app.if_complete(absent_library=not libraries or lacks_needed or any(absent_loads(app)))


def _unbound_hit(app: App, unbound: Unbound, path: str, severity: Severity) -> Hit:
    method, cause, entry = unbound
    place, fix = app.class_path.place_of(method.owner), None
    message = (
        f"Nothing implements a native method of {place}. On every device, at the first call: "
        f"{_NO_IMPLEMENTATION}"
    )
    if cause is Cause.MANGLED:
        fix = 'Its name is mangled as C++: declare it extern "C".'
    elif entry:
        message = (
            f"{place} declares {method.name}{method.descriptor}, but the library registers "
            f"{entry.name}{entry.descriptor}. {_TABLE_FAILS}"
        )
        fix = _MAKE_THEM_AGREE
    elif cause is Cause.HIDDEN:
        message = (
            f"Nothing visibly binds the native methods of {place}, though JNI_OnLoad may do it "
            f"from a hidden table. If it does not: {_NO_IMPLEMENTATION}"
        )
        severity = "warning"
    elif cause is Cause.BUILT_AT_RUN_TIME:
        message = (
            "Some native methods could not be checked. A library has their names and descriptors, "
            f"so it probably registers them from code. If it does not: {_NO_IMPLEMENTATION}"
        )
        severity, fix = "warning", "Nothing, if they work. A static table can be checked."
    return Hit(path, message, severity, jni_names(method)[0], fix)


def _jna_functions(app: App, abi: str, library: str | None) -> set[str]:
    """What `dlsym` finds through the library, or through any if its name is not known."""
    if abi not in app.linkers:
        return set()
    linker = app.linkers[abi]
    roots = [linker.files[f"lib{library}.so"]] if library else linker.files.values()
    scopes = [linker.load(root) for root in roots]
    bundled = (elf.default_exports for scope in scopes for elf in scope.bundled.values())
    system = map(linker.system.symbols_of, {name for scope in scopes for name in scope.system})
    return set().union(*bundled, *system)


def _jna_hits(
    app: App, abi: str, mapping: jna.Mapping, path: str, severity: Severity
) -> Iterator[Hit]:
    owner, library, is_direct = mapping
    file = f"lib{library}.so"
    if owner is None or not abi:
        return
    if library and file not in app.folder(abi):
        if not (found := set(app.systems[abi].symbols_of(file))):
            return  # LOAD-NAME names the cause
    else:
        found = _jna_functions(app, abi, library)
    if library is None or jna.may_rename(app.class_path):
        severity = "warning"
    methods: list[Ref] = [*app.aar.classes[owner].natives]
    for method in methods if is_direct else jna.functions_of(owner, app.class_path):
        if method.name not in found:
            message = (
                f"{app.class_path.place_of(owner)} calls {file if library else 'a library'} "
                f"through JNA. On every device, {'while loading' if is_direct else 'at the call'}: "
                f"UnsatisfiedLinkError: Error looking up function '{SYMBOL}'"
            )
            fix = "Export the function under that name, or generate the bindings again."
            yield Hit(path, message, severity, method.name, fix)
