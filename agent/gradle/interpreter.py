"""Evaluates a script's tree. It runs nothing, and reads only the source's own files.

Where a condition is unknown it takes both ways, and marks all that they do with a `Doubt`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agent.gradle import syntax
from agent.gradle.blocks import ANY, Block
from agent.gradle.files import Files
from agent.gradle.library import FUNCTIONS, OPERATORS, Static
from agent.gradle.methods import call_method, get_member
from agent.gradle.parser import parse
from agent.gradle.scope import Function, Scope
from agent.gradle.values import (
    MISSING,
    Arguments,
    Closure,
    Doubt,
    Host,
    Unknown,
    Value,
    lift,
    likely,
    settle,
    text_of,
)

_MAX_STEPS = 500_000
_MAX_CALLS = 24  # within one another; each takes up to some 30 of Python's 1000 frames


class TooInvolved(Exception):
    """The scripts loop or recurse without end, as far as we can tell."""


@dataclass
class _Returned(Exception):
    value: Value


class Interpreter:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.doubt: Doubt | None = None
        self.place = ""  # the script and line that is being read
        self.shared: dict[str, Value] = {}  # what buildSrc defines
        self._early: list[tuple[Doubt, Value]] = []  # what this call may have returned already
        self._steps = self._calls = 0

    def run(self, script: str, delegate: Value) -> dict[str, Value]:
        """Gives the script's variables."""
        tree = parse(self.files.text(script) or "", kotlin=script.endswith((".kts", ".kt")))
        scope = Scope(script, delegate=delegate, doubt=self.doubt)
        self.body_of(tree, scope)
        return scope.variables

    def body_of(self, body: syntax.Node, scope: Scope) -> Value:
        if self._calls >= _MAX_CALLS:
            raise TooInvolved
        outer = self.doubt, self._early, self.place
        early = self._early = list[tuple[Doubt, Value]]()
        self._calls += 1
        try:
            result = self.value(body, scope)
        except _Returned as returned:
            result = returned.value
        finally:
            self._calls -= 1
            self.doubt, self._early, self.place = outer
        for doubt, value in reversed(early):
            result = doubt.taint(settle(value), settle(result))
        return result

    @contextmanager
    def doubting(self, why: str, *, is_likely: bool = True) -> Iterator[Doubt]:
        outer = self.doubt
        self.doubt = Doubt(why, is_likely and (not outer or outer.is_likely))
        try:
            yield self.doubt
        finally:
            self.doubt = outer

    def tainted(self, new: Value, old: Value = MISSING) -> Value:
        if not self.doubt or isinstance(new, Closure) or settle(new) is old:
            return new
        return self.doubt.taint(settle(new), old)

    def value(self, node: syntax.Node | None, scope: Scope) -> Value:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooInvolved
        match node:
            case syntax.Constant(value):
                return value
            case syntax.Template(parts):
                values = (self.value(part, scope) for part in parts)
                return lift(lambda *each: "".join(map(text_of, each)), *values)
            case syntax.Name(name):
                return self._look_up(name, scope)
            case syntax.Member(target, name):
                owner, own = self.value(target, scope), self._extension(name, scope)
                if own and own.node.is_getter:
                    return own(delegate=owner)
                found = get_member(self, owner, name)
                return found() if isinstance(found, Function) and found.node.is_getter else found
            case syntax.Call():
                return self._call(node, scope)
            case syntax.Operation():
                return self._operate(node, scope)
            case syntax.Body(statements):
                return self._statements(statements, scope)
            case syntax.Lambda():
                return Function(self, node, scope)
            case syntax.Declare():
                scope.variables[node.name] = self._declared(node, scope)
            case syntax.Assign():
                return self._assign(node, scope)
            case syntax.If(condition, then, otherwise):
                first, second = (self._branch(each, scope) for each in (then, otherwise))
                return self.choose(self.value(condition, scope), first, second)
            case syntax.Return(value):
                raise _Returned(self.value(value, scope))
            case syntax.Members(body):
                self.value(body, inner := Scope(scope.script, scope, doubt=self.doubt))
                return inner.variables
            case syntax.Unreadable(words):
                return self._unreadable(words, scope)
        return None

    def _branch(self, node: syntax.Node, scope: Scope) -> Callable[[], Value]:
        return lambda: self.value(node, Scope(scope.script, scope, doubt=self.doubt))

    def choose(self, test: Value, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        if not isinstance(test := settle(test), Unknown):
            return then() if test else other()
        expected = test.likely is not MISSING and bool(test.likely)
        result, has_returned = MISSING, False
        # The likelier way comes last, so that its values are the placeholders.
        ways = (other, then) if expected else (then, other)
        for branch, is_likely in zip(ways, (test.likely is MISSING, True), strict=True):
            with self.doubting(test.why, is_likely=is_likely) as doubt:
                try:
                    result = likely(settle(branch()))
                except _Returned as returned:
                    self._early.append((doubt, returned.value))
                    has_returned = True
        if has_returned:  # what follows in this call may not run
            self.doubt = self.doubt or Doubt(test.why)
        return Unknown(test.why, result)

    def _statements(self, statements: list[tuple[int, syntax.Node]], scope: Scope) -> Value:
        for _, node in statements:  # functions and objects may be used before they are defined
            match node:
                case syntax.Declare(value=syntax.Lambda(is_function=True) | syntax.Members()):
                    self.value(node, scope)
        result, outer = None, self.place
        for line, node in statements:
            self.place = f"{scope.script}:{line}"
            result = self.value(node, scope)
        self.place = outer
        return result

    def _unreadable(self, words: frozenset[str], scope: Scope) -> Value:
        unknown = Unknown(f"{self.place} could not be read")
        for word in words:
            if holder := scope.holder(word):
                holder.variables[word] = Unknown(unknown.why, likely(holder.variables[word]))
        with self.doubting(unknown.why):
            for word in sorted(words):
                self._ask_delegates(scope, word, Arguments([unknown]))
        return unknown

    def _look_up(self, name: str, scope: Scope) -> Value:
        delegates = scope.delegates()
        if (own := self._extension(name, scope)) and own.node.is_getter:
            return own(delegate=next(iter(delegates), MISSING))
        if holder := scope.holder(name):
            return holder.variables[name]
        if name in ("this", "delegate") and delegates:
            return delegates[0]
        for each in delegates:
            if isinstance(each, dict) and name in each:
                return each[name]
            if isinstance(each, Host) and (found := each.find(name)) is not MISSING:
                return found
        if name in self.shared:
            return self.shared[name]
        hosts = (each.get(name) for each in delegates if isinstance(each, Host))
        opened = () if name[:1].isupper() else (each for each in hosts if each is not MISSING)
        return next(iter(opened), Static(name))

    def _declared(self, node: syntax.Declare, scope: Scope) -> Value:
        source = node.value
        if not node.is_delegated:
            return self.value(source, scope)
        if not isinstance(source, syntax.Call):  # `by project`, `by extra`, `by getting`
            if getattr(source, "name", "") not in ("getting", "creating", "registering"):
                lookup = syntax.Call(source, "findProperty", [syntax.Constant(node.name)])
                return self.value(lookup, scope)
            source = syntax.Call(getattr(source, "target", None), getattr(source, "name", ""))
        if source.name == "extra" and source.arguments:
            given = self.value(source.arguments[0], scope)
            owner = syntax.Member(source.target or syntax.Name("project"), "extra")
            constant = syntax.Constant(given() if isinstance(given, Closure) else given)
            return self.value(syntax.Assign(syntax.Member(owner, node.name), constant), scope)
        if source.name in ("getting", "creating", "registering"):
            arguments = [syntax.Constant(node.name), *source.arguments]
            source = syntax.Call(source.target, "named", arguments, type=source.type)
        return self.value(source, scope)

    def _assign(self, node: syntax.Assign, scope: Scope) -> Value:
        value, target = self.value(node.value, scope), node.target
        if isinstance(target, syntax.Name):
            name, holder = target.name, scope.holder(target.name)
            if not holder:
                owners = [d for d in scope.delegates() if isinstance(d, dict | Host)]
                if any(self.store(owner, name, value, adds=node.adds) for owner in owners):
                    return value
                holder = list(scope.chain())[-1]  # a variable of the whole script
            old = holder.variables.get(name, MISSING)
            value = lift(OPERATORS["+"], old, value) if node.adds else value
            holder.variables[name] = (
                value if holder.doubt is self.doubt else self.tainted(value, old)
            )
        elif isinstance(target, syntax.Member):
            self.store(self.value(target.target, scope), target.name, value, adds=node.adds)
        elif isinstance(target, syntax.Call) and target.name == "get" and target.arguments:
            key = settle(self.value(target.arguments[0], scope))
            self.store(self.value(target.target, scope), key, value, adds=node.adds)
        return value

    def store(self, owner: Value, key: Value, value: Value, *, adds: bool = False) -> bool:
        if not isinstance(key, str):
            key, value = MISSING, Unknown(f"{self.place} sets a property whose name is unknown")
        if isinstance(owner, dict):
            old = owner.get(key, MISSING)
            owner[key] = self.tainted(lift(OPERATORS["+"], old, value) if adds else value, old)
            return True
        is_host = isinstance(owner, Host) and key is not MISSING
        return is_host and owner.set(key, value, adds=adds) is not MISSING

    def _operate(self, node: syntax.Operation, scope: Scope) -> Value:
        def right() -> Value:
            return self.value(node.right, scope)

        sign, left = node.sign, self.value(node.left, scope)
        if sign == "<<":
            return call_method(self, left, "add", Arguments([right()]))
        if sign == "finally":
            right()
            return left
        if sign == "as" and isinstance(left, Host):
            return left
        left = settle(left)
        if sign == "catch":  # what is known did not fail
            if not isinstance(left, Unknown):
                return left
            return self.choose(Unknown(left.why, True), lambda: left, right)
        if sign == "?:":
            is_kotlin = scope.script.endswith((".kts", ".kt"))
            test = lift(lambda value: value is not None if is_kotlin else bool(value), left)
            return self.choose(test, lambda: left, right)
        if sign in ("&&", "||"):
            decisive = sign == "||"
            if not isinstance(left, Unknown):
                return decisive if bool(left) is decisive else lift(bool, right())
            if (second := lift(bool, right())) is decisive:
                return decisive
            return lift(lambda a, b: bool(a or b if decisive else a and b), left, second)
        if sign not in OPERATORS:
            return Unknown(f"{self.place} uses `{sign}`")
        return lift(OPERATORS[sign], left, right())

    def _call(self, node: syntax.Call, scope: Scope) -> Value:
        target = self._property_being_set(node, scope) or self.value(node.target, scope)
        values = [self.value(each, scope) for each in node.arguments]
        named = {key: settle(self.value(each, scope)) for key, each in node.named.items()}
        closure = values.pop() if values and isinstance(values[-1], Closure) else None
        arguments, name = Arguments(values, named, closure, node.type), node.name
        if isinstance(node.target, syntax.Template) and name == "call":  # `"${kind}Api"(...)`
            name = target if isinstance(target, str) else ANY
        elif node.target:
            if own := self._extension(name, scope):
                return own.invoke(arguments, delegate=target)
            return call_method(self, target, name, arguments)
        holder = scope.holder(name)
        tables = (d.get(name) for d in scope.delegates() if isinstance(d, dict))
        for found in (holder and holder.variables[name], *tables, self.shared.get(name)):
            if isinstance(found, Function):
                receivers = scope.delegates() if found.node.is_extension else []
                return found.invoke(arguments, *receivers[:1])
        if name in FUNCTIONS:
            return FUNCTIONS[name](arguments)
        if closure and name in ("with", "run", "lazy", "provider"):
            return closure(delegate=values[0] if values else MISSING)
        return self._ask_delegates(scope, name, arguments)

    def _property_being_set(self, node: syntax.Call, scope: Scope) -> Block | None:
        """In `name.set(...)`, as in `name = ...`, the name is the nearest block's own."""
        if node.name != "set" or not isinstance(node.target, syntax.Name):
            return None
        name, nearest = node.target.name, next(iter(scope.delegates()), None)
        is_own = isinstance(nearest, Block) and not (scope.holder(name) or name in ("ext", "extra"))
        return nearest.child(name) if is_own and nearest else None

    def _extension(self, name: str, scope: Scope) -> Function | None:
        """What a Kotlin script adds to a type."""
        own = (scope.holder(name) or scope).variables.get(name, self.shared.get(name))
        return own if isinstance(own, Function) and own.node.is_extension else None

    def _ask_delegates(self, scope: Scope, name: str, arguments: Arguments) -> Value:
        for each in scope.delegates():
            if isinstance(each, Host) and (found := each.call(name, arguments)) is not MISSING:
                return found
            if isinstance(each, dict | list) and re.fullmatch("load|set|put|add(All)?", name):
                return call_method(self, each, name, arguments)
        return Unknown(f"it depends on {name}()")
