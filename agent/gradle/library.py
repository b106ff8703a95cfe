"""The parts of Groovy's, Kotlin's and Java's libraries that build scripts compute with.

A function here raises one of Python's usual errors for what it does not take; `lift` turns that
into an unknown value.
"""

import operator
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from agent.gradle.files import Files, properties
from agent.gradle.values import (
    MISSING,
    Arguments,
    File,
    Host,
    Unknown,
    Value,
    flatten,
    lift,
    text_of,
)

Function = Callable[..., Value]


def _table(functions: dict[str, Function]) -> dict[str, Function]:
    return {name: function for names, function in functions.items() for name in names.split()}


def _plus(left: Value, right: Value) -> Value:
    if isinstance(left, list):
        return [*left, *(right if isinstance(right, list) else [right])]
    if isinstance(left, dict):
        return left | right
    if isinstance(left, str | File) or isinstance(right, str):
        return text_of(left) + text_of(right)
    return left + right


def _contains(whole: Value, part: Value) -> Value:
    unknown = (m for m in flatten(whole) if isinstance(m, Unknown))
    return part in whole or next((Unknown(each.why, False) for each in unknown), False)


def _number(value: Value) -> int | float:
    if not isinstance(value, int | float) or abs(value) > 2**64:
        raise TypeError
    return value


OPERATORS = _table(
    {
        "+": _plus,
        "-": lambda a, b: a.replace(b, "", 1) if isinstance(a, str) else a - b,
        "*": lambda a, b: _number(a) * _number(b),
        "%": lambda a, b: _number(a) % _number(b),
        "== ===": operator.eq,
        "!= !==": operator.ne,
        "<": operator.lt,
        ">": operator.gt,
        "<=": operator.le,
        ">=": operator.ge,
        "in": lambda part, whole: _contains(whole, part),
        "!": lambda value, _: not value,
        "as": lambda value, kind: int(value) if kind in ("int", "Integer") else value,
    }
)
METHODS = _table(
    {
        "toString": text_of,
        "toInteger toInt toLong toIntOrNull": int,
        "toBoolean toBooleanStrict": lambda value: text_of(value).strip().lower() == "true",
        "trim strip trimIndent stripIndent": str.strip,
        "toLowerCase lowercase": lambda text, *_: text.lower(),
        "toUpperCase uppercase": lambda text, *_: text.upper(),
        "capitalize": lambda text: text[:1].upper() + text[1:],
        "replace": str.replace,
        "startsWith": str.startswith,
        "endsWith": str.endswith,
        "removePrefix": str.removeprefix,
        "removeSuffix": str.removesuffix,
        "substring": lambda text, start, end=None: text[start:end],
        "substringBefore": lambda text, mark: text.partition(mark)[0],
        "substringAfter": lambda text, mark: text.split(mark, 1)[-1],
        "split": lambda text, mark=None: text.split(mark and mark.removeprefix("\\")),
        "tokenize": lambda text, mark=None: list(filter(None, text.split(mark))),
        "lines readLines": str.splitlines,
        "join joinToString": lambda items, mark=", ": mark.join(map(text_of, items)),
        "plus concat": _plus,
        "equals": operator.eq,
        "equalsIgnoreCase": lambda a, b: a.lower() == b.lower(),
        "contains containsKey has hasProperty": _contains,
        "size length": len,
        "isEmpty empty isNullOrEmpty isBlank isNullOrBlank": operator.not_,
        "isNotEmpty isNotBlank": bool,
        "first": lambda items: items[0],
        "last": lambda items: items[-1],
        "keySet keys": list,
        "values": lambda table: list(table.values()),
        "to": lambda key, value: [key, value],
        "toList toSet toTypedArray toArray toMutableList toMutableSet asList": list,
        # A provider is its value here, and null when it has none.
        "orNull getOrNull forUseAtConfigurationTime asProvider asText": lambda value: value,
        "requiredVersion displayName toURI toURL majorVersion target": lambda value: value,
        "isPresent present": lambda value: value is not None,
        "getOrElse orElse": lambda value, other: other if value is None else value,
        "orEmpty": lambda value: value or "",
        "get getAt getProperty getValue getOrDefault": lambda whole, key=MISSING, default=None: (
            whole
            if key is MISSING
            else whole.get(key, default)
            if isinstance(whole, dict)
            else whole[key]
        ),
    }
)
FUNCTIONS = _table(
    {
        "listOf mutableListOf setOf mutableSetOf arrayOf arrayListOf hashSetOf emptyList "
        "emptySet ArrayList HashSet": lambda a: a.values,
        "mapOf mutableMapOf hashMapOf emptyMap HashMap Properties": lambda a: lift(
            lambda *pairs: dict(pairs) | a.named, *a.values
        ),
        "println print require check": lambda a: None,
        "error": lambda a: Unknown("the script would stop with an error"),
        "FileInputStream FileReader InputStreamReader URI URL uri requireNotNull checkNotNull": (
            lambda a: a.first
        ),
    }
)


