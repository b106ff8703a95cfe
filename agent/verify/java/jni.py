"""The symbols under which a virtual machine looks for a native method."""

import re

from agent.verify.java.classfile import Ref

_ESCAPES = {"/": "_", "_": "_1", ";": "_2", "[": "_3"}


def _escape(match: re.Match[str]) -> str:
    if match[0] in _ESCAPES:
        return _ESCAPES[match[0]]
    return "".join(f"_0{unit}" for unit in match[0].encode("utf-16-be").hex(" ", 2).split())


def _mangle(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", _escape, text)


def jni_names(method: Ref) -> tuple[str, str]:
    """The short name and the long one, in the order in which they are tried."""
    short = f"Java_{_mangle(method.owner)}_{_mangle(method.name)}"
    return short, f"{short}__{_mangle(method.descriptor[1:].partition(')')[0])}"
