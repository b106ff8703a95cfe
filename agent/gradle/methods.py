"""Properties and methods of any value, with those that take a block or change their object."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.gradle.library import METHODS, file_member, load
from agent.gradle.values import (
    MISSING,
    Arguments,
    Closure,
    File,
    Host,
    Unknown,
    Value,
    flatten,
    lift,
    likely,
    settle,
)

if TYPE_CHECKING:
    from agent.gradle.interpreter import Interpreter

LOOPS = ("each", "forEach", "for", "collect", "map", "filter", "findAll", "any")
_GETTERS = ("get", "getAt", "getProperty", "getValue", "findProperty", "property")
_WITH_ITSELF = ("let", "run", "with", "use", "withInputStream", "withReader", "map", "flatMap")


def get_member(run: Interpreter, target: Value, name: str) -> Value:
    if isinstance(target, Host):
        if (found := target.get(name)) is not MISSING:
            return found
        target = settle(target)
    if isinstance(target, dict):
        return target if name == "properties" else target.get(name, target.get(MISSING))
    if isinstance(target, tuple) and name in ("key", "value"):
        return target[name == "value"]
    return call_method(run, target, name, Arguments())


def call_method(run: Interpreter, target: Value, name: str, arguments: Arguments) -> Value:
    closure = arguments.closure
    if closure and name in ("apply", "also", "tap"):
        closure(target, delegate=MISSING if name == "also" else target)
        return target
    if closure and name in ("with", "run", "let") and target is not None:
        return closure(target, delegate=MISSING if name == "let" else target)
    if isinstance(target, Host):
        if (found := target.call(name, arguments)) is not MISSING:
            return found
        if (target := settle(target)) and isinstance(target, Host):
            return Unknown(f"it depends on {name}()")
    if isinstance(target, Unknown):
        return _of_unknown(run, target, name, arguments)
    values = [settle(value) for value in arguments.values]
    if isinstance(target, Closure):
        return target(*arguments.values)
    if isinstance(target, dict) and isinstance(member := target.get(name), Closure):
        return member(*arguments.values, *filter(None, [closure]))
    if closure:
        return _with_block(run, target, name, closure)
    if isinstance(target, File):
        if (found := file_member(target, name, values, run.files)) is not MISSING:
            return found
    elif isinstance(target, dict | list) and _change(run, target, name, values):
        return target
    elif isinstance(target, dict) and name in _GETTERS and values:
        default = target.get(MISSING, values[1] if values[1:] else None)
        return lift(lambda key: target.get(key, default), values[0])
    if target is None and name not in ("isPresent", "present", "getOrElse", "orElse", "orEmpty"):
        return True if name.startswith("isNullOr") else None  # as after `?.`
    if name in METHODS:
        return lift(METHODS[name], target, *values)
    return Unknown(f"{run.place} uses `{name}`")


def _of_unknown(run: Interpreter, target: Unknown, name: str, arguments: Arguments) -> Value:
    with run.doubting(target.why):
        if target.likely is not MISSING and (target.likely is not None or not arguments.closure):
            return Unknown(target.why, likely(call_method(run, target.likely, name, arguments)))
    if arguments.closure:
        with run.doubting(target.why, is_likely=target.likely is MISSING):
            arguments.closure(Unknown(target.why), Unknown(target.why))
    return Unknown(target.why, target.likely)


def _with_block(run: Interpreter, target: Value, name: str, closure: Closure) -> Value:
    if target is None:
        return None
    if isinstance(target, list | dict) and name in LOOPS:
        items = list(target.items() if isinstance(target, dict) else target)
        results = [closure(item) for item in items]
        if name in ("collect", "map"):
            return results
        if name == "any":
            return lift(lambda *tests: any(tests), *results)
        return lift(lambda *tests: [i for i, ok in zip(items, tests, strict=True) if ok], *results)
    if name in _WITH_ITSELF:
        return closure(target)
    if name == "takeIf":
        return run.choose(closure(target), lambda: target, lambda: None)
    if name in ("ifEmpty", "ifBlank", "getOrElse"):
        return target or closure()
    if isinstance(target, dict) and name in ("call", "invoke"):
        return closure(target, delegate=target)
    return _of_unknown(run, Unknown(f"{run.place} uses `{name}`"), name, Arguments(closure=closure))


def _change(run: Interpreter, target: Value, name: str, values: list[Value]) -> bool:
    if isinstance(target, dict):
        if name in ("set", "put", "setProperty") and len(values) == 2:
            return run.store(target, *values)
        if name == "load" and values:
            load(loaded := dict[str, Value](), values[0], run.files)
            target.update({key: run.tainted(value) for key, value in loaded.items()})
        return name == "load"
    if name in ("add", "addAll", "push"):
        target.extend([run.tainted(value) for value in flatten(values)][: 10_000 - len(target)])
    elif name in ("remove", "removeAll", "clear", "retainAll"):
        why = f"{run.place} removes from a list"
        gone = list(target if name == "clear" else flatten(values))
        is_plain = not run.doubt and name != "retainAll"
        target[:] = [v if is_plain else Unknown(why, likely(v)) for v in target if v not in gone]
    else:
        return False
    return True