def file_member(file: File, name: str, values: list[Value], files: Files) -> Value:
    """Properties and methods alike."""
    name = re.sub(r"^get([A-Z])", lambda m: m[1].lower(), name)
    if name in ("text", "readText", "readLines", "asText"):
        if (text := files.text(file.path)) is None:
            return Unknown(f"the script reads {file.path}, which the source does not have")
        return text.splitlines() if name == "readLines" else text
    if name in ("exists", "isFile", "canRead", "isDirectory"):
        if not file.is_inside:
            return Unknown(f"{file.path} is outside the source", False)
        kinds = {"isFile": files.is_file(file.path), "isDirectory": not files.is_file(file.path)}
        return files.holds(file.path) and kinds.get(name, True)
    if name in ("resolve", "file", "dir") and values:
        return lift(lambda child: file / text_of(child), values[0])
    if name in ("parent", "parentFile"):
        return file / ".."
    if name == "name":
        return posixpath.basename(file.path) if file.path != "." else Unknown("a folder's name")
    if name in ("path", "absolutePath", "canonicalPath", "toString"):
        return str(file)
    same = (
        "asFile|(absolute|canonical)File|to(File|Path|URI)|normalize|get|\\w*([sS]tream|[rR]eader)"
    )
    return file if re.fullmatch(same, name) else MISSING


def load(table: dict[str, Value], source: Value, files: Files) -> None:
    """`Properties.load`. The key `MISSING` makes every other key's absence unknown."""
    text = files.text(source.path) if isinstance(source, File) else None
    unknown: dict[Value, Value] = {MISSING: Unknown("properties come from outside the source")}
    table.update(unknown if text is None else properties(text))


@dataclass
class Static(Host):
    """A class, or a name that nothing defines."""

    name: str

    def get(self, name: str) -> Value:
        if version := re.fullmatch(r"(?:VERSION|JVM|KOTLIN)_(\d+(?:_\d+)?)", name):
            return version[1].replace("_", ".")
        if self.name.endswith("JvmDefaultMode"):
            return name
        return "/" if (self.name, name) == ("File", "separator") else Static(f"{self.name}.{name}")

    def call(self, name: str, arguments: Arguments) -> Value:
        first, full = arguments.first, f"{self.name}.{name}"
        if full in ("System.getenv", "System.getProperty", "System.env.get"):
            default = arguments.values[1] if arguments.values[1:] else None
            return Unknown(f"it depends on the variable {first}", default)
        if name in ("parseInt", "parseLong") or full == "Integer.valueOf":
            return lift(int, first)
        if name == "parseBoolean" or full == "Boolean.valueOf":
            return lift(METHODS["toBoolean"], first)
        if name in ("toVersion", "of", "fromTarget", "valueOf") or full == "URI.create":
            return first
        if full == "String.format":
            return lift(_format, *arguments.values)
        return Unknown(f"it depends on {full}()")

    def settled(self) -> Value:
        if self.name.startswith("System.env."):
            return Unknown(f"it depends on the variable {self.name.rpartition('.')[2]}", None)
        return Unknown(f"{self.name} is not defined in the scripts")


def _format(pattern: str, *values: Value) -> str:
    if re.search(r"%(?!0?\d?[sd])", pattern):
        raise ValueError
    return pattern % values


METHODS["format"] = _format
