"""Parses the expressions of Groovy and Kotlin. `parser` adds the statements."""

from abc import ABC, abstractmethod

from agent.gradle.syntax import (
    NULL,
    Call,
    Constant,
    If,
    Lambda,
    Member,
    Name,
    Node,
    Operation,
    Template,
)
from agent.gradle.tokens import Token

CLOSERS = {"(": ")", "[": "]", "{": "}"}
PRIMITIVES = {"void", "boolean", "int", "long", "float", "double", "char", "byte", "short"}
_CONSTANTS = {"true": True, "false": False, "null": None}
_SHARED = ["||", "&&", "| & ^", "== != === !== =~ ==~", "< > <= >= in is instanceof"]
_TIGHTEST = ["<< .. ..<", "+ -", "* / %", "as"]
_INFIX = "infix"
_GROOVY, _KOTLIN = (
    {sign: level for level, signs in enumerate(levels) for sign in signs.split()}
    for levels in (["?:", *_SHARED, *_TIGHTEST], [*_SHARED, "?:", _INFIX, *_TIGHTEST])
)
_NO_OPERAND = {"else", "in", "as", "instanceof", "catch", "finally", "by"}


class ParseError(Exception):
    """Spoils one statement only."""


class Expressions(ABC):
    def __init__(self, tokens: list[Token], kotlin: bool) -> None:
        self.tokens, self.kotlin, self.at = tokens, kotlin, 0
        self.in_brackets = False  # where a line's end does not end an expression

    @abstractmethod
    def control(self) -> Node | None:
        """An `if`, `when` or the like, if one starts here."""

    @abstractmethod
    def closure(self) -> Lambda: ...

    @abstractmethod
    def embedded(self, tokens: list[Token]) -> Node:
        """The code inside a string."""

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        if (token := self.peek()).kind == "end":
            raise ParseError
        self.at += 1
        return token

    def accept(self, *texts: str) -> bool:
        found = self.peek().text in texts
        self.at += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise ParseError

    def name(self) -> str:
        if self.peek().kind != "name":
            raise ParseError
        return self.take().text

    def continues(self, *texts: str) -> bool:
        return self.peek().text in texts and not self.peek().starts_line

    def skip(self) -> None:
        """One token, or a bracket with all that it holds."""
        depth = 0
        while True:
            text = self.take().text
            depth += (text in CLOSERS) - (text in CLOSERS.values())
            if depth <= 0 or self.peek().kind == "end":
                return

    def type_name(self) -> str:
        """Passes a type, and gives its last plain name."""
        if self.peek().text == "(":
            self.skip()
            self.accept("?")
            return self.type_name() if self.accept("->") else ""
        name = self.name()
        if self.accept("."):
            return self.type_name()
        self.type_arguments()
        while self.continues("[") and self.peek(1).text == "]":
            self.at += 2
        if self.kotlin and not self.peek().follows_space:
            self.accept("?")
        return name

    def type_arguments(self) -> str:
        """Passes `<...>` where that holds only types, and gives the first's plain name."""
        depth, ahead, first = 0, 0, ""
        while self.peek().text == "<":
            token = self.peek(ahead)
            ahead += 1
            depth += {"<": 1, ">": -1}.get(token.text, 0)
            if token.kind == "name" and (not first or self.peek(ahead - 2).text == "."):
                first = token.text
            if not depth:
                self.at += ahead
                return first
            if token.kind != "name" and token.text not in ("<", ">", ",", ".", "?", "*"):
                break
        return ""

    def expression(self) -> Node:
        value = self._binary(0)
        if not self.kotlin and self.accept("?"):
            then = self.expression()
            self.expect(":")
            return If(value, then, self.expression())
        return value

    def enclosed(self) -> Node:
        self.expect("(")
        outer, self.in_brackets = self.in_brackets, True
        value = self.expression()
        self.in_brackets = outer
        self.expect(")")
        return value

    def _binary(self, lowest: int) -> Node:
        left, levels = self._unary(), _KOTLIN if self.kotlin else _GROOVY
        while True:
            token = self.peek()
            is_negated = token.text == "!" and self.peek(1).text in ("in", "is")
            sign = self.peek(is_negated).text
            is_infix = token.kind == "name" and sign not in levels and sign not in _NO_OPERAND
            level = levels.get(_INFIX if is_infix else sign, -1)
            ends = token.starts_line and not self.in_brackets and sign not in ("?:", "&&", "||")
            if level < lowest or ends or (sign == "is" and not self.kotlin):
                return left
            self.at += 1 + is_negated
            if sign in ("as", "is", "instanceof"):
                self.accept("?")
                left = Operation(sign, left, Constant(self.type_name()))
            elif is_infix:
                left = Call(left, sign, [self._binary(level + 1)])
            else:
                left = Operation(sign, left, self._binary(level + 1))
            left = Operation("!", left, NULL) if is_negated else left

    def _unary(self) -> Node:
        if self.accept("!"):
            return Operation("!", self._unary(), NULL)
        if self.accept("-"):
            return Operation("-", Constant(0), self._unary())
        if self.accept("*", "+", "~"):  # a spread list is flattened where it is used
            return self._unary()
        return self._postfix(self._primary())

    def _postfix(self, value: Node) -> Node:
        while True:
            is_callable = isinstance(value, Name | Member)
            generic = self.type_arguments() if is_callable and not self.peek().follows_space else ""
            if self.accept(".", "?.", "*.", "::"):
                value = self._member(value, self.tokens[self.at - 1].text)
            elif self.continues("("):
                self.at += 1
                value = self.arguments(as_call(value, generic), ")")
            elif self.peek().text == "{" and (is_callable or isinstance(value, Call)):
                value = value if isinstance(value, Call) else as_call(value, generic)
                value.arguments.append(self.closure())
            elif self.continues("["):
                self.at += 1
                value = self.arguments(Call(value, "get"), "]")
            elif self.continues("!") and self.peek(1).text == "!":
                self.at += 2
            else:
                return value

    def _member(self, target: Node, sign: str) -> Node:
        if self.peek().kind == "string":
            key = self._primary()
            if isinstance(key, Constant):
                return Member(target, str(key.value))
            return Call(target, "get", [key])
        if sign == "*.":
            return Call(target, "collect", [Lambda({}, Member(Name("it"), self.name()))])
        return Member(target, self.name())

    def arguments(self, call: Call, closer: str | None) -> Call:
        """Up to `closer`, or without one for as long as commas follow."""
        outer, self.in_brackets = self.in_brackets, closer is not None
        while not (closer and self.accept(closer)):
            is_named = self.peek(1).text == ("=" if self.kotlin else ":")
            key = Constant(self.take().text) if is_named and self.peek().kind == "name" else None
            value = key or self.expression()
            if not self.accept("=" if self.kotlin else ":"):
                call.arguments.append(value)
            elif isinstance(value, Constant):
                call.named[str(value.value)] = self.expression()
            else:
                call.arguments.append(Call(value, "to", [self.expression()]))
            if not self.accept(","):
                if closer:
                    self.expect(closer)
                break
        self.in_brackets = outer
        return call

    def starts_operand(self) -> bool:
        token = self.peek()
        is_value = token.kind in ("name", "string", "number") and token.text not in _NO_OPERAND
        return (is_value or token.text == "!") and not token.starts_line

    def _primary(self) -> Node:
        if found := self.control():
            return found
        if self.peek().text == "{":
            return self.closure()
        if self.peek().text == "(":
            inner = self.enclosed()
            is_type = isinstance(inner, Name) and (inner.name in PRIMITIVES or inner.name.istitle())
            return self._unary() if is_type and not self.kotlin and self.starts_operand() else inner
        token = self.take()
        if token.kind == "string":
            if len(token.parts) == 1:
                return Constant(token.parts[0])
            return Template(
                [Constant(p) if isinstance(p, str) else self.embedded(p) for p in token.parts]
            )
        if token.kind == "number":
            return Constant(_number(token.text))
        if token.text == "[":
            if self.accept(":"):
                self.expect("]")
                return Call(None, "mapOf")
            made = self.arguments(Call(None, "listOf"), "]")
            has_pairs = any(isinstance(a, Call) and a.name == "to" for a in made.arguments)
            made.name = "mapOf" if made.named or has_pairs else made.name
            return made
        if token.text == "::":  # a function as a value
            return Lambda({}, Call(None, self.name(), [Name("it")]))
        if token.kind != "name":
            raise ParseError
        if token.text == "new" and not self.kotlin:
            return Name(self.type_name())
        return Constant(_CONSTANTS[token.text]) if token.text in _CONSTANTS else Name(token.text)


def as_call(callee: Node, generic: str = "") -> Call:
    if isinstance(callee, Name):
        return Call(None, callee.name, type=generic)
    if isinstance(callee, Member):
        return Call(callee.target, callee.name, type=generic)
    if isinstance(callee, Constant):  # Kotlin's `"implementation"(...)`
        return Call(None, str(callee.value))
    return Call(callee, "call")


def _number(text: str) -> int | float:
    digits = text.replace("_", "").lower().removesuffix("l")
    try:
        if digits.startswith("0x"):
            return int(digits, 16)
        return int(digits) if digits.isdecimal() else float(digits.rstrip("fd"))
    except ValueError:
        raise ParseError from None
