"""JNA's ways to load a library and to bind Java methods to its plain C functions."""

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from agent.verify.java import bytecode
from agent.verify.java.class_path import ClassPath
from agent.verify.java.classfile import ACC_ABSTRACT, Ref
from agent.verify.java.flows import Flow, Sink, trace
from agent.verify.java.program import STRING, Program

_NATIVE, _NATIVE_LIBRARY = "com/sun/jna/Native", "com/sun/jna/NativeLibrary"
_BINDERS = {(_NATIVE, "register"), (_NATIVE, "load"), (_NATIVE, "loadLibrary")}
_LOADERS = {*_BINDERS, (_NATIVE_LIBRARY, "getInstance")}
OWN_LIBRARY = "libjnidispatch.so"  # in JNA's AAR, and not in its JAR
_CLASS = "Ljava/lang/Class;"
_RENAMERS = ("com/sun/jna/FunctionMapper", "com/sun/jna/InvocationMapper")


class Mapping(NamedTuple):
    """A class whose `native` methods, or an interface whose methods, are a library's functions."""

    owner: str | None  # None: it is computed
    library: str | None  # as `loadLibrary` would call it; None if it is computed
    is_direct: bool


def _argument(target: Ref, methods: set[tuple[str, str]], *wanted: str) -> Sink | None:
    kinds = bytecode.signature(target.descriptor)[0] if target[:2] in methods else []
    return next((Sink(slot) for slot, kind in enumerate(kinds) if kind in wanted), None)


def _names(program: Program, methods: set[tuple[str, str]], *kinds: str) -> list[Flow]:
    flows = (
        flow
        for owner in sorted({owner for owner, _ in methods})
        for flow in trace(program, lambda ref: _argument(ref, methods, *kinds), owner)
    )
    return [_as_on_android(flow) for flow in dict.fromkeys(flows) if not _is_jna(flow.source)]


def _as_on_android(flow: Flow) -> Flow:
    """Only on other systems does JNA take `libx.so` as it is. It may be meant for those."""
    if str(flow.value).startswith("/"):
        return replace(flow, value=None)
    return replace(flow, optional=True) if str(flow.value).endswith(".so") else flow


def loads(program: Program) -> list[Flow]:
    return _names(program, _LOADERS, STRING)


def _is_jna(method: Ref) -> bool:
    return method.owner.rpartition("/")[0] == "com/sun/jna"


def mappings(program: Program) -> Iterator[Mapping]:
    path, names = program.class_path, _names(program, _BINDERS, STRING, f"L{_NATIVE_LIBRARY};")
    classes = trace(program, lambda ref: _argument(ref, _BINDERS, _CLASS), _NATIVE)
    callers = path.users(lambda ref: ref[:2] in _BINDERS, _NATIVE)
    for site, target in program.calls_in(callers):
        if target[:2] not in _BINDERS:
            continue
        owners = [flow for flow in classes if flow.path[-1] == site]
        if _CLASS not in target.descriptor:
            owners = [Flow(Ref(_registered_by(site.method.owner, path)), (site,), False)]
        for flow in owners:
            if not _is_jna(flow.source):
                owner = flow.value.owner if isinstance(flow.value, Ref) else None
                for name in [each.value for each in names if _go_together(each, flow)] or [None]:
                    library = name if isinstance(name, str) else None
                    yield Mapping(owner, library, target.name == "register")


def _go_together(one: Flow, other: Flow) -> bool:
    """Whether two values travel through the same calls, from where the later one joins."""
    return all(a == b for a, b in zip(reversed(one.path), reversed(other.path), strict=False))


def _registered_by(caller: str, path: ClassPath) -> str:
    """Without a class, `register` takes the nearest one around its caller that has natives."""
    while "$" in caller and not (caller in path.classes and path.classes[caller].natives):
        caller = caller.rpartition("$")[0]
    return caller


def functions_of(interface: str, path: ClassPath) -> list[Ref]:
    files = (path.file(name) for name in path.ancestry(interface) if name in path.classes)
    return [m.ref for file in files for m in file.methods.values() if m.flags & ACC_ABSTRACT]


def is_used(path: ClassPath, classes: Container[str]) -> bool:
    return any(each.name in classes for each in path.mentions(_NATIVE))


def may_rename(path: ClassPath) -> bool:
    """Whether the app has a mapper of its own, which decides what each function is called."""
    users = (each for name in _RENAMERS for each in path.mentions(name))
    lambdas = (each for name in _RENAMERS for each in path.mentions(f"()L{name};"))
    return any(not each.name.startswith("com/sun/jna/") for each in (*users, *lambdas))
