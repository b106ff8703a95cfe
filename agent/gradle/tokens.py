"""Splits Groovy and Kotlin into tokens, without the comments. Any text gives some tokens."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["name", "number", "string", "sign", "end"]
_BLANK = re.compile(r"(?:\s|\\\n|//.*|\A#!.*)+")
_WORD = re.compile(
    r"(?P<number>0[xX][\da-fA-F_]+L?|\d[\d_]*(?:\.\d+)?(?:[eE][+-]?\d+)?[lLfFdD]?)"
    r"|(?P<name>[\w$]+|`[^`\n]+`)"
    r"|(?P<sign>===|!==|==~|\.\.<|\?\.|\?:|\*\.|::|->|\.\.|&&|\|\||<<|\+\+|--|=~|[-+*/=!<>]=|.)"
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_QUOTE = re.compile(r"\"\"\"|'''|[\"']")
_ESCAPE = re.compile(r"\\(?:u([\da-fA-F]{4})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "\n": ""}
_KOTLIN_VARIABLE = re.compile(r"\$([^\W\d]\w*)")
_GROOVY_VARIABLE = re.compile(r"\$([^\W\d]\w*(?:\.[^\W\d]\w*)*)")


@dataclass(frozen=True, slots=True)
class Token:
    kind: Kind
    text: str  # empty for a string, so that no string passes for a keyword or a sign
    line: int
    starts_line: bool = False
    follows_space: bool = False
    parts: tuple["str | list[Token]", ...] = ()  # of a string: text, and code to put in


def tokenize(text: str, *, kotlin: bool) -> list[Token]:
    return _Scanner(text, kotlin).code()


class _Scanner:
    def __init__(self, text: str, kotlin: bool, line: int = 1) -> None:
        self._text, self._kotlin = text, kotlin
        self._at, self._line = 0, line

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def code(self, *, in_string: bool = False) -> list[Token]:
        """To the end of the text, or to the brace that closes a string's `${`."""
        tokens: list[Token] = []
        depth = 0
        while True:
            start = self._at
            self._skip_blanks()
            gap = self._text[start : self._at].replace("\\\n", " ")
            place = self._line, "\n" in gap, bool(gap)
            if not (word := _WORD.match(self._text, self._at)):
                break
            if quote := self._opening_quote(tokens):
                tokens.append(Token("string", "", *place, self._string(quote)))
                continue
            self._advance(word.end())
            depth += {"{": 1, "}": -1}.get(word[0], 0)
            if in_string and depth < 0:
                break
            kind: Kind = "number" if word["number"] else "name" if word["name"] else "sign"
            tokens.append(Token(kind, word[0].strip("`") or "`", *place))
        return [*tokens, Token("end", "", self._line, starts_line=True)]

    def _skip_blanks(self) -> None:
        while True:
            if blank := _BLANK.match(self._text, self._at):
                self._advance(blank.end())
            if not self._text.startswith("/*", self._at):
                return
            self._advance(self._end_of_comment())

    def _end_of_comment(self) -> int:
        if not self._kotlin:
            end = self._text.find("*/", self._at + 2)
            return len(self._text) if end < 0 else end + 2
        depth = 0  # Kotlin's comments nest
        for mark in _COMMENT_MARK.finditer(self._text, self._at):
            depth += 1 if mark[0] == "/*" else -1
            if not depth:
                return mark.end()
        return len(self._text)

    def _opening_quote(self, before: list[Token]) -> str | None:
        if quote := _QUOTE.match(self._text, self._at):
            return quote[0]
        # Where no value precedes it, a slash opens one of Groovy's patterns.
        divides = before and (before[-1].kind != "sign" or before[-1].text in ")]}")
        return "/" if self._text[self._at] == "/" and not (self._kotlin or divides) else None

    def _string(self, quote: str) -> tuple[str | list[Token], ...]:
        text = self._text
        is_raw = self._kotlin and len(quote) == 3
        variable = _KOTLIN_VARIABLE if self._kotlin else _GROOVY_VARIABLE
        parts: list[str | list[Token]] = []
        letters: list[str] = []
        self._advance(self._at + len(quote))
        while self._at < len(text) and (len(quote) == 3 or text[self._at] != "\n"):
            if text.startswith(quote, self._at) and not text.startswith(quote + '"', self._at):
                break
            if len(quote) == 1 and text[self._at] == quote:
                break
            if not is_raw and (escape := _ESCAPE.match(text, self._at)):
                letters.append(escape[0] if quote == "/" else _unescaped(escape))
                self._advance(escape.end())
            elif quote[0] == '"' and text.startswith("${", self._at):
                self._advance(self._at + 2)
                parts += ["".join(letters), self.code(in_string=True)]
                letters = []
            elif quote[0] == '"' and (name := variable.match(text, self._at)):
                self._advance(name.end())
                parts += ["".join(letters), _Scanner(name[1], self._kotlin, self._line).code()]
                letters = []
            else:
                letters.append(text[self._at])
                self._advance(self._at + 1)
        if text.startswith(quote, self._at):
            self._advance(self._at + len(quote))
        return (*parts, "".join(letters))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _ESCAPED.get(escape[2], escape[2])
