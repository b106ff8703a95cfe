"""Whether ProGuard rules keep a class's name. Where it cannot tell, it says that they do."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from agent.verify.java.classfile import JavaClass

MAX_RULES = 2000
_KEEP = re.compile(r"-keep(?:names|classeswithmembers|classeswithmembernames)?\b([^-]{0,4000})")
_CLASSES = re.compile(r"(?:^|[\s!@])(?:class|interface|enum)\s+(.+)")
_ANNOTATION = re.compile(r"@(?!interface\b)([\w.$]+)")
# What the default rules of every Android app keep, besides classes with native methods.
_DEFAULTS = """
-keep @androidx.annotation.Keep class **
-keep @android.support.annotation.Keep class **
"""


class _Rule(NamedTuple):
    patterns: list[str]
    parent: str | None
    annotations: list[bytes]
    needs_natives: bool


def _parse(text: str) -> Iterator[_Rule]:
    for match in _KEEP.finditer(re.sub("#.*", "", text)):
        head, _, members = " ".join(match[1].split()).partition("{")
        if "allowobfuscation" in head or not (classes := _CLASSES.search(head)):
            continue
        names, _, parent = classes[1].replace(" implements ", " extends ").partition(" extends ")
        conditions = members if match[0].startswith("-keepclasseswithmember") else ""
        annotations = _ANNOTATION.findall(head[: classes.start(1)] + conditions)
        yield _Rule(
            names.replace(",", " ").split(),
            parent.strip() or None,
            [f"L{name.replace('.', '/')};".encode() for name in annotations],
            "native" in conditions.split(),
        )


def _matches(pattern: str, name: str) -> bool:
    """A single `*` stays within a package, unless it is the whole pattern."""
    name = name.replace("/", ".")
    crosses = pattern == "*" or "**" in pattern
    return fnmatchcase(name, pattern) and (crosses or name.count(".") == pattern.count("."))


class KeepRules:
    def __init__(self, text: str, classes: Mapping[str, JavaClass]) -> None:
        self._rules = list(_parse(_DEFAULTS + text))
        self._classes = classes

    def keep(self, java_class: JavaClass) -> bool:
        if java_class.natives or len(self._rules) > MAX_RULES:
            return True
        return any(self._applies(rule, java_class) for rule in self._rules)

    def _applies(self, rule: _Rule, java_class: JavaClass) -> bool:
        first = next((p for p in rule.patterns if _matches(p.lstrip("!"), java_class.name)), "!")
        return (
            not first.startswith("!")
            and not rule.needs_natives
            and all(annotation in java_class.data for annotation in rule.annotations)
            and (rule.parent is None or self._may_extend(java_class, rule.parent))
        )

    def _may_extend(self, java_class: JavaClass, parent: str) -> bool:
        needle = parent.replace(".", "/").partition("*")[0].encode()
        for _ in range(32):  # a malformed hierarchy may be a cycle
            if needle in java_class.data:
                return True
            if java_class.parent not in self._classes:
                break
            java_class = self._classes[java_class.parent or ""]
        return False
