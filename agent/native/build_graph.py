"""What a build tool knows of the files in its folder, read from its records. All of it blocks."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_WORD = re.compile(r"(?:\$.|[^\s$])+")  # in a Ninja file, where `$` escapes
_EDGE = re.compile(r"^build ((?:\$.|[^:$\n])*): (\S+)(.*)((?:\n  .*)*)", re.MULTILINE)
_DEPS_HEADER = b"# ninjadeps\n\4\0\0\0"
_IS_LIST = 1 << 31  # in a record's size; the other records each hold a path


@dataclass(frozen=True)
class Edge:
    """One step of a build. Its paths are absolute."""

    rule: str
    outputs: frozenset[str]
    inputs: frozenset[str]
    variables: str  # its flags or its command


@dataclass(frozen=True)
class BuildGraph:
    folder: Path
    compiled: frozenset[str]  # every file that a compiler reported reading
    edges: tuple[Edge, ...] = ()  # known only where CMake wrote them for Ninja

    def with_rule(self, pattern: str) -> list[Edge]:
        return [edge for edge in self.edges if re.search(pattern, edge.rule)]


def graph_in(folder: Path) -> BuildGraph | None:
    """Of a folder that Ninja or CMake's Makefiles have built in."""
    if (folder / "build.ninja").is_file():
        return BuildGraph(folder, _absolute(folder, _logged_paths(folder)), _edges(folder))
    if not (folder / "CMakeFiles/Makefile.cmake").is_file():
        return None
    return graph_from(folder.rglob("*.o.d"), folder)


def graph_from(dependency_files: Iterable[Path], folder: Path) -> BuildGraph:
    """From the `.d` files that compilers write for make. Relative paths start in `folder`."""
    texts = (os.fsdecode(path.read_bytes()) for path in dependency_files if path.is_file())
    words = {word for text in texts for word in re.findall(r"(?:\\ |\S)+", text)}
    return BuildGraph(folder, _absolute(folder, (word.replace("\\ ", " ") for word in words)))


def _logged_paths(folder: Path) -> Iterator[str]:
    """Not from `ninja -t deps`, which prints each header again for every object that reads it."""
    with suppress(FileNotFoundError, struct.error):
        data, offset = (folder / ".ninja_deps").read_bytes(), len(_DEPS_HEADER)
        while data.startswith(_DEPS_HEADER) and offset < len(data):
            (size,) = struct.unpack_from("=I", data, offset)
            # A path is padded, and followed by four bytes of checksum. A kill may have torn it.
            if size < _IS_LIST and offset + size <= len(data):
                yield os.fsdecode(data[offset + 4 : offset + size].rstrip(b"\0"))
            offset += 4 + size % _IS_LIST


def _edges(folder: Path) -> tuple[Edge, ...]:
    def paths(text: str) -> frozenset[str]:
        words = _WORD.findall(text.replace("${cmake_ninja_workdir}", ""))
        return _absolute(folder, (re.sub(r"\$(.)", r"\1", word) for word in words if word != "|"))

    found = _EDGE.findall(os.fsdecode((folder / "build.ninja").read_bytes()))
    edges = tuple(
        # What follows `||` only has to be there first; a change to it redoes nothing.
        Edge(rule, paths(outputs), paths(inputs.partition(" || ")[0]), variables)
        for outputs, rule, inputs, variables in found
        if rule != "phony"
    )
    return edges if any(edge.rule == "RERUN_CMAKE" for edge in edges) else ()


def _absolute(folder: Path, paths: Iterable[str]) -> frozenset[str]:
    return frozenset(os.path.normpath(os.path.join(folder, path)) for path in paths)
