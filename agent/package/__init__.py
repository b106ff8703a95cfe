"""Turns sources and built libraries into an AAR and a desktop JAR, with no Gradle."""

from agent.package.aar import write_aar
from agent.package.blueprint import Blueprint
from agent.package.classes import Classes, compile_java, javadoc_jar
from agent.package.compress import precompress, write_debug_symbols
from agent.package.desktop import write_desktop_jar
from agent.package.smoke import host_target, smoke_test

__all__ = [
    "Blueprint",
    "Classes",
    "compile_java",
    "host_target",
    "javadoc_jar",
    "precompress",
    "smoke_test",
    "write_aar",
    "write_debug_symbols",
    "write_desktop_jar",
]
