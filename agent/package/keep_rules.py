"""proguard.txt, which an app's R8 applies when it shrinks the app."""

from collections.abc import Iterable
from pathlib import Path

from agent.errors import PackageError
from agent.package.blueprint import Blueprint
from agent.package.sources import jar_entries

_HEADING = "# Native code finds classes and members by name, which R8 cannot see."


def keep_rules(blueprint: Blueprint, jars: Iterable[Path]) -> bytes:
    """Rules that keep every class in `jars`, then the project's own.

    Keeping only the classes with native methods is not enough: native code also throws
    exceptions, builds results and reads the fields of whatever it is handed.
    """
    patterns = {
        _pattern(entry.removesuffix(".class").replace("/", "."), blueprint.namespace)
        for jar in jars
        for entry in jar_entries(jar)
        if entry.endswith(".class") and not entry.startswith(("META-INF/", "module-info"))
    }
    lines = [_HEADING, *(f"-keep class {pattern} {{ *; }}" for pattern in sorted(patterns))]
    for name in blueprint.proguard:
        try:
            lines += ["", *blueprint.file("proguard", name).read_text("utf-8-sig").splitlines()]
        except UnicodeDecodeError:
            raise PackageError(f"{name} is not UTF-8, which R8 needs. Save it as that.") from None
    return "".join(f"{line}\n" for line in lines).encode()


def _pattern(name: str, namespace: str) -> str:
    if name.startswith(f"{namespace}."):
        return f"{namespace}.**"
    package = name.rpartition(".")[0]
    return f"{package}.*" if package else name  # a bare * would keep the whole app
