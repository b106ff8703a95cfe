"""Parses as much of Groovy and Kotlin as build scripts use. Any text gives a tree.

A statement that is not understood becomes `Unreadable`, and parsing goes on after it.
"""

from functools import reduce

from agent.gradle.expressions import CLOSERS, PRIMITIVES, Expressions, ParseError, as_call
from agent.gradle.syntax import (
    NULL,
    Assign,
    Body,
    Call,
    Constant,
    Declare,
    If,
    Lambda,
    Member,
    Members,
    Name,
    Node,
    Operation,
    Return,
    Unreadable,
)
from agent.gradle.tokens import Token, tokenize

_MODIFIERS = {"private", "public", "protected", "internal", "static", "final", "const", "override"}
_MODIFIERS |= {"abstract", "open", "inline", "data", "lateinit", "sealed", "enum", "companion"}
_IN_PARAMETERS = {",", ":", ".", "<", ">", "?", "(", ")", "[", "]"}
_UNDECIDED = Unreadable(frozenset())


def parse(text: str, *, kotlin: bool) -> Body:
    try:
        return _Parser(tokenize(text, kotlin=kotlin), kotlin).statements()
    except RecursionError:
        return Body([(1, Unreadable(frozenset({"android", "dependencies", "publishing"})))])


class _Parser(Expressions):
    def embedded(self, tokens: list[Token]) -> Node:
        return _Parser(tokens, self.kotlin).statements()

    def statements(self, *stops: str) -> Body:
        found: list[tuple[int, Node]] = []
        while (first := self.peek()).kind != "end" and first.text not in stops:
            start, self.in_brackets = self.at, False
            if self.accept(";"):
                continue
            try:
                node = self._statement()
                if not (self.peek().starts_line or self.peek().text in (";", *stops)):
                    # Groovy needs nothing between a block and the statement after it.
                    self.at -= 1
                    self.expect("}")
            except ParseError:
                self.at = start
                self._skip_statement()
                words = (t.text for t in self.tokens[start : self.at] if t.kind == "name")
                node = Unreadable(frozenset(words))
            found.append((first.line, node))
        return Body(found)

    def _skip_statement(self) -> None:
        self.skip()
        while self.peek().text in (".", "?.", "?:") or not (
            self.peek().starts_line or self.peek().text in (";", "}")
        ):
            self.skip()

    def _block(self, *, opened: bool = False) -> Body:
        if not opened:
            self.expect("{")
        outer = self.in_brackets
        body = self.statements("}")
        self.in_brackets = outer
        self.expect("}")
        return body

    def closure(self) -> Lambda:
        self.expect("{")
        ahead = 0
        while self.peek(ahead).kind == "name" or self.peek(ahead).text in _IN_PARAMETERS:
            ahead += 1
        parameters = self._parameters("->") if self.peek(ahead).text == "->" else {}
        return Lambda(parameters, self._block(opened=True))

    def _parameters(self, *closers: str) -> dict[str, Node | None]:
        parameters: dict[str, Node | None] = {}
        is_pair = self.accept("(")  # Kotlin's `(key, value) ->`
        while not self.accept(*closers):
            self.accept("final", "vararg")
            name = self.type_name()
            if self.accept(".."):  # Groovy's `String... names`
                self.expect(".")
            if self.kotlin and self.accept(":"):
                self.type_name()
            elif self.peek().kind == "name" and self.peek().text not in closers:
                name = self.name()
            parameters[name] = self.expression() if self.accept("=") else None
            self.accept(",", *[")"] * is_pair)
        return parameters

    def _statement(self) -> Node:
        while self.accept("@"):
            self.name()
            if self.accept(":", "."):
                self.type_name()
            if self.continues("("):
                self.skip()
        start = self.at
        while self.peek().text in _MODIFIERS and self.peek(1).kind == "name":
            self.at += 1
        word, has_name = self.peek().text, self.peek(1).kind == "name"
        if (
            word in ("import", "package", "assert", "break", "continue")
            or self.peek().kind == "end"
        ):
            self._skip_statement()
            return NULL
        if word in ("class", "object", "interface") and (has_name or self.at > start):
            return self._class()
        if self.kotlin and self.accept("fun"):
            self.type_arguments()
            is_extension = self.peek(1).text != "("
            return self._declaration(self.type_name(), is_extension=is_extension)
        if self.accept("val", "var", "def") or (not self.kotlin and self._passes_type(start)):
            self._passes_type(self.at)
            return self._declaration(self.type_name())
        if word == "task" and not self.kotlin and self.peek(1).kind in ("name", "string"):
            return self._task()
        return self._assignment()

    def _passes_type(self, start: int) -> bool:
        """Passes the type that begins a Groovy declaration, as in `String name = ...`."""
        before = self.at
        if self.kotlin or self.peek().kind != "name":
            return False
        try:
            name = self.type_name()
        except ParseError:
            name = ""
        is_type = name in PRIMITIVES or (name[:1].isupper() and not name.isupper())
        if is_type and self.peek().kind == "name" and self.starts_operand():
            return True
        self.at = before
        return before > start  # a modifier stands for `def`

    def _declaration(self, name: str, *, is_extension: bool = False) -> Node:
        if self.continues("("):
            self.at += 1
            parameters = self._parameters(")")
            if self.accept(":", "throws"):
                self.type_name()
            body = self._assignment() if self.accept("=") else self._block()
            return Declare(
                name, Lambda(parameters, body, is_function=True, is_extension=is_extension)
            )
        if self.accept(":"):
            self.type_name()
        if self.accept("by"):
            return Declare(name, self.expression(), is_delegated=True)
        if self.kotlin and self.peek().text == "get" and self.peek(2).text == ")":
            self.at += 3
            body = self._assignment() if self.accept("=") else self._block()
            return Declare(name, Lambda({}, body, True, is_extension=True, is_getter=True))
        return Declare(name, self._assignment() if self.accept("=") else NULL)

    def _class(self) -> Node:
        self.at += 1
        name = self.name() if self.peek().kind == "name" else "Companion"
        while self.peek().text != "{" and not self.peek().starts_line:
            self.skip()
        body = self._block() if self.peek().text == "{" else Body([])
        return body if name == "Companion" else Declare(name, Members(body))

    def _task(self) -> Node:
        self.at += 1
        token = self.take()
        call = Call(Name("tasks"), "create", [Constant(token.text or token.parts[0])])
        if self.continues("("):
            self.at += 1
            self.arguments(call, ")")
        if self.accept("<<"):
            return Call(call, "doLast", [self.closure()])
        call.arguments += [self.closure()] if self.peek().text == "{" else []
        return call

    def _assignment(self) -> Node:
        value = self.expression()
        if self.accept("=", "+="):
            adds = self.tokens[self.at - 1].text == "+="
            return Assign(value, self._assignment(), adds)
        if self.accept("-=", "*=", "/="):
            sign = self.tokens[self.at - 1].text[0]
            return Assign(value, Operation(sign, value, self.expression()))
        if self.accept("++", "--"):
            sign = self.tokens[self.at - 1].text[0]
            return Assign(value, Operation(sign, value, Constant(1)))
        if self.kotlin or not isinstance(value, Name | Member | Call):
            return value
        if not isinstance(value, Call) and self.starts_operand():
            value = self.arguments(as_call(value), None)
        elif isinstance(value, Call) and self.accept(","):  # `exclude (a), b`
            return self.arguments(value, None)
        while isinstance(value, Call) and self.peek().kind == "name" and self.starts_operand():
            if self.tokens[self.at - 1].text == "}":
                break
            value = self.arguments(Call(value, self.name()), None)  # `id "x" version "1"`
        return value

    def _branch(self) -> Node:
        return self._block() if self.peek().text == "{" else self._statement()

    def control(self) -> Node | None:
        if self.accept("if"):
            condition, then = self.enclosed(), self._branch()
            self.at += self.peek().text == ";" and self.peek(1).text == "else"
            has_else = self.peek(1).text != "->" and self.accept("else")
            return If(condition, then, self._branch() if has_else else NULL)
        if self.accept("for"):
            self.expect("(")
            names = self._parameters("in", ":")
            items = self.expression()
            self.expect(")")
            return Call(items, "for", [Lambda(names, self._branch())])
        if self.accept("while"):
            self.enclosed()
            return If(_UNDECIDED, self._branch(), NULL)
        if self.accept("try"):
            return self._try()
        if self.accept("return"):
            self.at += 2 * (self.peek().text == "@")
            ends = self.peek().starts_line or self.peek().text in (";", *CLOSERS.values())
            return Return(NULL if ends else self.expression())
        if self.accept("throw"):
            return Call(None, "error", [self.expression()])
        if self.accept("when" if self.kotlin else "switch"):
            return self._cases()
        return None

    def _try(self) -> Node:
        body, handlers = self._block(), []
        while self.accept("catch"):
            self.skip()
            handlers.append(self._block())
        tried = Operation("catch", body, handlers[0]) if handlers else body
        return Operation("finally", tried, self._block()) if self.accept("finally") else tried

    def _cases(self) -> Node:
        subject = self.enclosed() if self.peek().text == "(" else Constant(True)
        self.expect("{")
        cases: list[tuple[Node, Node]] = []
        tests: list[Node] = []
        while not self.accept("}"):
            self.in_brackets = False
            if self.accept("else", "default"):
                tests.append(Constant(True))
            elif self.accept("is", "in"):
                tests.append(Operation(self.tokens[self.at - 1].text, subject, self.expression()))
            else:
                self.accept("case")
                tests.append(Operation("==", subject, self.expression()))
            if self.accept(","):
                continue
            self.expect("->" if self.kotlin else ":")
            if self.peek().text not in ("case", "default"):
                body = self._branch() if self.kotlin else self.statements("case", "default", "}")
                cases.append((reduce(lambda a, b: Operation("||", a, b), tests), body))
                tests = []
                self.accept(";")
        chain: Node = NULL
        for test, body in reversed(cases):
            chain = If(test, body, chain)
        return chain
