"""The rule on `native` methods."""

from collections.abc import Iterator

from agent.verify.app import App, Severity
from agent.verify.binding import Binding, Unbound
from agent.verify.java import jna
from agent.verify.java.classfile import Ref
from agent.verify.java.jni import jni_names
from agent.verify.registrations import Misfit, Registrations
from agent.verify.rules import jna_functions
from agent.verify.rules.java import absent_loads
from agent.verify.rules.registry import SYMBOL, Gate, Hit, rule

MAX_PAIRED = 200  # of the entries that fit no method, those that are tried for an unbound one
_NO_IMPLEMENTATION = (
    f"UnsatisfiedLinkError: No implementation found for a native method (tried {SYMBOL})"
)
_TABLE_FAILS = "On every device, while loading: NoSuchMethodError: Failed to register native method"
_MAKE_THEM_AGREE = "Make the table for RegisterNatives agree with the class; `javap -s` shows it."
_ABSENT = "Nothing implements a native method of CLASS. On every device, at the first call"
# What is the matter, a fix other than the rule's, and whether it is certain.
_UNBOUND = {
    Unbound.ABSENT: (_ABSENT, None, True),
    Unbound.NO_ENTRY: (_ABSENT, "Add ENTRY to the class's table for RegisterNatives.", True),
    Unbound.MANGLED: (_ABSENT, 'Its name is mangled as C++: declare it extern "C".', True),
    Unbound.NO_ON_LOAD: (
        "There is a table for CLASS, but no JNI_OnLoad is exported to register it. On every device",
        'Export JNI_OnLoad, with extern "C" and JNIEXPORT, and in the version script if any.',
        True,
    ),
    Unbound.HIDDEN: (
        "Nothing visibly binds the native methods of CLASS, though JNI_OnLoad may do it from a "
        "hidden table. If it does not",
        None,
        False,
    ),
    Unbound.BUILT_AT_RUN_TIME: (
        "Some native methods could not be checked. A library has their names and descriptors, so "
        "it probably registers them from code. If it does not",
        "Nothing, if they work. A static table can be checked.",
        False,
    ),
    Unbound.NOT_LOADED: (
        "A native method of CLASS is in a library that the classes never load. Unless the app does",
        "Pass that library's name to System.loadLibrary.",
        False,
    ),
}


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
        if _lacks_a_sound_library(app, abi):
            continue
        severity = _severity(app, abi)
        for mapping in mappings:
            yield from jna_functions.absent_functions(app, abi, mapping, severity)
        # Where the class is computed, JNA may bind any whose methods a library has by name.
        exports = jna_functions.functions_in(app, abi, None) if None in direct else set()
        binding = Binding(app, abi, [each for each in natives if each.name not in exports])
        yield from _jni_hits(app, abi, binding, severity)
        yield from _class_hits(app, abi, binding.registrations, severity)


def _jni_hits(app: App, abi: str, binding: Binding, severity: Severity) -> Iterator[Hit]:
    own, place_of = app.aar.classes, app.class_path.place_of
    misfits = [each for each in binding.registrations.misfits() if each.owner in own]
    for method, why in binding.unbound():
        fact, fix, is_certain = _UNBOUND[why]
        message = f"{fact.replace('CLASS', place_of(method.owner))}: {_NO_IMPLEMENTATION}"
        declared = method.name + method.descriptor
        if why is not Unbound.MANGLED and (misfit := _meant_for(method, why, misfits)):
            misfits.remove(misfit)
            message = (
                f"{place_of(method.owner)} declares {declared}, but the library registers "
                f"{misfit.entry.name}{misfit.entry.descriptor}. {_TABLE_FAILS}"
            )
            fix = _MAKE_THEM_AGREE
            is_certain = misfit.is_certain or why is not Unbound.BUILT_AT_RUN_TIME
        path = f"jni/{abi}" if abi else own[method.owner].jar
        certainty = severity if is_certain else "warning"
        yield Hit(
            path, message, certainty, jni_names(method)[0], fix and fix.replace("ENTRY", declared)
        )
    for owner, (name, descriptor, _), is_certain in misfits:
        message = (
            f"A library seems to register {SYMBOL}, which {place_of(owner)} does not declare as "
            f"native. {_TABLE_FAILS}"
        )
        certainty = severity if is_certain else "warning"
        yield Hit(f"jni/{abi}", message, certainty, name + descriptor, _MAKE_THEM_AGREE)


def _meant_for(method: Ref, why: Unbound, misfits: list[Misfit]) -> Misfit | None:
    """An entry of its class with its name, or else, as after a typo, with its descriptor."""
    ours = [each for each in misfits[:MAX_PAIRED] if each.owner == method.owner]
    alike = [each for each in ours if each.entry.name == method.name]
    if why is Unbound.NO_ENTRY:
        alike += (each for each in ours if each.entry.descriptor == method.descriptor)
    return next(iter(alike), None)


def _class_hits(app: App, abi: str, tables: Registrations, severity: Severity) -> Iterator[Hit]:
    own, place_of = app.aar.classes, app.class_path.place_of
    for owner, (library, name, is_certain) in tables.misnamed.items():
        message = (
            f"{library.name} has a table for {place_of(owner)}, but names the class {SYMBOL}. If "
            "that goes to FindClass, then while loading: ClassNotFoundException"
        )
        if owner in own:
            certainty = severity if is_certain else "warning"
            yield Hit(f"jni/{abi}", message, certainty, name, f'Pass "{owner}" to FindClass.')
    for methods in tables.too_few():
        message = (
            f"{' and '.join(place_of(each.owner) for each in methods[:4])} each have a table and "
            f"declare {SYMBOL}, but there are fewer entries for it. Unless they share one: "
            "UnsatisfiedLinkError: No implementation found"
        )
        if any(each.owner in own for each in methods):
            declared = methods[0].name + methods[0].descriptor
            yield Hit(f"jni/{abi}", message, "warning", declared, _MAKE_THEM_AGREE)


def _lacks_a_sound_library(app: App, abi: str) -> bool:
    """A rule on folders or headers then names the cause, from which the natives follow."""
    if not abi:
        return bool(app.aar.misplaced)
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
