"""The variables of a script, and the functions and blocks that keep them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent.gradle import syntax
from agent.gradle.values import MISSING, Arguments, Closure, Doubt, Value

if TYPE_CHECKING:
    from agent.gradle.interpreter import Interpreter


@dataclass
class Scope:
    script: str
    parent: Scope | None = None
    delegate: Value = MISSING  # what a block configures
    doubt: Doubt | None = None  # under which its variables came to be
    variables: dict[str, Value] = field(default_factory=dict)

    def chain(self) -> Iterator[Scope]:
        yield self
        yield from self.parent.chain() if self.parent else ()

    def holder(self, name: str) -> Scope | None:
        return next((scope for scope in self.chain() if name in scope.variables), None)

    def delegates(self) -> list[Value]:
        return [scope.delegate for scope in self.chain() if scope.delegate is not MISSING]


@dataclass(eq=False)
class Function(Closure):
    interpreter: Interpreter
    node: syntax.Lambda
    scope: Scope

    def __call__(self, *values: Value, delegate: Value = MISSING) -> Value:
        return self.invoke(Arguments(list(values)), delegate)

    def invoke(self, arguments: Arguments, delegate: Value = MISSING) -> Value:
        run, parameters = self.interpreter, self.node.parameters
        values = [*arguments.values, *filter(None, [arguments.closure])]
        if arguments.named and not arguments.named.keys() <= parameters.keys():
            values.insert(0, arguments.named)
        if len(values) == 1 < len(parameters) and isinstance(values[0], tuple):
            values = list(values[0])
        scope = Scope(self.scope.script, self.scope, delegate, run.doubt)
        scope.variables = dict(zip(parameters or ["it"], values, strict=False))
        for name, default in parameters.items():
            if name not in scope.variables:
                given = arguments.named.get(name, MISSING)
                scope.variables[name] = run.value(default, scope) if given is MISSING else given
        return run.body_of(self.node.body, scope)
